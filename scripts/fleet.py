"""The benchmarks of what a fleet of Suricatas saves behind the splitter."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import workload
from workload import SHARED, Workload


def triage(work: Workload, trace: Path, program: str, config: Path, runs: int) -> None:
    with tempfile.NamedTemporaryFile() as summary:
        command = [work.weir, "verify", "-r", trace, "-S", work.rules, "--triage", "--link", "ring", "--runs", runs]
        command += ["--with", "suricata", "--suricata", program, "--suricata-config", config, "--summary", summary.name]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
        if not (text := summary.read()):
            raise SystemExit(f"weir verify failed:\n{done.stderr}")
    result = json.loads(text)
    alone, behind = result["without"], result["with"]
    own = result["splitter_cpu_seconds"] + result["sending_cpu_seconds"]
    print(f"\n{trace.name}, {work.rules.name}, triage: {behind['packets'] / alone['packets']:.1%} of the packets are released")
    print(f"  Suricata alone {alone['cpu_seconds']:.2f} s, behind triage {behind['cpu_seconds']:.2f} s; Weir {own:.2f} s")
    print(f"  Suricata saves {1 - behind['cpu_seconds'] / alone['cpu_seconds']:.1%}, and both together {result['net_saving']:.1%}")
    print(f"  Of {alone['findings']:,} findings, {len(result['lost'])} lost and {len(result['gained'])} extra", flush=True)


def live(work: Workload, runs: int) -> None:
    if not work.stock or os.geteuid():
        print("\nThe live link is not measured: that needs root, and the reference traces and rules.")
        return
    for kind in "mix", "web":
        trace = workload.reference_trace(work.weir, kind, 200)
        for flags, ways in (["--shunt", "--triage"], "ring"), (["--shunt"], "ring,iface"):
            command = [SHARED / "tools/live-cost", work.weir, trace, work.stock, "--runs", runs, "--via", ways, "--", *flags]
            lines = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout.splitlines()
            for way, result in json.loads(lines[-1]).items():
                print(f"\n{trace.name} on a live link, by {way}, {' '.join(flags)}")
                print(f"  The whole machine saves {result['saved']:.1%}, and {result['lost']} findings are lost", flush=True)

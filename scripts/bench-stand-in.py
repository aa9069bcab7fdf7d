#!/usr/bin/env python3
"""Compares the CPU and memory of `weir suricata` with Suricata's, on one suricata.yaml. Run it on an idle machine.

The CPU is that between the start of the engine and the last packet, so loading the rules does not count.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ALERTS_ONLY = "outputs:\n  - eve-log:\n      enabled: yes\n      filename: eve.json\n      types:\n        - alert\n"


def cpu_so_far(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds of CPU, and the peak of resident memory in MiB. Suricata's tearing down is left out, and Weir's is not."""
    with tempfile.TemporaryDirectory() as logs:
        run = subprocess.Popen([*command, "-l", logs], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        marks = [cpu_so_far(run.pid) for line in run.stdout or () if re.search(b"Engine started|time elapsed", line)]
        _, status, usage = os.wait4(run.pid, 0)
    if status or not marks:
        sys.exit(f"this failed: {' '.join(command)}")
    return [*marks, usage.ru_utime + usage.ru_stime][1] - marks[0], usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+")
    parser.add_argument("--config", type=Path, required=True, help="a suricata.yaml")
    parser.add_argument("--rules", required=True)
    parser.add_argument("--weir", default="target/release/weir")
    parser.add_argument("--suricata", default="suricata")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--alerts-only", action="store_true", help="replace the config's outputs")
    args = parser.parse_args()
    text = args.config.read_text()
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        config.write(re.sub(r"(?ms)^outputs:\n.*?^(?=\w)", ALERTS_ONLY, text) if args.alerts_only else text)
        config.flush()
        for trace in args.traces:
            flags = ["-c", config.name, "-S", args.rules, "-r", trace, "--runmode", "single", "-v"]
            pairs = [
                (measure([args.weir, "suricata", *flags]), measure([args.suricata, *flags])) for _ in range(args.runs)
            ]
            for index, unit in enumerate(["s of CPU", "MiB"]):
                weir, peer = (median(pair[side][index] for pair in pairs) for side in (0, 1))
                print(f"{trace}: Weir {weir:.2f}, Suricata {peer:.2f} {unit}: {weir / peer:.2f}", flush=True)


if __name__ == "__main__":
    main()

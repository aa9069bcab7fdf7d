#!/usr/bin/env python3
"""Runs Suricata and Weir in turn on the same traces and rules, and prints ratios of medians.

Run it on an otherwise idle machine.
"""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable

import fleet
import workload
from workload import Workload

PARTS = ["suricata", "scaling", "length", "addresses", "stock", "triage", "live"]


@dataclass
class Sample:
    """One run. `cpu` and `wall` cover the packets alone, and `cpu` counts all threads, user and system."""

    load: float
    cpu: float
    wall: float
    megabytes: float
    alerts: float


def cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return sum(map(int, after_name[11:13])) / os.sysconf("SC_CLK_TCK")


def suricata(program: str, config: Path, rules: Path, trace: Path) -> Sample:
    """Its log shows when the rules are loaded and when the last packet is done."""
    with tempfile.TemporaryDirectory() as logs:
        command = [program, "-v", "--runmode", "single", "-c", str(config), "-S", str(rules), "-r", str(trace)]
        classification = rules.with_name("classification.config")
        if classification.exists():
            command += ["--set", f"classification-file={classification}"]
        start, marks, log = time.monotonic(), [], []
        child = subprocess.Popen([*command, "-l", logs], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        for line in child.stdout or []:
            log.append(line.decode(errors="replace"))
            if b"ngine started" in line or b"time elapsed" in line:
                marks.append((time.monotonic(), cpu_seconds(child.pid)))
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode or len(marks) != 2:
            raise SystemExit("Suricata failed:\n" + "".join(log[-10:]))
        alerts = Path(logs, "eve.json").read_bytes().count(b'"event_type":"alert"')
    (began, cpu_before), (ended, cpu_after) = marks
    return Sample(began - start, cpu_after - cpu_before, ended - began, usage.ru_maxrss * 1024 / 1e6, alerts)


def run(work: Workload, trace: Path, *arguments: object) -> Sample:
    summary = workload.run_weir(work.weir, *arguments, "-r", trace, "-S", work.rules)
    megabytes = summary["peak_memory_bytes"] / 1e6
    return Sample(summary["load_seconds"], summary["cpu_seconds"], summary["seconds"], megabytes, summary.get("alerts", 0))


def weir(work: Workload, trace: Path, workers: int, *more: str) -> Sample:
    return run(work, trace, "sense", "--workers", workers, *more)


def medians(runs: int, *contenders: Callable[[], Sample]) -> list[Sample]:
    """Takes turns, so that a change in the machine's speed falls on all alike."""
    rounds = [[contender() for contender in contenders] for _ in range(runs)]
    names = vars(rounds[0][0])
    return [Sample(*(statistics.median(getattr(sample, name) for sample in own) for name in names)) for own in zip(*rounds)]


def table(title: str, columns: tuple[str, str], rows: list[tuple[str, float, float]]) -> None:
    print(f"\n{title:<36}{columns[0]:>14}{columns[1]:>14}{'ratio':>8}")
    for label, first, second in rows:
        digits = 0 if label.endswith(("MB", "alerts")) else 3
        ratio = f"{first / second:.2f}" if second else "-"
        print(f"  {label:<34}{first:>14,.{digits}f}{second:>14,.{digits}f}{ratio:>8}", flush=True)


def against_suricata(work: Workload, trace: Path, program: str, config: Path, runs: int) -> None:
    theirs, ours = medians(runs, lambda: suricata(program, config, work.rules, trace), lambda: weir(work, trace, 1))
    fields = {"cpu": "packet CPU, s", "load": "start with rules, s", "megabytes": "peak memory, MB", "alerts": "alerts"}
    rows = [(label, getattr(theirs, field), getattr(ours, field)) for field, label in fields.items()]
    table(f"{trace.name}, one worker", ("Suricata", "Weir"), rows)


def against_baseline(work: Workload, trace: Path, baseline: Path, runs: int) -> None:
    rows = []
    split = "split -n 4 --to null"
    for command in "sense", split, f"{split} --shunt":
        ours, theirs = medians(
            runs,
            lambda: run(work, trace, *command.split()),
            lambda: run(replace(work, weir=baseline), trace, *command.split()),
        )
        rows.append((command, ours.cpu, theirs.cpu))
    table(f"{trace.name}, packet CPU, s", ("this build", "baseline"), rows)


def side_by_side(work: Workload, trace: Path, *more: str) -> Sample:
    """Two separate sensors at once. Half their wall time is what two workers would take if they shared nothing."""
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: weir(work, trace, 1, *more), range(2))
    return replace(first, wall=(first.wall + second.wall) / 4)


def scaling(work: Workload, trace: Path, runs: int, *more: str) -> None:
    one, apart, conservative, optimistic = medians(
        runs,
        lambda: weir(work, trace, 1, *more),
        lambda: side_by_side(work, trace, *more),
        lambda: weir(work, trace, 2, "--parallel", "conservative", *more),
        lambda: weir(work, trace, 2, "--parallel", "optimistic", *more),
    )
    rows = [("conservative, wall s", one.wall, conservative.wall), ("optimistic, wall s", one.wall, optimistic.wall)]
    rows.append(("two processes, wall s per trace", one.wall, apart.wall))
    table(" ".join([f"{trace.name}, Weir", *more[1:]]), ("one worker", "two workers"), rows)
    rows = [("wall s", optimistic.wall, conservative.wall), ("packet CPU, s", optimistic.cpu, conservative.cpu)]
    table(f"{trace.name}, two workers", ("optimistic", "conservative"), rows)


def length(work: Workload, trace: Path, runs: int) -> None:
    tenth = workload.reference_trace(work.weir, "mix", 50)
    whole, part = medians(runs, lambda: weir(work, trace, 1), lambda: weir(work, tenth, 1))
    table(f"{trace.name}, Weir", ("500 MB", "50 MB"), [("packet CPU, s", whole.cpu, part.cpu)])


def addresses(work: Workload, trace: Path, program: str, config: Path, runs: int) -> None:
    """Rules like those of a feed of command-and-control servers."""
    with tempfile.TemporaryDirectory() as folder:
        rules, ports = Path(folder, "addresses.rules"), [80, 443, 443, 8080, 53]
        servers = (f"198.{18 + n % 2}.{n // 2 % 256}.{n // 512 * 2 + 1} {ports[n % 5]}" for n in range(50_000))
        rules.write_text("".join(f"alert tcp any any -> {server} (sid:{n};)\n" for n, server in enumerate(servers, 1)))
        print("\n50,000 rules that each name an address and a port:", end="")
        against_suricata(replace(work, rules=rules), trace, program, config, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    workload.add_arguments(parser)
    parser.add_argument("--runs", type=int, default=3, help="runs of each program on each trace (default 3)")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS, help="run only these parts")
    parser.add_argument("--baseline", type=Path, metavar="WEIR", help="compare with another build of Weir instead")
    parser.add_argument("--suricata", default=shutil.which("suricata8") or "suricata", metavar="PROGRAM")
    parser.add_argument("--suricata-config", type=Path, default=Path(__file__).with_name("bench-suricata.yaml"))
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    work = workload.choose(args)
    print(f"{work.rules.name}; medians of {args.runs} runs; a ratio is the first column over the second", flush=True)
    if args.baseline:
        for trace in work.traces:
            against_baseline(work, trace, args.baseline, args.runs)
        return
    peer = args.suricata, args.suricata_config, args.runs
    for trace in work.traces:
        if "suricata" in args.only:
            against_suricata(work, trace, *peer)
        if "scaling" in args.only:
            scaling(work, trace, args.runs)
    if work.elephant and "scaling" in args.only:
        scaling(work, work.elephant, args.runs, "--set", "stream.depth=0")
    if work.stock and "length" in args.only:
        length(work, work.traces[0], args.runs)
    if "addresses" in args.only:
        addresses(work, work.traces[0], *peer)
    rule_sets = [work, replace(work, rules=work.stock)] if work.stock else [work]
    if work.stock and "stock" in args.only:
        for trace in work.traces:
            print("\nStock rules:", end="")
            against_suricata(rule_sets[1], trace, *peer)
    if "triage" in args.only:
        for rule_set, trace in itertools.product(rule_sets, work.traces):
            fleet.triage(rule_set, trace, *peer)
    if "live" in args.only:
        fleet.live(work, args.runs)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures the splitter's CPU against tcpdump's, in turn, and how evenly it spreads each trace."""

import argparse
import json
import resource
import statistics
import subprocess
from pathlib import Path


def cpu_seconds(command: list[str]) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return used() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", metavar="TRACE")
    parser.add_argument("--weir", default="target/release/weir")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    for trace in args.traces:
        split = [args.weir, "split", "-r", trace, "--to", "null"]
        # As root, tcpdump would change the owner of a file that it is told to write, even of /dev/null.
        commands = ["tcpdump", "-r", trace, "-w", "-"], [*split, "-n", "4"]
        # The first round only brings the trace into the page cache.
        rounds = [[cpu_seconds(command) for command in commands] for _ in range(args.runs + 1)][1:]
        peer, ours = (statistics.median(seconds[index] for seconds in rounds) for index in (0, 1))
        print(f"{Path(trace).name}: tcpdump {peer:.2f} s, weir {ours:.2f} s, ratio {ours / peer:.2f}")
        for mode in "hash", "least-loaded":
            for count in 2, 4, 8:
                command = [*split, "-n", str(count), "--set", f"balance.mode={mode}", "--summary", "-"]
                sensors = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["sensors"]
                shares = {key: [sensor[key] for sensor in sensors] for key in ("flows", "packets", "bytes")}
                excess = (f"{max(share) * count / sum(share) - 1:+.1%} {key}" for key, share in shares.items())
                print(f"  {mode}, busiest of {count}:", ", ".join(excess))


if __name__ == "__main__":
    main()

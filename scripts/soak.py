#!/usr/bin/env python3
"""Runs `weir run` under live traffic, reloads and sensor kills, and checks for flat memory and balanced counters.

It needs root, Suricata and tcpreplay. The capture is replayed in a loop between two private network namespaces, and
may use only addresses in 10.128.0.0/9, 198.18.0.0/15 and 2001:2::/48.
"""

import argparse
import json
import os
import signal
import statistics
import time
from pathlib import Path

from testbed import Json, Testbed, is_balanced, suricata_command, testbed

REPOSITORY = Path(__file__).resolve().parents[1]
STEP_SECONDS = 5
STEPS_PER_KILL = 4
# The last quarter's median may exceed the third quarter's by this much. The first half fills tables and pools.
MAX_GROWTH = 0.05


def config(bed: Testbed, rules: str, step: int) -> str:
    """Each step changes the members, a stage or both."""
    command = suricata_command(f"{REPOSITORY}/tests/data/suricata.yaml", rules, "{dir}", "{iface}", "{id}")
    return f"""
        rules.files = ["{rules}"]
        health.drain_timeout = "8s"
        [[group]]
        name = "ids"
        shunt = {{ encrypted = {json.dumps(step % 2 == 0)}, log = true }}
        supervise = {{ count = {2 + step // 6 % 2}, mtu = 1500, command = {json.dumps(command)} }}
        health.suricata_socket = "{{dir}}/command.socket"
        [[group]]
        name = "bundled"
        to = ["sensor"]
        [[group]]
        name = "recorder"
        profile = "recorder"
        to = ["pcap:{bed.dir}/recorder"]
        sink.rotate = {{ size = "64MiB", keep = 2 }}
    """


def check_balance(status: Json) -> None:
    if not all(map(is_balanced, [status, *status["groups"]])):
        raise SystemExit(f"FAILED: the counters do not add up: {status}")


def soak(bed: Testbed, args: argparse.Namespace) -> None:
    rules = os.path.abspath(args.rules)
    bed.start(config(bed, rules, 0))
    replay = bed.replay(args.capture, args.mbps, "--loop=0", f"--duration={args.seconds}")
    began, memory, handles, kills = time.monotonic(), [], [], 0
    for step in range(1, args.seconds // STEP_SECONDS):
        time.sleep(max(0, began + step * STEP_SECONDS - time.monotonic()))
        bed.configure(config(bed, rules, step))
        bed.ask("reload")
        status = bed.status()
        check_balance(status)
        memory.append(status["resident_bytes"] / 1e6)
        handles.append(len(os.listdir(f"/proc/{status['pid']}/fd")))
        running = [sensor["pid"] for sensor in status["sensors"] if sensor["pid"] and sensor["state"] == "up"]
        if step % STEPS_PER_KILL == 0 and len(running) > 1:
            os.kill(running[kills % len(running)], signal.SIGKILL)
            kills += 1
        if step % 12 == 0:
            print(f"{step * STEP_SECONDS:5} s: {memory[-1]:.0f} MB, {handles[-1]} descriptors", flush=True)
    replay.wait()
    summary = bed.stop()
    check_balance(summary)

    quarter = len(memory) // 4
    before, after = statistics.median(memory[-2 * quarter : -quarter]), statistics.median(memory[-quarter:])
    mbps = summary["capture"]["bytes"] * 8 / args.seconds / 1e6
    dropped = {reason: count for reason, count in summary["dropped"].items() if count}
    print(f"{summary['capture']['packets']:,} packets at {mbps:.0f} Mbit/s, {len(memory)} reloads, {kills} kills")
    print(f"counters balanced at every step; dropped: {dropped or 0}; {summary['cpu_seconds']:.0f} s of CPU")
    print(f"memory: {before:.1f} MB in the third quarter, {after:.1f} MB in the last, {max(memory):.1f} MB at most")
    if summary["held"] or after > before * (1 + MAX_GROWTH) or min(handles[-quarter:]) > max(handles[: 2 * quarter]):
        raise SystemExit("FAILED: memory or descriptors grew, or packets were left behind")
    if mbps < 0.9 * args.mbps:
        raise SystemExit("FAILED: this machine could not offer the rate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", help="a pcap file of Ethernet frames")
    parser.add_argument("rules", help="one rule file, for Weir and the sensors")
    parser.add_argument("--seconds", type=int, default=600, help="how long to run (default: 600)")
    parser.add_argument("--mbps", type=float, default=120, help="the rate of the replay (default: 120)")
    parser.add_argument("--weir", default=f"{REPOSITORY}/target/release/weir", help="the binary")
    args = parser.parse_args()
    if args.seconds < 5 * STEP_SECONDS:
        parser.error(f"--seconds must be at least {5 * STEP_SECONDS}")
    with testbed(args.weir) as bed:
        soak(bed, args)


if __name__ == "__main__":
    main()

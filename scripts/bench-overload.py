#!/usr/bin/env python3
"""Offers a live sensor twice what it can take, and counts the findings lost with plain tail drop and with shedding.

The sensor also gets rules that never match but cost time on every payload, so that it, and not the replay, is the
limit. This needs root and an idle machine. The trace must come from make-trace: see testbed.py.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from testbed import Json, Testbed, suricata_command, testbed, wait_until


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Bench:
    def __init__(self, args: argparse.Namespace, bed: Testbed) -> None:
        self.args, self.bed = args, bed
        self.tools, self.canary = args.shared / "tools", args.shared / "rules/canary.rules"
        self.rules = bed.dir / "slow.rules"
        ballast = "alert ip any any -> any any (byte_test:4,=,{},0; byte_test:4,=,{},4; sid:{};)\n"
        count = args.ballast
        self.rules.write_text(self.canary.read_text() + "".join(ballast.format(7 + n, n, n + 1) for n in range(count)))

    def inspect(self, rules: Path, capture: Path, folder: Path) -> float:
        """Runs the sensor on a file, and returns its CPU seconds."""
        if self.args.sensor == "suricata":
            return float(json.loads(output(self.tools / "run-suricata", rules, capture, folder))["cpu_s"])
        summary = output(self.bed.weir, "sense", "-r", capture, "-S", rules, "-l", folder, "--summary", "-")
        return float(json.loads(summary)["cpu_seconds"])

    def capacity(self) -> float:
        """The packets per second, as they come off the link, that the sensor manages behind the splitter."""
        sample, split = self.bed.dir / "sample.pcap", self.bed.dir / "split"
        output(self.bed.weir, "split", "-r", self.args.trace, "-n", "12", "--to", f"pcap:{split}", "--for", "recorder")
        (split / "sensor-0.pcap").rename(sample)
        summary = json.loads(output(self.bed.weir, "split", "-r", sample, "--to", f"pcap:{split}", "--summary", "-"))
        return float(summary["packets_in"] / self.inspect(self.rules, split / "sensor-0.pcap", self.bed.dir / "sample"))

    def config(self, shed: bool) -> str:
        text = f"""
            rules.files = ["{self.rules}"]
            overload.shed = {json.dumps(shed)}
            health.max_loss_for = "1h"
            [[group]]
            name = "ids"
        """
        if self.args.sensor == "weir":
            return text + 'to = ["sensor"]'
        yaml = self.bed.dir / "suricata.yaml"
        yaml.write_text((self.tools / "suricata.yaml").read_text() + "af-packet: [{interface: default}]\n")
        command = suricata_command(str(yaml), str(self.rules), "{dir}", "{iface}", "{id}") + ["-k", "none"]
        return text + f"""
            supervise = {{ count = 1, mtu = 1500, command = {json.dumps(command)} }}
            health.suricata_socket = "{{dir}}/command.socket"
        """

    def live(self, shed: bool, pps: float) -> tuple[Json, Path]:
        bed = self.bed
        bed.start(self.config(shed))
        replay = ["tcpreplay", "--quiet", "--timer=nano", "--no-flow-stats", f"--pps={pps}", "--pps-multi=32"]
        if bed.spawn(bed.sender, [*replay, "--intf1=out", str(self.args.trace)], "replay.log").wait():
            raise SystemExit(bed.log("replay.log"))
        wait_until("Weir holds nothing", lambda: bed.status()["held"] == 0)
        time.sleep(3)  # for Suricata to empty its ring and bring its drop counter up to date
        summary = bed.stop()
        (bed.dir / "weir.log").unlink()
        eve = bed.dir / ("eve.json" if self.args.sensor == "weir" else "ids/sensor-0/eve.json")
        return summary, eve.rename(bed.dir / f"shed-{shed}.json")

    def run(self) -> None:
        reference = self.bed.dir / "reference"
        self.inspect(self.canary, self.args.trace, reference)
        pps = self.args.load * self.capacity()
        print(f"offering {pps:.0f} packets a second to {self.args.sensor}", flush=True)
        losses = []
        for name, shed in ("tail drop", False), ("shedding", True):
            summary, eve = self.live(shed, pps)
            diff = output(self.tools / "alert-diff", "--max-lost=100", "--max-extra=100", reference / "eve.json", eve)
            _, total, _, lost, *_ = diff.splitlines()[-1].split()
            dropped = {reason: count for reason, count in summary["dropped"].items() if count}
            dropped["by the sensor"] = summary["sensors"][0]["reported_drops"]
            share = sum(dropped.values()) / (summary["packets_in"] - sum(summary["filtered"].values()))
            print(f"{name}: {lost} of {total} findings lost; {share:.0%} of packets dropped {dropped}", flush=True)
            losses.append(int(lost))
        print(f"shedding loses {losses[1] / max(losses[0], 1):.2f} times as many")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--with", dest="sensor", choices=("suricata", "weir"), default="suricata")
    parser.add_argument("--load", type=float, default=2, help="the multiple of the sensor's capacity to offer")
    parser.add_argument("--ballast", type=int, default=1000, help="how many rules slow the sensor down")
    parser.add_argument("--weir", default="target/release/weir")
    parser.add_argument("--shared", type=Path, default=os.environ.get("SHARED", "../shared"))
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the test hosts are removed
    with testbed(args.weir) as bed:
        Bench(args, bed).run()


if __name__ == "__main__":
    main()

"""Test hosts with a running `weir run`, for the appliance checks and the soak.

The hosts are network namespaces that are linked to nothing but each other. Replay only captures whose addresses
lie in TRACE_RANGES, which the receiving host owns.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

TRACE_RANGES = ("10.128.0.0/9", "198.18.0.0/15", "2001:2::/48")
Json = Any


def wait_until(what: str, ready: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            raise SystemExit(f"timed out waiting until {what}")
        time.sleep(0.1)


class Testbed:
    """A sender whose `out` is linked to the `tap` of the host that Weir runs on."""

    def __init__(self, weir: str, cleanup: ExitStack) -> None:
        self.weir = os.path.abspath(weir)
        self.cleanup = cleanup
        self.dir = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weir-")))
        self.sender, self.host = self.add_host("sender"), self.add_host("host")
        self.link(self.sender, "out", self.host, "tap", mtu=9000)

    def add_host(self, role: str) -> str:
        name = f"{self.dir.name}-{role}"
        subprocess.run(["ip", "netns", "add", name], check=True)
        self.cleanup.callback(lambda: subprocess.run(["ip", "netns", "delete", name]))
        self.ip(name, "link set lo up")
        for prefix in TRACE_RANGES:
            self.ip(name, f"route add local {prefix} dev lo")
        return name

    @staticmethod
    def ip(host: str, command: str) -> None:
        subprocess.run(["ip", "-n", host, *command.split()], check=True)

    def link(self, a: str, a_name: str, b: str, b_name: str, mtu: int = 1500) -> None:
        self.ip(a, f"link add {a_name} mtu {mtu} type veth peer name {b_name} mtu {mtu} netns {b}")
        for host, name in (a, a_name), (b, b_name):
            self.ip(host, f"link set {name} addrgenmode none")
            self.ip(host, f"link set {name} up")

    def spawn(self, host: str, command: list[str], log: str) -> "subprocess.Popen[bytes]":
        """Starts a command on a host. It is killed when the testbed goes, if it still runs."""
        with open(self.dir / log, "ab") as output:
            process = subprocess.Popen(["ip", "netns", "exec", host, *command], stdout=output, stderr=output)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def log(self, name: str) -> str:
        return (self.dir / name).read_text(errors="replace")

    def configure(self, body: str) -> None:
        head = f"""
            version = 1
            capture = {{ interfaces = ["tap"], ring_size = "128MiB" }}
            control.socket = "{self.dir}/control.sock"
            log.dir = "{self.dir}"
        """
        (self.dir / "weir.toml").write_text(head + body)

    def start(self, body: str) -> None:
        """Starts Weir, and waits until every sensor is up."""
        self.configure(body)
        command = [self.weir, "run", "-c", f"{self.dir}/weir.toml", "--summary", f"{self.dir}/summary.json"]
        self.process = self.spawn(self.host, command, "weir.log")
        wait_until("Weir runs", lambda: self.process.poll() is not None or "capturing from" in self.log("weir.log"))
        if self.process.poll() is not None:
            raise SystemExit(self.log("weir.log"))
        wait_until("the sensors are up", lambda: all(sensor["state"] == "up" for sensor in self.status()["sensors"]))

    def ask(self, *arguments: str) -> str:
        command = [self.weir, *arguments, "--socket", f"{self.dir}/control.sock"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def status(self) -> Json:
        return json.loads(self.ask("status", "--json"))

    def replay(self, capture: str, mbps: float, *options: str) -> "subprocess.Popen[bytes]":
        command = ["tcpreplay", "--quiet", "--timer=nano", "--no-flow-stats", f"--mbps={mbps}", *options]
        return self.spawn(self.sender, [*command, "--intf1=out", capture], "replay.log")

    def stop(self) -> Json:
        """Stops Weir, and returns its summary."""
        self.process.terminate()
        if self.process.wait(timeout=120) != 0:
            raise SystemExit(self.log("weir.log"))
        return json.loads(self.log("summary.json"))


@contextmanager
def testbed(weir: str) -> Iterator[Testbed]:
    with ExitStack() as cleanup:
        bed = Testbed(weir, cleanup)
        try:
            yield bed
        except BaseException:
            for log in sorted([*bed.dir.glob("*/*/console.log"), *bed.dir.glob("weir.log")]):
                print(f"-- {log}", *log.read_text(errors="replace").splitlines()[-15:], sep="\n")
            raise


def is_balanced(counts: Json) -> bool:
    """Whether in = out + filtered + dropped + held, for a summary or one of its groups."""
    gone = counts["packets_out"] + sum(counts["filtered"].values()) + sum(counts["dropped"].values())
    return bool(counts["packets_in"] == gone + counts["held"])


def suricata_command(yaml: str, rules: str, folder: str, interface: str, cluster: str) -> list[str]:
    """Suricata on one interface, with the settings of config/suricata.toml."""
    settings = {"interface": interface, "cluster-id": cluster, "threads": 1, "ring-size": 65536, "use-mmap": "yes"}
    sets = [f"af-packet.0.{key}={value}" for key, value in settings.items()]
    sets += ["af-packet.0.tpacket-v3=yes", "stream.midstream=true", "unix-command.enabled=yes"]
    sets += [f"unix-command.filename={folder}/command.socket"]
    command = ["suricata", "-c", yaml, "-S", rules, "-l", folder, "--af-packet", "--runmode", "workers"]
    return command + [word for setting in sets for word in ("--set", setting)]

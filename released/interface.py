#!/usr/bin/env python3
"""Checks that a program still has the flags, JSON fields, metrics and routes in interface.txt, and opens config/.

usage: interface.py check|record WEIR CAPTURES RULES

`record` adds what WEIR has to interface.txt. CAPTURES is a folder of varied captures, and RULES fire on them: together
they decide which EVE fields are seen.
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
RECORD = HERE / "interface.txt"
# Objects whose keys are data.
MAPS = re.compile(r"\.(blame|grouped|metadata|by_sid|flowints)$")


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))[:300]} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def flags(weir: str, *subcommand: str) -> Iterator[str]:
    text = run(weir, *subcommand, "--help")
    name = " ".join(["weir", *subcommand])
    yield f"command {name}"
    for short, long, value in re.findall(r"^ +(?:(-\w), )?(--[\w-]+)( <)?", text, re.MULTILINE):
        yield from (f"flag {name} {flag}{' VALUE' * bool(value)}" for flag in (short, long) if flag)
    for listing in re.findall(r"^Commands:\n(.*?)\n\n", text, re.MULTILINE | re.DOTALL):
        for command in set(re.findall(r"^  (\S+)", listing, re.MULTILINE)) - {"help"}:
            yield from flags(weir, *subcommand, command)


def fields(path: str, value: object) -> Iterator[str]:
    """The path and JSON type of every value in `value`."""
    if isinstance(value, dict) and not MAPS.search(path):
        for key, member in value.items():
            yield from fields(f"{path}.{key}", member)
    elif isinstance(value, list):
        for member in value:
            yield from fields(f"{path}[]", member)
    elif value is not None:
        yield f"field {path} { {bool: 'boolean', str: 'string', dict: 'object'}.get(type(value), 'number') }"


def records(name: str, log: Path) -> Iterator[str]:
    for record in map(json.loads, log.read_bytes().splitlines()):
        yield from fields(f"{name}:{record.get('event_type', '')}", record)


def file_runs(weir: str, captures: list[Path], rules: Path, work: Path) -> Iterator[str]:
    common: list[str | Path] = ["-r", *captures, "-S", rules, "--summary", "-"]
    logs = ["--set", 'eve.types=["alert","flow","http","dns","tls","stats"]', "--set", "eve.payload=true"]
    yield from fields("sense", json.loads(run(weir, "sense", *common, "-l", work, *logs)))
    yield from records("eve", work / "eve.json")
    shunt = ["--shunt", "--set", "shunt.log=true"]
    yield from fields("split", json.loads(run(weir, "split", *common, "--to", "null", "-l", work, *shunt)))
    yield from records("shunted", work / "shunted.json")
    common[1 : 1 + len(captures)] = [next(path for path in captures if "http" in path.name)]
    yield from fields("verify", json.loads(run(weir, "verify", *common, "--with", "weir")))


def daemon(weir: str, capture: Path, rules: Path, work: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    control = work / "control.sock"
    endpoints = ["--set", f"control.http={address}", "--set", f"control.socket={control}"]
    command = [weir, "split", "-q", "-r", "-", "-S", str(rules), "--to", "sensor", "-l", str(work / "daemon"), *endpoints]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        assert process.stdin
        process.stdin.write(capture.read_bytes())
        process.stdin.flush()
        while process.poll() is None and subprocess.run([weir, "reload", "--socket", control], capture_output=True).returncode:
            time.sleep(0.1)
        yield from fields("status", json.loads(run(weir, "status", "--json", "--socket", control)))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        pages = {route: opener.open(f"http://{address}{route}").read().decode() for route in ("/healthz", "/metrics")}
    yield from (f"route {route}" for route in pages)
    yield from (f"metric {name} {kind}" for name, kind in re.findall(r"^# TYPE (\S+) (\S+)", pages["/metrics"], re.MULTILINE))
    for name, labels in re.findall(r"^(\w+)(?:\{(.*)\})? ", pages["/metrics"], re.MULTILINE):
        yield f"series {name} {re.sub(r'version=.*', 'version', labels)}".strip()


def main() -> None:
    if len(sys.argv) != 5 or sys.argv[1] not in ("check", "record"):
        raise SystemExit(__doc__)
    action, weir, folder, rules = sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])
    for config in sorted(HERE.glob("config/*.toml")):
        run(weir, "check", "-c", config, "--set", "capture.interfaces=eth1", "--set", f"rules.files={rules}")
    captures = sorted(path for path in folder.rglob("*") if "cap" in path.suffix)
    with tempfile.TemporaryDirectory(prefix="weir-") as work:
        found = {*flags(weir), *file_runs(weir, captures, rules, Path(work)), *daemon(weir, captures[0], rules, Path(work))}
    released = set(RECORD.read_text().splitlines())
    if action == "record":
        RECORD.write_text("".join(f"{line}\n" for line in sorted(found | released)))
    elif released - found:
        raise SystemExit("\n".join(["Released, and now missing:", *sorted(released - found)]))
    else:
        print(f"All {len(released)} released flags, fields, metrics and routes are there.")


if __name__ == "__main__":
    main()

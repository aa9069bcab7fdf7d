"""What the benchmark and the profile-guided build run Weir on."""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("SHARED", ROOT.parent / "shared"))
MAKE_TRACE = SHARED / "tools/make-trace"


@dataclass
class Workload:
    weir: Path
    rules: Path
    traces: list[Path]
    elephant: Optional[Path]
    stock: Optional[Path]
    """The rules that suricata-update installs, if the reference traces and rules are in use."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weir", type=Path, default=ROOT / "target/release/weir", help="the release binary")
    parser.add_argument("--traces", type=Path, nargs="+", help="capture files")
    parser.add_argument("--rules", type=Path, help="a rule file")
    parser.add_argument("--elephant", type=Path, help="a capture of one large flow")


def made(weir: Path, name: str, *command: object) -> Path:
    """A trace that `command` writes once, to the path in the place of None."""
    folder = weir.resolve().parent.parent / "traces"
    path, partial = folder / f"{name}.pcap", folder / "partial.pcap"
    if not path.exists():
        print(f"writing {path}", flush=True)
        folder.mkdir(exist_ok=True)
        subprocess.run([str(partial if word is None else word) for word in command], check=True)
        partial.rename(path)
    return path


def reference_trace(weir: Path, kind: str, megabytes: int = 500) -> Path:
    return made(weir, kind if megabytes == 500 else f"{kind}{megabytes}", MAKE_TRACE, kind, None, "--mb", megabytes)


def choose(args: argparse.Namespace) -> Workload:
    """Takes what was given. The rest comes from the reference data in $SHARED, or else from the demo."""
    traces, elephant, stock = args.traces, args.elephant, None
    if not traces and MAKE_TRACE.exists():
        traces = [reference_trace(args.weir, kind) for kind in ("mix", "web")]
        elephant = elephant or reference_trace(args.weir, "elephant", 200)
        if not args.rules:
            stock = traces[0].with_name("stock.rules")
            stock.write_bytes(subprocess.run([SHARED / "tools/stock-rules"], check=True, capture_output=True).stdout)
    traces = traces or [made(args.weir, "sample", args.weir.parent / "examples/sample-capture", None, 4000)]
    reference = SHARED / "rules/et-open/et-open.rules"
    rules = args.rules or (reference if reference.exists() else ROOT / "examples/demo.rules")
    for path in (args.weir, rules, *traces, *([elephant] if elephant else [])):
        if not path.is_file():
            raise SystemExit(f"not a file: {path}")
    return Workload(args.weir, rules, traces, elephant, stock)


def run_weir(weir: Path, *arguments: object) -> dict[str, Any]:
    """Runs `weir sense` or `weir split`, and returns its summary."""
    with tempfile.TemporaryDirectory() as logs:
        command = [weir, *map(str, arguments), "-q", "-l", logs, "--summary", f"{logs}/summary.json"]
        run = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
        if run.returncode:
            raise SystemExit(f"weir failed:\n{run.stderr}")
        return dict(json.loads(Path(logs, "summary.json").read_text()))

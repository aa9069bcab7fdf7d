#!/usr/bin/env python3
"""Builds Weir with a profile of itself at work, into target/pgo/release/weir.

It trains on the lab's synthetic traffic and rules, and on the workload. The gain is greatest on traffic like that.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import workload


def rustc(*arguments: str) -> str:
    return subprocess.check_output(["rustc", *arguments], text=True)


def profile_tool() -> str:
    """The llvm-profdata of the compiler's own LLVM."""
    bundled = Path(rustc("--print", "target-libdir").strip()).with_name("bin") / "llvm-profdata"
    major = re.findall(r"LLVM version: (\d+)", rustc("-vV"))[0]
    return str(bundled) if bundled.exists() else f"llvm-profdata-{major}"


def build(folder: Path, flag: str) -> Path:
    flags = f"{os.environ.get('RUSTFLAGS', '')} -C {flag}"
    command = ["cargo", "build", "--release", "--package", "weir", "--package", "weir-pcap-shim", "--target-dir", str(folder)]
    subprocess.run(command, cwd=workload.ROOT, env={**os.environ, "RUSTFLAGS": flags}, check=True)
    return folder / "release/weir"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    workload.add_arguments(parser)
    work = workload.choose(parser.parse_args())
    folder = work.weir.resolve().parent.with_name("pgo")
    samples, profile = folder / "samples", folder / "weir.profdata"

    instrumented = build(folder / "instrumented", f"profile-generate={samples}")
    # Build scripts are instrumented too, and have left samples of their own.
    shutil.rmtree(samples, ignore_errors=True)
    print("training on synthetic traffic", flush=True)
    with tempfile.TemporaryDirectory() as report:
        subprocess.run([instrumented, "lab", "filter", "-q", "-o", report], check=True, stdout=subprocess.DEVNULL)
    for trace in work.traces:
        print(f"training on {trace}", flush=True)
        workload.run_weir(instrumented, "sense", "-r", trace, "-S", work.rules, "--workers", 1)
        workload.run_weir(instrumented, "split", "-r", trace, "-S", work.rules, "--to", "null", "-n", 4)
    subprocess.run([profile_tool(), "merge", "--output", str(profile), str(samples)], check=True)
    print(f"built {build(folder, f'profile-use={profile}')}")


if __name__ == "__main__":
    main()

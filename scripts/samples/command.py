"""The command line of a script that writes rules, and a capture of conversations that match them."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

from .capture import Capture


def output_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser that takes the two files to write."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("rules", type=Path, help="the rule file to write")
    parser.add_argument("capture", type=Path, help="the pcap file to write")
    return parser


def run(description: str | None, rules: Iterable[str], write_flow: Callable[[Capture, int, Random], None]) -> None:
    """`write_flow` gets each conversation's number, and random numbers that depend only on that and the seed."""
    parser = output_parser(description)
    parser.add_argument("--flows", type=int, default=100_000, help="how many conversations")
    parser.add_argument("--seed", type=int, default=0, help="chooses them")
    args = parser.parse_args()
    args.rules.write_text("".join(rules))
    with args.capture.open("wb") as file:
        capture = Capture(file)
        for flow in range(1, args.flows + 1):
            write_flow(capture, flow, Random(f"{args.seed} {flow}"))

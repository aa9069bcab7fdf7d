#!/usr/bin/env python3
"""Writes healthy connections as a poor tap shows them: begun late, one-sided, with packets missed, doubled or swapped.

Some carry a marker for the rules that are written. Add Suricata's event rules to compare what sensors make of the tap.
"""

import struct
from collections.abc import Callable
from random import Random

from samples import command
from samples.capture import ACK, FIN, HOME, OUTSIDE, RST, SYN, Capture, Segment, connection

RULES = [
    'alert tcp any any -> any any (content:"zq-request"; sid:1;)\n',
    'alert tcp any any -> any any (content:"zq-response"; sid:2;)\n',
]


def ending(segments: list[Segment], rng: Random) -> list[Segment]:
    """Replaces the three segments that close a connection with one of the ways in which hosts do it."""
    sent = {True: segments[-3].sequence, False: segments[-2].sequence}
    first, out = rng.random() < 0.5, segments[:-3]
    fin, answer = (True, FIN | ACK), (False, ACK)
    ways = [
        [fin, (False, FIN | ACK), (True, ACK)],
        [fin, answer, (False, FIN | ACK), (True, ACK)],
        [fin, answer, (False, rng.choice([RST, RST | ACK]))],
        [fin, (True, RST | ACK)],
        [(True, RST | ACK)],
    ]
    for is_first, flags in rng.choices(ways, [3, 3, 1, 1, 1])[0]:
        side = is_first == first
        out.append(Segment(side, flags, sent[side], sent[not side] if flags & ACK else 0, b""))
        sent[side] += flags & FIN
    return out


def with_repeats(segments: list[Segment], rng: Random) -> list[Segment]:
    """Has a host send something again, or probe with a keep-alive."""
    at = rng.randrange(len(segments))
    segment = segments[at]
    if segment.flags == ACK and not segment.data:
        probe = segment._replace(sequence=segment.sequence - 1, data=b"\0" * rng.randrange(2))
        answer = Segment(not segment.is_clients, ACK, segment.acknowledged, segment.sequence, b"")
        return segments[: at + 1] + [probe, answer] + segments[at + 1 :]
    later = at + rng.choice([1, 1, 2])
    return segments[:later] + [segment] + segments[later:]


def with_options(segments: list[Segment], rng: Random) -> list[Segment]:
    """Gives the hosts windows, and perhaps scales and clocks."""
    scale, has_clocks = rng.choice([0, 7]), rng.random() < 0.5
    windows = {side: rng.choice([8192, 29_200, 65_535]) for side in (True, False)}
    clocks = {side: rng.randrange(1, 2**31) for side in (True, False)}
    out = []
    for segment in segments:
        side, is_syn = segment.is_clients, bool(segment.flags & SYN)
        clocks[side] += rng.choice([0, 0, 0, 1, 20])
        options = bytes([1, 3, 3, scale]) * (is_syn and scale > 0)
        if has_clocks and not segment.flags & RST:
            options += struct.pack(">4BII", 1, 1, 8, 10, clocks[side], clocks[not side] if segment.flags & ACK else 0)
        window = 0 if segment.flags & RST else windows[side] >> (0 if is_syn else scale)
        out.append(segment._replace(window=window, options=options))
    return out


def healthy(rng: Random) -> list[Segment]:
    def message(marker: bytes) -> bytes:
        padding = b"." * rng.choice([10, 100, 1500, 4000, 12_000])
        at = rng.randrange(len(padding))
        return padding[:at] + marker * (rng.random() < 0.4) + padding[at:]

    turns = [(True, b"zq-request"), (False, b"zq-response")] * rng.choice([1, 1, 2])
    dialogue = [(is_clients, message(marker)) for is_clients, marker in turns]
    segments = ending(connection(dialogue, rng), rng)
    return with_options(with_repeats(segments, rng) if rng.random() < 0.3 else segments, rng)


# What a tap can do to some segments, at one of them.
FAULTS: dict[str, Callable[[list[Segment], int], list[Segment]]] = {
    "late": lambda all, at: all[at:],
    "one-sided": lambda all, at: [segment for segment in all if segment.is_clients == all[at].is_clients],
    "missed": lambda all, at: all[:at] + all[at + 1 :],
    "missed in a row": lambda all, at: all[:at] + all[at + 3 :],
    "doubled": lambda all, at: all[: at + 1] + all[at:],
    "all doubled": lambda all, at: [segment for segment in all for _ in range(2)],
    "doubled late": lambda all, at: all[: at + 3] + [all[at]] + all[at + 3 :],
    "swapped": lambda all, at: all[:at] + all[at : at + 2][::-1] + all[at + 2 :],
    "overtaken": lambda all, at: all[:at] + all[at + 1 : at + 4] + [all[at]] + all[at + 4 :],
}


def write_flow(capture: Capture, flow: int, rng: Random) -> None:
    segments = healthy(rng)
    for fault in rng.choices(list(FAULTS.values()), k=rng.choice([0, 1, 1, 1, 2])):
        segments = fault(segments, rng.randrange(len(segments))) if segments else []
    capture.tcp((HOME + flow, 40_000), (OUTSIDE + flow % 60_000, 7000), segments)


if __name__ == "__main__":
    command.run(__doc__, RULES, write_flow)

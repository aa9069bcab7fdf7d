"""Small changes to a message, its segments or their headers, on which lenient sensors may disagree."""

import re
import struct
from random import Random

from .capture import ACK, FIN, RST, SYN, URG, Segment
from .variants import PREFACE, frame

JUNK = [*(bytes([byte]) for byte in b'\r\n \t\0\v\f:,;/\\%#?@."\xff0+-=')]
JUNK += [b"\r\n", b"\r\n ", b"\n\r", b"\r\r\n", b"  ", b":80", b"%00", b"%2f", b"%25", b"%u002f", b"%c0%af", b"/x/../"]
ETHER_TYPE = 12
DATA, HEADERS, CONTINUATION = 0, 1, 9
END_STREAM, END_HEADERS, PADDED, PRIORITY = 0x01, 0x04, 0x08, 0x20


def in_text(message: bytes, rng: Random) -> bytes:
    """Adds junk between two words or marks, or changes one of them."""
    words = [word for word in re.split(rb'(\r\n|[ :/=;?."])', message) if word] + [b""]
    at = rng.randrange(len(words))
    word, junk = words[at], rng.choice(JUNK)
    words[at] = rng.choices([junk + word, junk, b"", word.swapcase(), 2 * word], [10, 3, 2, 1, 1])[0]
    return b"".join(words)


def in_byte(message: bytes, rng: Random, at: int | None = None) -> bytes:
    at = rng.randrange(len(message)) if at is None else at
    byte = rng.choice([0, 255, message[at] + 1, message[at] - 1, message[at] ^ 1 << rng.randrange(8)])
    return message[:at] + bytes([byte % 256]) + message[at + 1 :]


def in_headers(frames: list[bytes], marker: bytes, rng: Random) -> list[bytes]:
    """Changes a byte before `marker` in one frame, in a copy that goes before that frame, or in all. Or pads or cuts one."""
    marked = [index for index, it in enumerate(frames) if marker in it]
    index = rng.choice(marked) if marked and rng.random() < 0.7 else rng.randrange(len(frames))
    before, it, after = frames[:index], frames[index], frames[index + 1 :]
    at = rng.randrange(ETHER_TYPE, max(len(it.partition(marker)[0]), ETHER_TYPE + 1))
    changed = in_byte(it, rng, at)
    match rng.choice(["one"] * 4 + ["copy", "copy", "all", "all", "length"]):
        case "copy":
            return [*before, changed.replace(marker, b"X" * len(marker)), it, *after]
        case "all":
            return [other[:at] + changed[at : at + 1] + other[at + 1 :] for other in frames]
        case "length":
            changed = rng.choice([it + b"pad", it[:-1]])
    return [*before, changed, *after]


def in_segments(segments: list[Segment], rng: Random) -> list[Segment]:
    """Changes, moves or adds one segment."""
    with_data = [index for index, segment in enumerate(segments) if segment.data]
    at = rng.choice(with_data) if with_data and rng.random() < 0.6 else rng.randrange(len(segments))
    before, it, after = segments[:at], segments[at], segments[at + 1 :]
    shift, flag = rng.choice([1, -1, 100, -100, 70_000, -70_000, 2**30]), rng.choice([FIN, SYN, RST, ACK])
    cut = rng.randint(0, len(it.data))
    head, tail = it._replace(data=it.data[:cut]), it._replace(sequence=it.sequence + cut, data=it.data[cut:])
    junk = it._replace(data=b"X" * len(it.data))
    match rng.choice(["in place"] * 4 + ["moved", "urgent", "in the SYN"]):
        case "moved":
            others, to = before + after, rng.randrange(len(segments))
            return [*others[:to], it, *others[to:]]
        case "urgent":
            urgent = head._replace(flags=it.flags | URG, data=head.data + b"U", urgent=cut + 1)
            return [*before, urgent, *(one_later(later, it.is_clients) for later in [tail, *after])]
        case "in the SYN":
            return [segments[0]._replace(data=rng.choice([it, junk]).data), *segments[1:]]
    choices: list[list[Segment]] = [[], [it, it], [head, tail], [tail, head], [junk, it], [it, junk]]
    choices += [[it._replace(flags=it.flags ^ flag)]]
    choices += [[it._replace(sequence=it.sequence + shift)], [it._replace(acknowledged=it.acknowledged + shift)]]
    choices += [[junk._replace(flags=it.flags ^ flag), it], [junk._replace(acknowledged=it.acknowledged + shift), it]]
    choices += [[head, tail._replace(flags=flag | rng.choice([0, ACK]), data=b""), tail]]
    return before + rng.choice(choices) + after


def one_later(segment: Segment, is_clients: bool) -> Segment:
    """The segment as it is after one side has sent a byte more."""
    if segment.is_clients == is_clients:
        return segment._replace(sequence=segment.sequence + 1)
    return segment._replace(acknowledged=segment.acknowledged + 1)


def reframed(message: bytes, rng: Random) -> bytes:
    """The same HTTP/2 message with its frames cut in two, padded or given a priority (RFC 9113, section 6)."""
    rest = message.removeprefix(PREFACE)
    frames = [message[: len(message) - len(rest)]]
    while rest:
        end, (kind, flags, stream) = 9 + int.from_bytes(rest[:3], "big"), struct.unpack(">BBI", rest[3:9])
        payload, rest, second = rest[9:end], rest[end:], b""
        if kind in (DATA, HEADERS) and rng.random() < 0.3:
            at, last = rng.randint(0, len(payload)), END_HEADERS if kind == HEADERS else END_STREAM
            second = frame(CONTINUATION if kind == HEADERS else DATA, flags & last, stream, payload[at:])
            payload, flags = payload[:at], flags & ~last
        if kind == HEADERS and rng.random() < 0.3:
            payload, flags = bytes(5) + payload, flags | PRIORITY
        if kind in (DATA, HEADERS) and rng.random() < 0.3:
            payload, flags = b"\3" + payload + bytes(3), flags | PADDED
        frames.append(frame(kind, flags, stream, payload) + second)
    return b"".join(frames)

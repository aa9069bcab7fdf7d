"""Ways to vary a conversation. Some only just miss their rule, and the others say the same in another form."""

import gzip
import re
import struct
import zlib
from dataclasses import dataclass, replace
from random import Random
from typing import Callable, TypeVar

from .capture import ACK, FIN, RST, SYN, Segment
from .messages import Dialogue, sized
from .rule import Content, Step

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
T = TypeVar("T")
Change = Callable[[T, Random], T]
START_OF_PATH = rb" /(?=\S* HTTP/)"
PLAIN_REQUEST = b"GET /index HTTP/1.1\r\nHost: example.org\r\n\r\n"
PLAIN_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"


def same(value: T, _: Random) -> T:
    return value


@dataclass(frozen=True)
class Variant:
    """What it does at each stage of making a conversation."""

    steps: Change[list[Step]] = same
    value: Callable[[str, bytes, Random], bytes] = lambda _name, value, _rng: value
    http: Change[bytes] = same
    dialogue: Change[Dialogue] = same
    segments: Change[list[Segment]] = same
    # The variant of the same messages that goes before them.
    earlier: "Variant | None" = None


def each_content(change: Change[Content], share: float) -> Change[list[Step]]:
    return lambda steps, rng: [
        change(step, rng) if isinstance(step, Content) and rng.random() < share else step for step in steps
    ]


def affirmed(content: Content, _: Random) -> Content:
    return replace(content, is_negated=False)


def off_by_one(content: Content, rng: Random) -> Content:
    limits = ("offset", "depth", "distance", "within")
    return replace(
        content, modifiers={key: n + rng.choice((-1, 1)) * (key in limits) for key, n in content.modifiers.items()}
    )


def with_decoys(name: str, value: bytes, rng: Random) -> bytes:
    """Each decoy is a start of the value, which leads a search astray."""
    count = {"payload": 3, "file.data": 200, "http.request.body": 3}.get(name, 0)
    decoys = b"".join(value[: rng.randint(0, min(len(value), 320))] + b"\n" for _ in range(count))
    return decoys + value


def padded(name: str, value: bytes, rng: Random) -> bytes:
    most = 30_000 if name == "file.data" else 3000 if name in ("payload", "http.request.body") else 2
    return rng.choice((b"", b"x" * rng.randrange(most))) + value + b"x" * rng.randrange(most)


def far_apart(name: str, value: bytes, rng: Random) -> bytes:
    return value + b"x" * rng.randrange(60_000) if name in ("payload", "file.data", "http.request.body") else value


def in_head(pattern: bytes, replacement: Callable[[re.Match[bytes], Random], bytes]) -> Change[bytes]:
    def change(message: bytes, rng: Random) -> bytes:
        head, blank, body = message.partition(b"\r\n\r\n")
        return re.sub(pattern, lambda found: replacement(found, rng), head + blank) + body

    return change


def in_body(recode: Callable[[bytes, Random], tuple[bytes, bytes]]) -> Change[bytes]:
    """`recode` gives the headers that take the place of the length, and the new body."""

    def change(message: bytes, rng: Random) -> bytes:
        head, blank, body = message.partition(b"\r\n\r\n")
        headers, recoded = recode(body, rng)
        head, count = re.subn(rb"\r\nContent-Length: %d(?=\r|$)" % len(body), lambda _: headers, head)
        return head + blank + recoded if count and body else message

    return change


def length(body: bytes) -> bytes:
    return b"\r\nContent-Length: %d" % len(body)


def encoded(name: bytes, compress: Callable[[bytes], bytes]) -> Change[bytes]:
    def recode(body: bytes, _: Random) -> tuple[bytes, bytes]:
        compressed = compress(body)
        return b"\r\nContent-Encoding: " + name + length(compressed), compressed

    return in_body(recode)


def chunked(body: bytes, rng: Random) -> tuple[bytes, bytes]:
    chunks = [*pieces(body, rng), b""]
    return b"\r\nTransfer-Encoding: chunked", b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)


def as_form(body: bytes, _: Random) -> tuple[bytes, bytes]:
    form = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.bin"\r\n\r\n%s\r\n--edge--\r\n' % body
    return b"\r\nContent-Type: multipart/form-data; boundary=edge" + length(form), form


def escaped(target: re.Match[bytes], rng: Random) -> bytes:
    return re.sub(
        rb"%..|[a-z.=]", lambda it: b"%%%02x" % it[0][0] if len(it[0]) == 1 and rng.random() < 0.3 else it[0], target[0]
    )


def pieces(data: bytes, rng: Random) -> list[bytes]:
    cuts = sorted({0, len(data), *(rng.randint(0, len(data)) for _ in range(3))})
    return [data[start:end] for start, end in zip(cuts, cuts[1:])]


def cut(segments: list[Segment], rng: Random) -> list[Segment]:
    result = []
    for segment in segments:
        sequence = segment.sequence
        for piece in pieces(segment.data, rng) or [b""]:
            result.append(segment._replace(sequence=sequence, data=piece))
            sequence += len(piece)
    return result


def reordered(segments: list[Segment], rng: Random) -> list[Segment]:
    result = cut(segments, rng)
    for at in range(len(result) - 1):
        first, second = result[at : at + 2]
        if first.data and second.data and rng.random() < 0.5:
            result[at : at + 2] = second, first
    return result


def reset(segments: list[Segment], _: Random) -> list[Segment]:
    return [*segments[:-3], segments[-3]._replace(flags=RST | ACK)]


def of_http(change: Callable[[bytes, bytes], Dialogue]) -> Change[Dialogue]:
    """`change` is given the request and the response of a dialogue that is one such exchange."""
    return lambda talk, _: change(talk[0][1], talk[1][1]) if len(talk) == 2 and talk[1][1][:5] == b"HTTP/" else talk


def exchange(request: bytes, response: bytes) -> Dialogue:
    return [(True, request), (False, response)]


def after_chatter(dialogue: Dialogue, rng: Random) -> Dialogue:
    """Only a conversation of one message has no protocol that noise would break."""
    noise = [(rng.random() < 0.5, rng.randbytes(rng.randint(1, 2000))) for _ in range(rng.randint(1, 4))]
    return noise * (len(dialogue) == 1) + dialogue


def in_small_records(dialogue: Dialogue, rng: Random) -> Dialogue:
    """Cuts a message that is one TLS record into several."""
    return [
        (is_clients, b"".join(data[:3] + sized(2, piece) for piece in pieces(data[5:], rng)))
        if data[:3] == b"\x16\3\3" and sized(2, data[5:]) == data[3:]
        else (is_clients, data)
        for is_clients, data in dialogue
    ]


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def in_http2(request: bytes, response: bytes) -> Dialogue:
    """RFC 9113, with each header as a literal of RFC 7541."""

    def literal(text: bytes) -> bytes:
        high, low = divmod(len(text) - 127, 128)
        return sized(1, text) if high < 0 else bytes([127, 128 | low, high]) + text

    def frames(message: bytes, names: list[bytes]) -> bytes:
        head, _, body = message.partition(b"\r\n\r\n")
        line, *lines = head[:8000].split(b"\r\n")
        fields = [*zip(names, line.split(b" ")), *(text.partition(b": ")[::2] for text in lines)]
        renamed = ((b":authority" if name == b"Host" else name.lower(), value) for name, value in fields if name)
        block = b"".join(b"\0" + literal(name) + literal(value) for name, value in renamed)
        parts = [(4, 0, 0, b""), (1, 4, 1, block), (0, 1, 1, body[:16384])]
        return b"".join(frame(*part) for part in parts)

    return exchange(PREFACE + frames(request, [b":method", b":path"]), frames(response, [b"", b":status"]))


def in_pieces(dialogue: Dialogue, rng: Random) -> Dialogue:
    return [(is_clients, piece) for is_clients, data in dialogue for piece in pieces(data, rng)]


def repeated(segments: list[Segment], rng: Random) -> list[Segment]:
    return [segment for segment in cut(segments, rng) for _ in range(rng.randint(1, 2))]


VARIANTS = {
    "plain": Variant(),
    "negated": Variant(steps=each_content(affirmed, 0.5)),
    "after-negated": Variant(earlier=Variant(steps=each_content(affirmed, 1))),
    "off-by-one": Variant(steps=each_content(off_by_one, 0.5)),
    "other-case": Variant(steps=each_content(lambda content, _: replace(content, data=content.data.swapcase()), 0.4)),
    "decoys": Variant(value=with_decoys),
    "padded": Variant(value=padded),
    "far-apart": Variant(value=far_apart),
    "doubled": Variant(value=lambda _name, value, rng: value * rng.randint(1, 2)),
    "gzip": Variant(http=encoded(b"gzip", lambda body: gzip.compress(body, mtime=0))),
    "deflate": Variant(http=encoded(b"deflate", zlib.compress)),
    "chunked": Variant(http=in_body(chunked)),
    "form": Variant(http=in_body(as_form)),
    "no-length": Variant(http=in_body(lambda body, _: (b"", body))),
    "short-length": Variant(http=in_body(lambda body, rng: (length(body[: rng.randint(0, len(body))]), body))),
    "long-length": Variant(http=in_body(lambda body, _: (length(body + b"more"), body))),
    "escapes": Variant(http=in_head(rb" /\S*", escaped)),
    "detours": Variant(http=in_head(START_OF_PATH, lambda _, rng: rng.choice((b" //", b" /./", b" /a/../")))),
    "proxy": Variant(http=in_head(START_OF_PATH, lambda *_: b" http://example.com/")),
    "bare-lf": Variant(http=in_head(rb"\r\n", lambda *_: b"\n")),
    "spacing": Variant(http=in_head(rb": ", lambda _, rng: rng.choice((b":", b":  ", b":\t", b" : ", b":\r\n ")))),
    "long-head": Variant(
        http=in_head(rb"\r\n\r\n", lambda _, rng: b"\r\nX-Long: %s\r\n\r\n" % (b"x" * rng.randrange(12_000)))
    ),
    "twice": Variant(http=in_head(rb"\r\n[^\r]+", lambda line, rng: line[0] * rng.randint(1, 2))),
    "second": Variant(dialogue=of_http(lambda *pair: exchange(PLAIN_REQUEST, PLAIN_RESPONSE) + exchange(*pair))),
    "pipelined": Variant(dialogue=of_http(lambda ask, answer: exchange(PLAIN_REQUEST + ask, PLAIN_RESPONSE + answer))),
    "unanswered": Variant(dialogue=of_http(lambda request, _: [(True, request)])),
    "http2": Variant(dialogue=of_http(in_http2)),
    "chatter": Variant(dialogue=after_chatter),
    "records": Variant(dialogue=in_small_records),
    "slow": Variant(dialogue=in_pieces),
    "cut": Variant(segments=cut),
    "reordered": Variant(segments=reordered),
    "repeated": Variant(segments=repeated),
    "lossy": Variant(segments=lambda segments, rng: [it for it in cut(segments, rng) if rng.random() > 0.1]),
    "midstream": Variant(segments=lambda segments, _: segments[3:]),
    "unclosed": Variant(segments=lambda segments, _: [it for it in segments if not it.flags & FIN][:-1]),
    "reset": Variant(segments=reset),
    "one-sided": Variant(segments=lambda segments, _: [it for it in segments if it.is_clients or it.flags & SYN]),
}

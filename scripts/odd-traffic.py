#!/usr/bin/env python3
"""Writes rules about the buffers of HTTP and mail, and conversations that match one each and are slightly malformed.

Each sensor is lenient in its own way. A finding that Suricata raises on these, and not behind triage, is a way for an
attacker to stay hidden from the fleet.
"""

import base64
import gzip
import zlib
from collections import defaultdict
from random import Random
from typing import NamedTuple

from samples import command, damage, messages
from samples.capture import HOME, OUTSIDE, Capture, Segment, connection
from samples.messages import Dialogue
from samples.variants import PLAIN_REQUEST, PLAIN_RESPONSE, chunked, exchange, in_http2, length

START, END, WHOLE = "startswith;", "endswith;", "startswith; endswith;"


class Test(NamedTuple):
    """A rule's `content` in `buffer` has its marker in the place of the braces. Messages have it in `slot`."""

    slot: str
    buffer: str
    content: str
    place: str = ""


OF_REQUESTS = [
    Test("method", "http.method", "{}", WHOLE),
    Test("path", "http.uri", "/a/{}.php", START),
    Test("path", "http.uri", "/a/{}.php", END),
    Test("path", "http.uri.raw", "/a/{}.php"),
    Test("path", "http.request_line", "/a/{}.php HTTP/1.1", END),
    Test("host", "http.host", "{}.example", WHOLE),
    Test("host", "http.host.raw", "{}.example", START),
    Test("agent", "http.user_agent", "{}/1.0", WHOLE),
    Test("cookie", "http.cookie", "k={}", WHOLE),
    Test("value", "http.header", "|3a 20|{}|0d 0a|"),
    Test("value", "http.header.raw", "X-A|3a 20|{}|0d 0a|"),
    Test("value", "http.start", "{}"),
    Test("name", "http.header_names", "|0d 0a|{}|0d 0a|"),
    Test("form", "http.request_body", "d={}", START),
    Test("form", "http.request_body", "{}&e=1", END),
    Test("upload_name", "file.name", "{}.exe", END),
    Test("upload", "file.data", "{}", START),
]
OF_RESPONSES = [
    Test("reason", "http.stat_msg", "{}", START),
    Test("server", "http.server", "{}", WHOLE),
    Test("type", "http.content_type", "text/{}", WHOLE),
    Test("set_cookie", "http.cookie", "k={}", START),
    Test("download_name", "file.name", "{}.exe", END),
    Test("page", "file.data", "<b>{}", START),
    Test("page", "file.data", "{}</b>", END),
]
OF_MAIL = [
    Test("attachment_name", "file.name", "{}.exe", END),
    Test("attachment", "file.data", "MZ{}", START),
    Test("attachment", "file.data", "{}!!", END),
]
TESTS = list(enumerate(OF_REQUESTS + OF_RESPONSES + OF_MAIL, 1))

REQUEST_HEADERS = {"agent": "User-Agent: {agent}/1.0", "cookie": "Cookie: k={cookie}"}
REQUEST_HEADERS |= {"value": "X-A: {value}", "name": "{name}: 1"}
RESPONSE_HEADERS = {"server": "Server: {server}", "type": "Content-Type: text/{type}"}
RESPONSE_HEADERS |= {"set_cookie": "Set-Cookie: k={set_cookie}"}
RESPONSE_HEADERS |= {"download_name": 'Content-Disposition: attachment; filename="{download_name}.exe"'}
FURTHER_HEADERS = ["Content-Length: 3", "Content-Length: 0", "Transfer-Encoding: chunked", "Content-Encoding: gzip"]
FURTHER_HEADERS += ["Host: b.example", "Expect: 100-continue", "Upgrade: websocket", "Content-Range: bytes 0-9/100"]
UPLOAD = '--bb\r\nContent-Disposition: form-data; name="f"; filename="{upload_name}.exe"\r\n\r\n{upload}\r\n--bb--\r\n'
MAIL = (
    'Subject: a\r\nContent-Type: multipart/mixed;\r\n boundary="bb"\r\n\r\n--bb\r\n\r\ntext\r\n--bb\r\n'
    'Content-Type: application/pdf\r\nContent-Disposition: attachment; filename="{attachment_name}.exe"\r\n'
    "Content-Transfer-Encoding: {encoding}\r\n\r\n{encoded}\r\n--bb--\r\n"
)


def marker(number: int) -> str:
    return f"zq{number:02}jx"


def rule(number: int, test: Test) -> str:
    protocol, direction = "smtp" if test in OF_MAIL else "http", "to_client" if test in OF_RESPONSES else "to_server"
    search = f'{test.buffer}; content:"{test.content.format(marker(number))}"; {test.place}'
    return f"alert {protocol} any any -> any any (flow:established,{direction}; {search} sid:{number};)\n"


def message(line: str, headers: list[str], body: str, slots: dict[str, str], rng: Random) -> bytes:
    lines, data = [header.format_map(slots).encode() for header in headers], body.format_map(slots).encode()
    if data and rng.random() < 0.3:
        name, data = rng.choice([(b"gzip", gzip.compress(data, mtime=0)), (b"deflate", zlib.compress(data))])
        lines.append(b"Content-Encoding: " + name)
    if data:
        framing, data = rng.choices([(length(data), data), chunked(data, rng), (b"", data)], [4, 4, 1])[0]
        lines += framing.splitlines()
    if rng.random() < 0.15:
        lines.append(rng.choice(lines + [header.encode() for header in FURTHER_HEADERS]))
    rng.shuffle(lines)
    return b"\r\n".join([line.format_map(slots).encode(), *filter(None, lines), b"", data])


def request(slot: str, slots: dict[str, str], rng: Random) -> bytes:
    headers = ["Host: {host}.example", *(text for name, text in REQUEST_HEADERS.items() if name == slot)]
    body = UPLOAD if slot.startswith("upload") else "d={form}&e=1" * (slot == "form" or rng.random() < 0.2)
    headers += ["Content-Type: multipart/form-data; boundary=bb"] * (body == UPLOAD)
    method = "{method}" if slot == "method" else "POST" if body else rng.choice(["GET"] * 9 + ["HEAD", "CONNECT"])
    origin = rng.choice([""] * 5 + ["http://{host}.example"])
    return message(f"{method} {origin}/a/{{path}}.php HTTP/1.{rng.choice('111110')}", headers, body, slots, rng)


def response(slot: str, slots: dict[str, str], rng: Random) -> bytes:
    headers = [text for name, text in RESPONSE_HEADERS.items() if name == slot or rng.random() < 0.3]
    status = rng.choice([200] * 12 + [100, 101, 103, 204, 206, 304, 404])
    return message(f"HTTP/1.1 {status} {{reason}}", headers, "<b>{page}</b>", slots, rng)


def mail(slots: dict[str, str], rng: Random) -> bytes:
    text = "MZ{attachment}!!".format_map(slots)
    in_base64, quoted = base64.b64encode(text.encode()).decode(), f"=4D{text[1:4]}=\r\n{text[4:]}"
    slots["encoding"], slots["encoded"] = rng.choice(
        [("base64", f"{in_base64[:8]}\r\n{in_base64[8:]}"), ("quoted-printable", quoted), ("8bit", text)]
    )
    return MAIL.format_map(slots).encode()


def dialogue(number: int, test: Test, changes: range, rng: Random) -> Dialogue:
    slots = defaultdict(lambda: "p", {test.slot: marker(number)})
    if test in OF_MAIL:
        text = mail(slots, rng)
        for _ in changes:
            text = damage.in_text(text, rng)
        return messages.delivery(text.removesuffix(b"\r\n") + b"\r\n")
    pair, change = [request(test.slot, slots, rng), response(test.slot, slots, rng)], damage.in_text
    earlier = exchange(PLAIN_REQUEST, PLAIN_RESPONSE) * (rng.random() < 0.3)
    if rng.random() < 0.2:
        pair, change, earlier = [damage.reframed(data, rng) for _, data in in_http2(*pair)], damage.in_byte, []
    for _ in changes:
        side = (test in OF_RESPONSES) != (rng.random() < 0.1)
        pair[side] = change(pair[side], rng)
    return earlier + exchange(*pair)


def segments(number: int, test: Test, rng: Random) -> list[Segment]:
    """A connection in which either the messages are damaged, or their segments."""
    changes = range(rng.choice([0, 1, 1, 1, 1, 2, 2]))
    if rng.random() < 0.7:
        return connection(dialogue(number, test, changes, rng), rng)
    sent = connection(dialogue(number, test, range(0), rng), rng)
    for _ in changes:
        sent = damage.in_segments(sent, rng)
    return sent


def write_flow(capture: Capture, flow: int, rng: Random) -> None:
    number, test = rng.choice(TESTS)
    server = OUTSIDE + flow % 60_000, 25 if test in OF_MAIL else 80
    capture.tcp((HOME + flow, 40_000), server, segments(number, test, rng))


if __name__ == "__main__":
    command.run(__doc__, (rule(*test) for test in TESTS), write_flow)

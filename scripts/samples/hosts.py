"""A client and a server that talk through the kernel's own TCP, with the options and habits that real programs have.

Some of what they send carries a marker for `RULES`.
"""

import gzip
import socket
import ssl
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random
from threading import Thread
from typing import IO

RULES = [
    'alert http any any -> any any (http.uri; content:"zq-uri"; sid:1;)\n',
    'alert http any any -> any any (http.request_body; content:"zq-up"; sid:2;)\n',
    'alert http any any -> any any (flow:to_client; file.data; content:"zq-down"; sid:3;)\n',
    'alert tcp any any -> any 7000 (content:"zq-up"; sid:4;)\n',
    'alert tcp any 7000 -> any any (content:"zq-down"; sid:5;)\n',
    'alert tls any any -> any any (tls.sni; content:"zq-name"; sid:6;)\n',
    'alert tls any any -> any any (tls.cert_subject; content:"zq-name"; sid:7;)\n',
]
CLIENT, SERVER = ("10.128.0.1", "2001:2::1"), ("198.18.0.2", "2001:2::2")
HTTP, TLS, RAW, SMALL_WINDOW, CLOSED = 80, 443, 7000, 8080, 9
CLIENTS = 60
PATIENCE = 6
TCP_FASTOPEN_CONNECT = 30


def configure(name: str, value: int) -> None:
    Path("/proc/sys/net/ipv4", name).write_text(str(value))


def start(work: Callable[..., None], *arguments: object) -> None:
    Thread(target=work, args=arguments, daemon=True).start()


def content(rng: Random, marker: bytes) -> bytes:
    """Up to 200 KB of text. One in three has `marker` where sensors still inspect."""
    size = int(rng.choice([20, 300, 1500, 5000, 20_000, 60_000, 200_000]) * rng.random())
    text = (bytes(rng.choices(b"abcdefghijklmnop \n", k=3000)) * (size // 3000 + 1))[:size]
    at = rng.randint(0, min(size, 90_000))
    return text[:at] + marker * (rng.random() < 1 / 3) + text[at:]


def message(port: int, head: bytes, body: bytes) -> bytes:
    if port == RAW:
        return len(body).to_bytes(4, "big") + body
    return head + b"Content-Length: %d\r\n\r\n" % len(body) + body


def send(peer: socket.socket, data: bytes, rng: Random) -> None:
    """Writes all at once, or in pieces with or without pauses."""
    manner = rng.random()
    while data:
        size = len(data) if manner < 0.6 else rng.randint(1, len(data) // 2 + 200)
        peer.sendall(data[:size])
        data = data[size:]
        time.sleep(rng.random() * 0.03 if manner > 0.8 else 0)


def receive(port: int, peer: IO[bytes], rng: Random) -> bool:
    """Reads a message, at times so late that the window closes. Answers whether to go on, which at times it does not."""
    if port == RAW:
        last = peer.read(4)
        size = int.from_bytes(last, "big")
    else:
        size = 0
        while (last := peer.readline()).strip():
            size = int(last.split()[1]) if last.startswith(b"Content-Length") and last.endswith(b"\n") else size
    time.sleep(rng.random() * 1.5 if rng.random() < 0.05 else 0)
    wanted = size // 3 if rng.random() < 0.03 else size
    return len(peer.read(wanted)) == size and bool(last)


def set_options(peer: socket.socket, rng: Random) -> None:
    peer.settimeout(PATIENCE)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, rng.random() < 0.5)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, rng.random() < 0.1)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", rng.random() < 0.1, 0))


def answer(peer: socket.socket, port: int, tls: ssl.SSLContext) -> None:
    rng = Random()
    set_options(peer, rng)
    with suppress(OSError), tls.wrap_socket(peer, server_side=True) if port == TLS else peer as peer, peer.makefile("rb") as file:
        while receive(port, file, rng):
            head, body = b"HTTP/1.1 200 OK\r\n", content(rng, b"zq-down")
            if port != RAW and rng.random() < 0.3:
                head, body = head + b"Content-Encoding: gzip\r\n", gzip.compress(body, 1)
            send(peer, message(port, head, body), rng)
            if rng.random() < 0.25:
                break


def listen(port: int, tls: ssl.SSLContext) -> None:
    listener = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    if port == SMALL_WINDOW:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 3000)
    while True:
        start(answer, listener.accept()[0], port, tls)


def start_server(certificate: Path) -> None:
    configure("tcp_fastopen", 0x402)  # On every listener.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    for port in HTTP, TLS, RAW, SMALL_WINDOW:
        start(listen, port, tls)


def connect(port: int, rng: Random) -> socket.socket:
    for name in "tcp_sack", "tcp_timestamps", "tcp_window_scaling", "tcp_ecn":
        configure(name, int(rng.random() < 0.8))
    is_six = rng.random() < 0.25
    peer = socket.socket(socket.AF_INET6 if is_six else socket.AF_INET)
    set_options(peer, rng)
    for level, option, value in [
        (socket.SOL_SOCKET, socket.SO_RCVBUF, rng.choice([1200, 4000, 16_000])),
        (socket.IPPROTO_TCP, socket.TCP_MAXSEG, rng.choice([300, 536, 1200])),
        (socket.IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1),
    ]:
        if rng.random() < 0.1:
            peer.setsockopt(level, option, value)
    peer.connect((SERVER[is_six], port))
    if port != TLS:
        return peer
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    tls.maximum_version = rng.choice([ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
    return tls.wrap_socket(peer, server_hostname=rng.choice(["zq-name.example", "a.example", "b.example"]))


def ask_until(end: float) -> None:
    rng = Random()
    while time.time() < end:
        port = rng.choices([HTTP, TLS, RAW, SMALL_WINDOW, CLOSED], [4, 4, 2, 1, 1])[0]
        with suppress(OSError), connect(port, rng) as peer, peer.makefile("rb") as file:
            for _ in range(rng.choice([1, 1, 2, 4])):
                body = content(rng, b"zq-up") if port == RAW or rng.random() < 0.4 else b""
                line = b"%s /%s HTTP/1.1\r\n" % (b"POST" if body else b"GET", rng.choice([b"zq-uri", b"a", b"b"]))
                head = line + b"Host: a.example\r\nCookie: %s\r\n" % (b"c" * rng.choice([5, 50, 2000]))
                send(peer, message(port, head, body), rng)
                if port != TLS and rng.random() < 0.05:
                    peer.shutdown(socket.SHUT_WR)
                if not receive(port, file, rng):
                    break
                time.sleep(2.5 if rng.random() < 0.03 else 0)


def start_clients(end: float) -> None:
    for _ in range(CLIENTS):
        start(ask_until, end)

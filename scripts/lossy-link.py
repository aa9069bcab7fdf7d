#!/usr/bin/env python3
"""Records Linux's own TCP over a network that loses, doubles and delays packets on both sides of a tap. Needs root.

Some connections carry a marker for the rules that are written. The two hosts are network namespaces that are linked
only to this program's own, and no two recordings are alike.
"""

import ctypes
import heapq
import itertools
import os
import random
import select
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from multiprocessing.context import ForkProcess
from pathlib import Path

from samples import hosts
from samples.capture import Capture
from samples.command import output_parser

CLONE_NEWNET = 0x40000000
SO_RCVBUFFORCE = 33
ETH_P_ALL = 3
# The seconds between the tap and the client, and the server.
DELAYS = 0.002, 0.008
MOST_LATE = 0.02


def run(command: str) -> None:
    subprocess.run(command.split(), check=True, capture_output=True)


def leave_network() -> None:
    if ctypes.CDLL(None).unshare(CLONE_NEWNET):
        raise SystemExit("cannot make a network namespace: run as root")


def be_host(name: str, addresses: tuple[str, str], start: Callable[[], None], end: float) -> None:
    leave_network()
    run(f"ip link add name eth0 type veth peer name {name} netns {os.getppid()}")
    run("ethtool -K eth0 tx off")  # Frames then have their checksums, and fit the link.
    run("ip link set eth0 up")
    run(f"ip address add {addresses[0]}/32 dev eth0")
    run(f"ip address add {addresses[1]}/48 dev eth0 nodad")
    run("ip route add default dev eth0")
    start()
    time.sleep(end - time.time())


def open_link(name: str) -> socket.socket:
    while not any(known == name for _, known in socket.if_nameindex()):
        time.sleep(0.01)
    run(f"ip link set {name} addrgenmode none up")
    link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    link.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
    link.bind((name, ETH_P_ALL))
    return link


def carry(links: list[socket.socket], capture: Capture, loss: float, end: float) -> None:
    """Takes each frame to the tap, and from there to the other host."""
    # When a frame arrives, a tie-breaker, whether it has passed the tap, who sent it, and its bytes.
    travelling: list[tuple[float, int, bool, int, bytes]] = []
    order = itertools.count()

    def travel(now: float, is_past_tap: bool, sender: int, frame: bytes) -> None:
        for _ in range(0 if random.random() < loss else 1 + (random.random() < loss / 5)):
            delay = DELAYS[sender ^ is_past_tap] + (random.random() * MOST_LATE if random.random() < loss else 0)
            heapq.heappush(travelling, (now + delay, next(order), is_past_tap, sender, frame))

    while (now := time.time()) < end:
        for link in select.select(links, [], [], max(travelling[0][0] - now, 0) if travelling else 0.1)[0]:
            travel(time.time(), False, links.index(link), link.recv(1 << 16))
        while travelling and travelling[0][0] <= now:
            arrival, _, is_past_tap, sender, frame = heapq.heappop(travelling)
            if is_past_tap:
                links[1 - sender].send(frame)
            else:
                capture.frame_at(int(arrival * 1e6), frame)
                travel(arrival, True, sender, frame)


def main() -> None:
    parser = output_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="for how long connections are made")
    parser.add_argument("--loss", type=float, default=0.02, help="the share of packets lost on each side, and of those delayed")
    args = parser.parse_args()
    args.rules.write_text("".join(hosts.RULES))
    leave_network()
    with tempfile.NamedTemporaryFile() as certificate, args.capture.open("wb") as file:
        run(f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=zq-name.example -keyout {certificate.name} -out {certificate.name}")
        last = time.time() + args.seconds
        end = last + hosts.PATIENCE
        for name, addresses, start in [
            ("client", hosts.CLIENT, lambda: hosts.start_clients(last)),
            ("server", hosts.SERVER, lambda: hosts.start_server(Path(certificate.name))),
        ]:
            ForkProcess(target=be_host, args=(name, addresses, start, end + 2), daemon=True).start()
        carry([open_link("client"), open_link("server")], Capture(file), args.loss, end)


if __name__ == "__main__":
    main()

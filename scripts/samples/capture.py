"""Conversations as the frames of a pcap file."""

import struct
from ipaddress import IPv4Address
from random import Random
from typing import BinaryIO, NamedTuple

from . import layers
from .layers import Address, Hosts, Payload
from .messages import Dialogue

# An address and a port.
End = tuple[Address, int]
# The first addresses in the stock $HOME_NET, and outside it.
HOME, OUTSIDE = IPv4Address("10.128.0.0"), IPv4Address("198.18.0.0")
FIN, SYN, RST, PSH, ACK, URG = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20
MSS = 1460
MICROSECONDS_APART = 20


class Segment(NamedTuple):
    is_clients: bool
    flags: int
    sequence: int
    acknowledged: int
    data: bytes
    urgent: int = 0
    window: int = 65535
    options: bytes = b""


def tcp(hosts: Hosts, ports: tuple[int, int], segment: Segment) -> Payload:
    numbers, options = (segment.sequence % 2**32, segment.acknowledged % 2**32), segment.options
    header = struct.pack(">HHIIBBH", *ports, *numbers, 0x50 + 4 * len(options), segment.flags, segment.window)
    return layers.summed(hosts, layers.TCP, header, struct.pack(">H", segment.urgent) + options + segment.data)


def ends(client: End, server: End, is_clients: bool) -> tuple[Hosts, tuple[int, int]]:
    """The addresses and the ports of a packet."""
    source, destination = (client, server) if is_clients else (server, client)
    return Hosts(source[0], destination[0]), (source[1], destination[1])


class Capture:
    def __init__(self, file: BinaryIO) -> None:
        self.file, self.now = file, 1_700_000_000 * 10**6
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))

    def frame(self, frame: bytes) -> None:
        self.frame_at(self.now + MICROSECONDS_APART, frame)

    def frame_at(self, microseconds: int, frame: bytes) -> None:
        self.now = microseconds
        self.file.write(struct.pack("<IIII", *divmod(self.now, 10**6), len(frame), len(frame)) + frame)

    def packet(self, hosts: Hosts, payload: Payload) -> None:
        self.frame(layers.ethernet(layers.ip(hosts, payload, self.now & 0xFFFF)))

    def udp(self, client: End, server: End, dialogue: Dialogue) -> None:
        for is_clients, data in dialogue:
            hosts, ports = ends(client, server, is_clients)
            self.packet(hosts, layers.udp(hosts, ports, data))

    def tcp(self, client: End, server: End, segments: list[Segment]) -> None:
        for segment in segments:
            hosts, ports = ends(client, server, segment.is_clients)
            self.packet(hosts, tcp(hosts, ports, segment))


def connection(dialogue: Dialogue, rng: Random) -> list[Segment]:
    """Every second segment of a message is acknowledged, and so is its last."""
    segments, sent = [], {True: rng.getrandbits(31), False: rng.getrandbits(31)}

    def send(is_clients: bool, flags: int, data: bytes = b"") -> None:
        segments.append(Segment(is_clients, flags, sent[is_clients], sent[not is_clients] if flags & ACK else 0, data))
        sent[is_clients] += len(data) + bool(flags & (SYN | FIN))

    for is_clients, flags in (True, SYN), (False, SYN | ACK), (True, ACK):
        send(is_clients, flags)
    for is_clients, data in dialogue:
        for start in range(0, len(data), MSS):
            is_last = start + MSS >= len(data)
            send(is_clients, ACK | PSH * is_last, data[start : start + MSS])
            if is_last or start // MSS % 2:
                send(not is_clients, ACK)
    for is_clients, flags in (True, FIN | ACK), (False, FIN | ACK), (True, ACK):
        send(is_clients, flags)
    return segments

"""Conversations as the frames of a pcap file."""

import struct
from random import Random
from typing import BinaryIO, NamedTuple

from .messages import Dialogue

# An IPv4 address and a port.
End = tuple[int, int]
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


def checksum(data: bytes) -> bytes:
    """RFC 1071: the sum of the words, with its carries added back, is their remainder by 65,535."""
    return (0xFFFF - (int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF or 0xFFFF)).to_bytes(2, "big")


class Capture:
    def __init__(self, file: BinaryIO) -> None:
        self.file, self.now = file, 1_700_000_000 * 10**6
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))

    def packet(self, source: End, destination: End, protocol: int, before: bytes, after: bytes) -> None:
        """The transport's checksum goes between `before`, which follows its ports, and `after`."""
        addresses, before = (
            struct.pack(">II", source[0], destination[0]),
            struct.pack(">HH", source[1], destination[1]) + before,
        )
        length = len(before) + 2 + len(after)
        transport = before + checksum(addresses + struct.pack(">HH", protocol, length) + before + after) + after
        ip = struct.pack(">BBHHHBB", 0x45, 0, 20 + length, self.now & 0xFFFF, 0x4000, 64, protocol)
        frame = b"\2\0\0\0\0\1\2\0\0\0\0\2\x08\0" + ip + checksum(ip + addresses) + addresses + transport
        self.now += MICROSECONDS_APART
        self.file.write(struct.pack("<IIII", *divmod(self.now, 10**6), len(frame), len(frame)) + frame)

    def udp(self, client: End, server: End, dialogue: Dialogue) -> None:
        for is_client, data in dialogue:
            source, destination = (client, server) if is_client else (server, client)
            self.packet(source, destination, 17, struct.pack(">H", 8 + len(data)), data)

    def tcp(self, client: End, server: End, segments: list[Segment]) -> None:
        for segment in segments:
            source, destination = (client, server) if segment.is_clients else (server, client)
            numbers = segment.sequence % 2**32, segment.acknowledged % 2**32
            header = struct.pack(">IIBBH", *numbers, 0x50, segment.flags, 65535)
            self.packet(source, destination, 6, header, struct.pack(">H", segment.urgent) + segment.data)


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

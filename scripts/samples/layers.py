"""The headers below a message: transports, IP, tunnels and links. Each function wraps what it is given."""

import struct
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

Address = IPv4Address | IPv6Address
ICMP, IP_IN_IP, TCP, UDP, IPV6_IN_IP, FRAGMENT, GRE, AUTHENTICATION, ICMPV6 = 1, 4, 6, 17, 41, 44, 47, 51, 58


class Hosts(NamedTuple):
    source: Address
    destination: Address

    def __bytes__(self) -> bytes:
        return self.source.packed + self.destination.packed

    @property
    def is_ipv6(self) -> bool:
        return self.source.version == 6


class Payload(NamedTuple):
    """What an IP packet carries."""

    protocol: int
    data: bytes


def checksum(data: bytes) -> bytes:
    """RFC 1071: the sum of the words, with its carries added back, is their remainder by 65,535."""
    return (0xFFFF - (int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF or 0xFFFF)).to_bytes(2, "big")


def summed(hosts: Hosts, protocol: int, before: bytes, after: bytes) -> Payload:
    """The transport's checksum goes between `before` and `after`."""
    pseudo = b"" if protocol == ICMP else bytes(hosts) + struct.pack(">HH", protocol, len(before) + 2 + len(after))
    return Payload(protocol, before + checksum(pseudo + before + after) + after)


def udp(hosts: Hosts, ports: tuple[int, int], data: bytes) -> Payload:
    return summed(hosts, UDP, struct.pack(">HHH", *ports, 8 + len(data)), data)


def echo(hosts: Hosts, data: bytes) -> Payload:
    return summed(hosts, *((ICMPV6, b"\x80\0") if hosts.is_ipv6 else (ICMP, b"\x08\0")), b"\0\1\0\1" + data)


def ip(hosts: Hosts, payload: Payload, number: int = 0, fragment: int = 0x4000, options: bytes = b"") -> bytes:
    """Only IPv4 has the last three: its identification, its flags and offset, and its options."""
    if hosts.is_ipv6:
        return struct.pack(">IHBB", 6 << 28, len(payload.data), payload.protocol, 64) + bytes(hosts) + payload.data
    size = 20 + len(options)
    start = struct.pack(">BxHHHBB", 0x40 + size // 4, size + len(payload.data), number, fragment, 64, payload.protocol)
    return start + checksum(start + bytes(hosts) + options) + bytes(hosts) + options + payload.data


def extended(payload: Payload, extension: int) -> Payload:
    """Behind a short IPv6 extension header, which has padding or nothing in it (RFC 8200, section 4)."""
    rest = b"\4" + bytes(22) if extension == AUTHENTICATION else bytes(7)
    return Payload(extension, bytes([payload.protocol]) + rest + payload.data)


def fragment(hosts: Hosts, payload: Payload, number: int, start: int, end: int) -> bytes:
    piece, more = payload.data[start:end], end < len(payload.data)
    if hosts.is_ipv6:
        return ip(hosts, Payload(FRAGMENT, struct.pack(">BxHI", payload.protocol, start | more, number) + piece))
    return ip(hosts, Payload(payload.protocol, piece), number, more << 13 | start // 8)


def is_ipv6(packet: bytes) -> bool:
    return packet[0] >> 4 == 6


def ether_type(packet: bytes) -> bytes:
    return b"\x86\xdd" if is_ipv6(packet) else b"\x08\x00"


def ppp(packet: bytes) -> bytes:
    return (b"\0\x57" if is_ipv6(packet) else b"\0\x21") + packet


def typed(packet: bytes) -> bytes:
    return ether_type(packet) + packet


def ethernet(packet: bytes, link: Callable[[bytes], bytes] = typed) -> bytes:
    return b"\2\0\0\0\0\1\2\0\0\0\0\2" + link(packet)


# What may follow Ethernet's addresses.
LINKS: dict[str, Callable[[bytes], bytes]] = {
    "VLAN": lambda packet: b"\x81\0\0\7" + typed(packet),
    "QinQ": lambda packet: b"\x88\xa8\0\5\x81\0\0\7" + typed(packet),
    "VN-Tag": lambda packet: b"\x89\x26\0\0\0\1" + typed(packet),
    "MPLS": lambda packet: b"\x88\x47\0\2\1\x40" + packet,
    "pseudowire": lambda packet: b"\x88\x47\0\2\1\x40\0\0\0\0" + ethernet(packet),
    "PPPoE": lambda packet: b"\x88\x64\x11\0\0\1" + struct.pack(">H", len(packet) + 2) + ppp(packet),
    "NSH": lambda packet: b"\x89\x4f\0\2\2\3\0\0\1\xff" + ethernet(packet),
}
TUNNELS: dict[str, Callable[[Hosts, bytes], Payload]] = {
    "IP": lambda _, packet: Payload(IPV6_IN_IP if is_ipv6(packet) else IP_IN_IP, packet),
    "GRE": lambda _, packet: Payload(GRE, b"\0\0" + typed(packet)),
    "NVGRE": lambda _, packet: Payload(GRE, b"\x20\0\x65\x58\0\0\1\0" + ethernet(packet)),
    "PPTP": lambda _, it: Payload(GRE, struct.pack(">HHHHI", 0x3001, 0x880B, len(it) + 4, 1, 1) + b"\xff\3" + ppp(it)),
    "ERSPAN": lambda _, packet: Payload(GRE, b"\x10\0\x88\xbe\0\0\0\1\x10\0\0\1\0\0\0\0" + ethernet(packet)),
    "VXLAN": lambda hosts, packet: udp(hosts, (50_000, 4789), b"\x08\0\0\0\0\0\1\0" + ethernet(packet)),
    "Geneve": lambda hosts, packet: udp(hosts, (50_000, 6081), b"\0\0\x65\x58\0\0\1\0" + ethernet(packet)),
    "GTP": lambda hosts, packet: udp(hosts, (2152, 2152), struct.pack(">HHI", 0x30FF, len(packet), 1) + packet),
    "Teredo": lambda hosts, packet: udp(hosts, (50_000, 3544), packet),
}

#!/usr/bin/env python3
"""Writes a few rules, and conversations that match them from inside tunnels, tags and fragments with slightly wrong headers.

Each sensor makes its own sense of a wrong header. A finding that Suricata raises on these, and not behind the splitter,
is a way for an attacker to stay hidden from the fleet.
"""

from ipaddress import IPv6Address
from random import Random

from samples import command, damage, layers, messages
from samples.capture import HOME, OUTSIDE, Capture, End, connection, ends, tcp
from samples.layers import Hosts, Payload
from samples.variants import PLAIN_RESPONSE, exchange

MARKER = b"zqjx-marker"
REQUEST = b"GET /%s HTTP/1.1\r\nHost: a.example\r\n\r\n" % MARKER
RULES = [
    'ip any any -> any any (content:"zqjx-marker";',
    'udp any any -> any any (content:"zqjx-marker";',
    'udp any any -> any 7000 (content:"zqjx-marker"; startswith; endswith;',
    'icmp any any -> any any (content:"zqjx-marker"; startswith; endswith;',
    'tcp any any -> any any (flow:stateless; content:"zqjx-marker";',
    'tcp any any -> any 80 (flow:established,to_server; content:"GET /zqjx-marker"; startswith;',
    'http any any -> any any (http.uri; content:"/zqjx-marker"; endswith;',
    'dns any any -> any any (dns.query; content:"zqjx-marker"; startswith;',
]
IPV4_HOSTS = Hosts(HOME, OUTSIDE)
IPV6_HOSTS = Hosts(IPv6Address("2001:2::"), IPv6Address("2001:2::1:0:0"))
IPV4_OPTIONS = [b"", b"", b"\1\1\1\0", b"\x94\4\0\0", b"\7\7\4\0\0\0\0\0"]
# Hop-by-hop options, routing, a fragment that is whole, destination options, authentication, mobility, HIP and shim6.
IPV6_EXTENSIONS = [0, 43, 44, 60, 51, 135, 139, 140]
TCP_OPTIONS = [b"", b"", b"\1\1\x08\x0a\0\0\0\1\0\0\0\1", b"\2\4\5\xb4\1\3\3\2"]
# The hosts of each tunnel come so many addresses after those inside it.
TUNNEL_DISTANCE = 1 << 20

# What one end sends, and whether that is the client.
Sent = tuple[bool, Payload]


def pair(number: int, is_ipv6: bool) -> Hosts:
    client, server = IPV6_HOSTS if is_ipv6 else IPV4_HOSTS
    return Hosts(client + number, server + number)


def facing(hosts: Hosts, is_clients: bool) -> Hosts:
    return hosts if is_clients else Hosts(hosts.destination, hosts.source)


def conversation(hosts: Hosts, rng: Random) -> list[Sent]:
    def between(port: int) -> tuple[End, End]:
        return (hosts.source, 40_000), (hosts.destination, port)

    match rng.choice(["udp", "dns", "icmp", "http", "http"]):
        case "udp":
            return [(True, layers.udp(*ends(*between(7000), True), MARKER))]
        case "dns":
            [(_, query), *_] = messages.dns({"dns.query": MARKER + b".example"})
            return [(True, layers.udp(*ends(*between(53), True), query))]
        case "icmp":
            return [(True, layers.echo(hosts, MARKER))]
    segments, options = connection(exchange(REQUEST, PLAIN_RESPONSE), rng), rng.choice(TCP_OPTIONS)
    return [(it.is_clients, tcp(*ends(*between(80), it.is_clients), it._replace(options=options))) for it in segments]


def in_ip(hosts: Hosts, sent: list[Sent], rng: Random) -> list[tuple[bool, bytes]]:
    """As IP packets, perhaps with options or extension headers, and perhaps with the marker's in fragments."""
    packets, options, is_cut = [], rng.choice(IPV4_OPTIONS), rng.random() < 0.15
    extensions = rng.sample(IPV6_EXTENSIONS, rng.choice([0, 0, 1, 2]) * hosts.is_ipv6)
    for number, (is_clients, payload) in enumerate(sent, 1):
        for extension in extensions:
            payload = layers.extended(payload, extension)
        if is_cut and MARKER in payload.data:
            pieces = [layers.fragment(facing(hosts, is_clients), payload, number, *it) for it in cuts(payload, rng)]
        else:
            pieces = [layers.ip(facing(hosts, is_clients), payload, number, options=options)]
        packets += [(is_clients, piece) for piece in pieces]
    return packets


def cuts(payload: Payload, rng: Random) -> list[tuple[int, int]]:
    """Where a payload's fragments start and end, in the order that they are sent. They may overlap."""
    starts = sorted({0, *(rng.randrange(8, len(payload.data), 8) for _ in range(2))})
    pieces = [(start, end + rng.choice([0, 0, 0, 8])) for start, end in zip(starts, [*starts[1:], len(payload.data)])]
    return rng.sample(pieces, len(pieces)) if rng.random() < 0.3 else pieces


def frames(number: int, rng: Random) -> list[bytes]:
    hosts = pair(number, rng.random() < 0.4)
    packets = in_ip(hosts, conversation(hosts, rng), rng)
    for depth in range(rng.choice([0, 1, 1, 1, 2])):
        hosts = pair(number + (depth + 1) * TUNNEL_DISTANCE, rng.random() < 0.2)
        tunnel = rng.choice([*layers.TUNNELS.values()])
        packets = in_ip(hosts, [(side, tunnel(facing(hosts, side), packet)) for side, packet in packets], rng)
    link = rng.choice([*layers.LINKS.values()]) if rng.random() < 0.25 else layers.typed
    sent = [layers.ethernet(packet, link) for _, packet in packets]
    for _ in range(rng.choice([0, 1, 1, 1, 1, 2])):
        sent = damage.in_headers(sent, MARKER, rng)
    return sent


def write_flow(capture: Capture, flow: int, rng: Random) -> None:
    for frame in frames(flow, rng):
        capture.frame(frame)


if __name__ == "__main__":
    command.run(__doc__, (f"alert {rule} sid:{number};)\n" for number, rule in enumerate(RULES, 1)), write_flow)

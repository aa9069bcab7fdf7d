#!/usr/bin/env python3
"""Writes a capture with one conversation for each rule, made so that the rule is likely to match it.

Ordinary traffic triggers few of the rules in a set. This shows whether two sensors agree on the others.
"""

import argparse
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from random import Random

from samples import messages, value
from samples.capture import HOME, OUTSIDE, Capture, End, connection
from samples.messages import Dialogue
from samples.rule import Content, Rule, parse
from samples.variants import VARIANTS, Variant

# The client's port tells the variant.
FIRST_CLIENT_PORT = 40_000
USUAL_PORTS = {"http": 80, "tls": 443, "dns": 53, "smtp": 25, "ftp": 21, "ssh": 22, "smb": 445}
PORT_VARIABLES = {"$HTTP_PORTS": 80, "$FILE_DATA_PORTS": 80, "$ORACLE_PORTS": 1521, "$SSH_PORTS": 22}
# The most filler before a content that may be anywhere, by buffer.
SLACK = {"file.data": 300, "http.request.body": 20, "payload": 20}


def end(written: tuple[str, str], number: int, usual_port: int, is_home_by_default: bool) -> End:
    """Each conversation has hosts of its own, so that thresholds count it alone."""
    address, ports = written
    is_home = is_home_by_default if address == "any" else "EXTERNAL" not in address and address[0] != "!"
    first = re.split(r"[,:\]]", ports.lstrip("["))[0]
    port = int(first) if first.isdigit() else PORT_VARIABLES.get(first, usual_port)
    is_open_ended = ports.rstrip("]").endswith(":") and port <= usual_port
    return (HOME if is_home else OUTSIDE) + number, usual_port if is_open_ended else port


def dialogue(rule: Rule, variant: Variant, rng: Random) -> Dialogue:
    values: messages.Values = {}
    for name, steps in rule.buffers.items():
        wanted = [step for step in variant.steps(steps, rng) if not (isinstance(step, Content) and step.is_negated)]
        if wanted:
            values[name] = variant.value(name, value.make(wanted, rng, SLACK.get(name, 0)), rng)
    if "dns.query" in values:
        return messages.dns(values)
    if rule.protocol == "http":
        return [(is_clients, variant.http(data, rng)) for is_clients, data in messages.http(values, rule.is_to_client)]
    if rule.protocol == "smtp" and "file.data" in values:
        return messages.smtp(values)
    return messages.tls(values) if rule.protocol == "tls" else messages.plain(rule.protocol, values, rule.is_to_client)


def after_setter(setter: Rule, rule: Rule, variant: Variant, rng: Random) -> Dialogue:
    """The flowbit that `rule` needs is set by its own message, by the request for it, or by an earlier exchange."""
    if setter.is_to_client == rule.is_to_client and rng.random() < 0.5:
        joined = {
            name: setter.buffers.get(name, []) + rule.buffers.get(name, []) for name in setter.buffers | rule.buffers
        }
        return dialogue(replace(rule, buffers=joined), variant, rng)
    first, second = dialogue(setter, variant, rng), dialogue(rule, variant, rng)
    is_exchange = setter.protocol == rule.protocol == "http" and rule.is_to_client and not setter.is_to_client
    return first[:1] + second[1:] if is_exchange else first + second


def write(capture: Capture, rule: Rule, number: int, variant: Variant, talk: Dialogue, rng: Random) -> None:
    client_end, server_end = (rule.destination, rule.source) if rule.is_to_client else (rule.source, rule.destination)
    client = end(client_end, 2 * number, FIRST_CLIENT_PORT + list(VARIANTS.values()).index(variant), True)
    server = end(server_end, 2 * number + 1, USUAL_PORTS.get(rule.protocol, 8888), False)
    if rule.protocol in ("udp", "dns"):
        capture.udp(client, server, [(True, b"hello")] * rule.is_to_client + talk)
    else:
        capture.tcp(client, server, variant.segments(connection(variant.dialogue(talk, rng), rng), rng))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", type=Path, help="a file with one rule to a line, in Suricata's syntax")
    parser.add_argument("capture", type=Path, help="the pcap file to write")
    parser.add_argument("--seed", type=int, default=0, help="chooses the filler, and each rule's variant")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS, metavar="NAME", help="%(choices)s")
    parser.add_argument("--without", nargs="+", choices=VARIANTS, default=[], metavar="NAME", help="not these")
    args = parser.parse_args()
    variants = [VARIANTS[name] for name in args.variants if name not in args.without]
    rules = [rule for rule in map(parse, args.rules.read_text("latin-1").split("\n")) if rule and rule.buffers]
    setters = defaultdict(list)
    for rule in rules:
        for bit in rule.sets:
            setters[bit].append(rule)
    with args.capture.open("wb") as file:
        capture = Capture(file)
        for number, rule in enumerate(rules, 1):
            rng = Random(f"{args.seed} {number}")
            variant = rng.choice(variants)
            choices = [setter for bit in rule.needs for setter in setters[bit]]
            talk = after_setter(rng.choice(choices), rule, variant, rng) if choices else dialogue(rule, variant, rng)
            earlier = dialogue(rule, variant.earlier, rng) if variant.earlier else []
            write(capture, rule, number, variant, earlier + talk, rng)


if __name__ == "__main__":
    main()

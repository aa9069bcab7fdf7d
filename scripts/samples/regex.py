"""Random text that a regular expression matches, unless its look-arounds object."""

import importlib
import re
import signal
import string
import warnings
from random import Random
from typing import Any

# Python has no public name for its parser of patterns.
PARSER = importlib.import_module("re._parser" if hasattr(re, "_parser") else "sre_parse")
PLAIN = (string.ascii_lowercase + string.digits).encode()
SEARCH_SECONDS = 0.05
CATEGORIES = {"DIGIT": string.digits.encode(), "SPACE": b" \t", "WORD": PLAIN + string.ascii_uppercase.encode() + b"_"}


def compile_pcre(pattern: bytes, flags: str) -> re.Pattern[bytes] | None:
    """None if it has something that Python's patterns lack."""
    letters = "".join(flag for flag in "ismx" if flag in flags)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return re.compile((f"(?{letters})".encode() if letters else b"") + pattern)
    except (re.error, OverflowError):
        return None


def search(pattern: re.Pattern[bytes], data: bytes) -> int | None:
    """Where the first match ends. Python has no limit on backtracking, so a timer stands in for one."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, SEARCH_SECONDS)
        found = pattern.search(data)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except TimeoutError:
        return None
    return found.end() if found else None


def sample(pattern: re.Pattern[bytes], rng: Random) -> bytes:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return expand(PARSER.parse(pattern.pattern), rng, {})


def expand(nodes: Any, rng: Random, groups: dict[int, bytes]) -> bytes:
    text = b""
    for kind, value in nodes:
        if kind.name == "LITERAL":
            text += bytes([value])
        elif kind.name in ("ANY", "NOT_LITERAL", "IN"):
            allowed = members(value) if kind.name == "IN" else set(range(256)) - {value}
            text += bytes([rng.choice(sorted(allowed.intersection(PLAIN) or allowed or PLAIN))])
        elif kind.name == "BRANCH":
            text += expand(rng.choice(value[1]), rng, groups)
        elif kind.name in ("SUBPATTERN", "ATOMIC_GROUP"):
            group, inner = (value[0], value[3]) if kind.name == "SUBPATTERN" else (None, value)
            groups[group or 0] = expand(inner, rng, groups)
            text += groups[group or 0]
        elif kind.name.endswith("_REPEAT"):
            least, most, inner = value
            text += b"".join(expand(inner, rng, groups) for _ in range(rng.randint(least, min(most, least + 2))))
        elif kind.name == "GROUPREF":
            text += groups.get(value, b"")
    return text


def members(items: Any) -> set[int]:
    """The bytes of a character class."""
    found: set[int] = set()
    for kind, value in items:
        if kind.name == "LITERAL":
            found.add(value)
        elif kind.name == "RANGE":
            found.update(range(value[0], value[1] + 1))
        elif kind.name == "CATEGORY":
            named = set(CATEGORIES[value.name.rpartition("_")[2]])
            found |= set(range(256)) - named if "NOT" in value.name else named
    return set(range(256)) - found if items[0][0].name == "NEGATE" else found

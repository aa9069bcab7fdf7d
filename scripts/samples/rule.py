"""What a rule asks of each buffer. Options that ask for no bytes are left out."""

import re
from dataclasses import dataclass, field

OPTION = re.compile(r"\s*([\w.-]+)\s*(?::\s*((?:\\.|[^;\\])*))?;")
ALIASES = {
    "http.client.body": "http.request.body",
    "http.server.body": "file.data",
    "http.response.body": "file.data",
    "http.raw.uri": "http.uri",
    "http.uri.raw": "http.uri",
    "http.raw.header": "http.header",
    "http.header.raw": "http.header",
    "http.host.raw": "http.host",
    "pkt.data": "payload",
}
# The older keywords that follow their content.
MODIFIER = re.compile(r"http_(uri|method|header|client_body|server_body|user_agent|host|cookie|stat_.*|raw_.*)")
PCRE_BUFFERS = {"U": "uri", "I": "uri", "H": "header", "D": "header", "P": "request.body", "Q": "response.body"}
PCRE_BUFFERS |= {"M": "method", "C": "cookie", "V": "user.agent", "W": "host", "S": "stat.code"}


@dataclass
class Content:
    data: bytes
    # By keyword: offset, depth, distance, within, and the flags nocase and endswith.
    modifiers: dict[str, int] = field(default_factory=dict)
    is_negated: bool = False


@dataclass
class Pcre:
    pattern: bytes
    flags: str


@dataclass
class Number:
    """The bytes that a byte_test or a byte_jump reads."""

    data: bytes
    offset: int
    is_relative: bool
    jump: int | None = None


@dataclass
class Size:
    least: int
    is_relative: bool = False


Step = Content | Pcre | Number | Size


@dataclass
class Rule:
    protocol: str
    # Each is an address and a port, as written.
    source: tuple[str, str]
    destination: tuple[str, str]
    is_to_client: bool
    buffers: dict[str, list[Step]]
    # The flowbits that it sets, and those that it needs.
    sets: list[str]
    needs: list[str]


def parse(line: str) -> Rule | None:
    header, _, options = line.partition("(")
    words = re.sub(r",\s+", ",", header).split()
    if len(words) != 7 or words[0].startswith("#"):
        return None
    buffers = steps_by_buffer(options)
    is_to_client = re.search(r"flow: *[^;]*(to_client|from_server)", options) is not None
    is_to_client |= any(name.startswith(("http.stat", "tls.cert")) for name in buffers)
    named = {name.partition(".")[0] for name in buffers} - {"payload"}
    protocol = (
        words[1] if words[1] == "smtp" else "http" if "file" in named else named.pop() if len(named) == 1 else words[1]
    )
    sets, needs = (re.findall(rf"flowbits: *{verb}, *([^;| ]+)", options) for verb in ("set", "isset"))
    return Rule(protocol, (words[2], words[3]), (words[5], words[6]), is_to_client, buffers, sets, needs)


def buffer_named(keyword: str) -> str:
    name = keyword.replace("_", ".")
    return ALIASES.get(name, name)


def steps_by_buffer(options: str) -> dict[str, list[Step]]:
    placed: list[tuple[str, Step]] = []
    buffer, content = "payload", Content(b"")
    for keyword, value in OPTION.findall(options):
        numbers = [int(number) for number in re.findall(r"-?\d+", value)]
        is_negated = value.startswith("!")
        if keyword == "content":
            content = Content(unescape(value.lstrip("! ").strip()[1:-1]), is_negated=is_negated)
            placed.append((buffer, content))
        elif keyword in ("offset", "depth", "distance", "within", "nocase", "endswith"):
            content.modifiers[keyword] = numbers[0] if numbers else 0
        elif keyword == "startswith":
            content.modifiers["depth"] = len(content.data)
        elif MODIFIER.fullmatch(keyword):
            placed = [(buffer_named(keyword) if step is content else name, step) for name, step in placed]
        elif re.match(r"(http|dns|tls)[._]|(file|pkt)[._]data", keyword) and not value:
            buffer = buffer_named(keyword)
        elif keyword == "pcre" and not is_negated:
            pattern, _, flags = value.strip()[2:-1].rpartition("/")
            named = [buffer_named(f"http.{PCRE_BUFFERS[flag]}") for flag in flags if flag in PCRE_BUFFERS]
            placed.append((named[0] if named else buffer, Pcre(pattern.encode("latin-1"), flags)))
        elif keyword in ("byte_test", "byte_jump") and (number := parse_number(keyword, value)):
            placed.append((buffer, number))
        elif keyword in ("bsize", "dsize", "urilen", "isdataat") and numbers and value[0] not in "!<":
            is_exclusive = ">" in value or keyword == "isdataat"
            name = {"dsize": "payload", "urilen": "http.uri"}.get(keyword, buffer)
            placed.append((name, Size(numbers[0] + is_exclusive, "relative" in value)))
    return {name: [step for other, step in placed if other == name] for name, _ in placed}


def unescape(text: str) -> bytes:
    parts = text.split("|")
    plain = (re.sub(r"\\(.)", r"\1", part).encode("latin-1") for part in parts[::2])
    binary = [bytes.fromhex(part.replace(" ", "")) for part in parts[1::2]] + [b""]
    return b"".join(first + second for first, second in zip(plain, binary))


def parse_number(keyword: str, value: str) -> Number | None:
    """None if it uses a variable."""
    words = [word.strip() for word in value.split(",")]
    try:
        if keyword == "byte_jump":
            size, offset, number = int(words[0]), int(words[1]), 128 if int(words[1]) > 32 else 4
        else:
            size, offset, given = int(words[0]), int(words[3]), int(words[2], 16 if "x" in words[2] else 10)
            number = {">": given + 1, "<": given - 1, "!&": 0, "!=": given + 1, "!": given + 1}.get(words[1], given)
        data = (
            b"%0*d" % (size, number)
            if "string" in words
            else number.to_bytes(size, "little" if "little" in words else "big")
        )
    except (ValueError, OverflowError):
        return None
    return Number(data, offset, "relative" in words, number if keyword == "byte_jump" else None)

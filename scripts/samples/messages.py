"""The messages of a conversation that carry a rule's values, by their buffers' names."""

import base64
import re
import struct

Values = dict[str, bytes]
# Each message is the client's if its flag is true.
Dialogue = list[tuple[bool, bytes]]

REQUEST_HEADERS = {"host": b"Host", "user.agent": b"User-Agent", "accept": b"Accept", "referer": b"Referer"}
REQUEST_HEADERS |= {"accept.enc": b"Accept-Encoding", "accept.lang": b"Accept-Language", "cookie": b"Cookie"}
RESPONSE_HEADERS = {"server": b"Server", "location": b"Location", "cookie": b"Set-Cookie"}
SHARED_HEADERS = {"content.type": b"Content-Type", "connection": b"Connection"}
OPENINGS: dict[str, Dialogue] = {
    "smtp": [(False, b"220 mail ESMTP\r\n"), (True, b"EHLO client\r\n"), (False, b"250 mail\r\n")],
    "ftp": [(False, b"220 FTP server\r\n"), (True, b"USER user\r\n"), (False, b"331 Password\r\n")],
    "ssh": [(True, b"SSH-2.0-client\r\n"), (False, b"SSH-2.0-server\r\n")],
}
NAME_ATTRIBUTES = {b"CN": 3, b"C": 6, b"L": 7, b"ST": 8, b"O": 10, b"OU": 11}


def plain(protocol: str, values: Values, is_to_client: bool) -> Dialogue:
    return [*OPENINGS.get(protocol, []), (not is_to_client, values.get("payload", b""))]


def smtp(values: Values) -> Dialogue:
    """A mail that has the raw bytes in its text, and the file attached."""
    attached = b"Content-Disposition: attachment; filename=a.bin\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    attached += base64.encodebytes(values["file.data"]).replace(b"\n", b"\r\n")
    parts = [b"Content-Type: multipart/mixed; boundary=edge\r\n", b"\r\n" + values.get("payload", b""), attached]
    return delivery(b"\r\n--edge\r\n".join(parts) + b"--edge--\r\n")


def delivery(mail: bytes) -> Dialogue:
    commands = [
        (b"MAIL FROM:<a@example.com>\r\n", 250),
        (b"RCPT TO:<b@example.com>\r\n", 250),
        (b"DATA\r\n", 354),
        (mail + b".\r\n", 250),
    ]
    return OPENINGS["smtp"] + [it for text, code in commands for it in ((True, text), (False, b"%d Good\r\n" % code))]


def http(values: Values, is_to_client: bool) -> Dialogue:
    """Raw bytes go where they seem to belong: they are the whole message, some of its headers, or the end of its body."""
    raw = values.get("payload", b"")
    if re.match(rb"[A-Z]{3,8} |HTTP/1", raw) and len(values) == 1:
        own = raw if b"\r\n\r\n" in raw else raw + b"\r\n\r\n"
    else:
        is_header = re.match(rb"(\r\n)?[\w-]+: ", raw) and b"\r\n\r\n" not in raw
        place, added = ("http.header", b"\r\n" + raw[:1000]) if is_header else ("file.data", raw)
        own = (response if is_to_client else request)(values | {place: values.get(place, b"") + added})
    return [(True, request({}) if is_to_client else own), (False, own if is_to_client else response({}))]


def request(values: Values) -> bytes:
    body = values.get("http.request.body", b"") + values.get("file.data", b"")
    method = values.get("http.method", b"POST" if body else b"GET")
    path = re.sub(rb"[^!-~]|%", lambda byte: b"%%%02X" % byte[0][0], values.get("http.uri", b"").removeprefix(b"/"))
    line = values.get("http.request.line", b"%s /%s" % (method, path))
    if not re.match(rb"\S+ /|[A-Z]+ ", line):
        line = b"GET /" + line.removeprefix(b"/")
    if not re.search(rb" HTTP/1\.\d$", line):
        line = line.removesuffix(b" HTTP/1.") + b" HTTP/1.1"
    return message(line, {"http.host": b"example.com"} | values, REQUEST_HEADERS, body)


def response(values: Values) -> bytes:
    line = values.get("http.response.line", b"HTTP/1.1 %s OK" % values.get("http.stat.code", b"200"))
    return message(line, values, RESPONSE_HEADERS, values.get("file.data", b"fine"))


def message(line: bytes, values: Values, known: dict[str, bytes], body: bytes) -> bytes:
    fields = {name: values[f"http.{key}"] for key, name in (known | SHARED_HEADERS).items() if f"http.{key}" in values}
    lines = filter(None, values.get("http.header", b"").split(b"\r\n"))
    given = [text if b": " in text else b"X-Filler: " + text for text in lines]
    fields = {name: value for name, value in fields.items() if not any(text.startswith(name + b":") for text in given)}
    names = [name for name in values.get("http.header.names", b"").split(b"\r\n") if name]
    if (body or line.startswith(b"HTTP/")) and not any(text.startswith(b"Content-Length:") for text in given):
        fields[b"Content-Length"] = b"%d" % len(body)
    ordered = {name: fields.get(name, b"0") for name in names} | fields
    return b"\r\n".join([line, *given, *(name + b": " + value for name, value in ordered.items()), b"", body])


def host_name(value: bytes) -> bytes:
    return b"www" * value.startswith(b".") + value + b"com" * value.endswith(b".")


def dns(values: Values) -> Dialogue:
    labels = re.findall(rb"[^.]{1,63}", host_name(values["dns.query"]))
    name = b"".join(sized(1, label) for label in labels)
    return [(True, struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + name + b"\0\0\1\0\1")]


def tls(values: Values) -> Dialogue:
    def record(kind: int, body: bytes) -> bytes:
        return b"\x16\3\3" + sized(2, bytes([kind]) + sized(3, body))

    name = sized(2, b"\0" + sized(2, host_name(values.get("tls.sni", b"example.com"))))
    hello = b"\3\3" + bytes(range(32)) + b"\0"
    client = record(1, hello + b"\0\2\xc0\x2f\1\0" + sized(2, b"\0\0" + sized(2, name)))
    server = record(2, hello + b"\xc0\x2f\0") + record(11, sized(3, sized(3, certificate(values)))) + record(14, b"")
    return [(True, client), (False, server)]


def certificate(values: Values) -> bytes:
    """RFC 5280 section 4.1. Values that have no field of their own stand for its key."""

    def name(text: bytes) -> bytes:
        pairs = re.findall(rb"(CN|C|L|ST|OU|O)=(.*?)(?=, [A-Z]+=|$)", text) or [(b"CN", text)]
        attributes = (der(6, bytes([0x55, 4, NAME_ATTRIBUTES[key]])) + der(12, value) for key, value in pairs)
        return der(0x30, b"".join(der(0x31, der(0x30, attribute)) for attribute in attributes))

    algorithm = der(0x30, der(6, bytes.fromhex("2a864886f70d01010b")) + b"\5\0")
    issuer, subject = (name(values.get(f"tls.cert.{role}", b"CN=example.com")) for role in ("issuer", "subject"))
    validity = der(0x30, der(0x17, b"240101000000Z") + der(0x17, b"340101000000Z"))
    key = der(0x30, algorithm + der(3, b"\0" + values.get("tls.certs", b"") + values.get("payload", b"")))
    signed = der(0x30, b"\xa0\3\2\1\2\2\1\1" + algorithm + issuer + validity + subject + key)
    return der(0x30, signed + algorithm + der(3, bytes(9)))


def der(tag: int, body: bytes) -> bytes:
    width = (len(body).bit_length() + 7) // 8
    return bytes([tag]) + (sized(1, body) if len(body) < 128 else bytes([0x80 | width]) + sized(width, body))


def sized(width: int, body: bytes) -> bytes:
    return len(body).to_bytes(width, "big") + body

//! Bytes that the parsers take, and that another sensor may read otherwise.

use weir_rules::Buffer::*;

use crate::flow::{Flow, Outcome};
use crate::samples::secure::{client_hello, ldap_request, record, server_hello};
use crate::samples::services::{QUERY, answer};
use crate::samples::web::{PAGE, encoded, gzip};
use crate::samples::{der, join, prefixed};

const REQUEST: &str = "POST /a?b HTTP/1.1\r\nHost: a.example:80\r\nUser-Agent: b\r\n\
    Content-Type: multipart/form-data; boundary=cc\r\nContent-Length: 77\r\n\r\n\
    --cc\r\nContent-Disposition: form-data; name=\"d\"; filename=\"e f\"\r\n\r\ng\r\n--cc--\r\n";
const RESPONSE: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";

#[test]
fn well_formed_http_has_none() {
    let flow = Flow::tcp(80).client(REQUEST).server(RESPONSE);
    let flow = flow.client("GET http://[::1]/ HTTP/1.0\r\n\r\n").server(encoded("gzip", gzip(PAGE)));
    for piece in [1, 1000] {
        let outcome = flow.assert_same_in(piece);
        assert_eq!((outcome.ambiguities, outcome.stats.malformed), (0, 0));
        assert_eq!(outcome.texts(FileData), ["g", "hi", PAGE]);
    }
}

#[test]
fn each_departure_from_the_grammar_of_http_is_one() {
    for (usual, odd) in [
        ("b HTTP/1.1", "b HTTP/1.\t1"),
        ("/a?b", "http://:a/"),
        ("1.1\r\nHost", "1.1\n\r\r\nHost"),
        ("example:80", "example/./"),
        ("User-Agent:", "User-Agent\r\n :"),
        ("Agent: b", "Agent: \x0bb"),
        ("User-Agent: b", "Content-Length: 77"),
        ("multipart/form", "multipartform"),
        ("--cc\r\nC", "--cc-\nC"),
        ("\"d\"; ", "\"d\"\t "),
        ("200 OK", "-200 OK"),
        ("Transfer-Encoding: chunked", "Content-Encoding: gzip"),
        ("chunked", "chunked\r\nContent-Length: 2"),
        ("\r\nTransfer-Encoding: chunked", ""),
        ("\r\n2\r\n", "\r\n\r2\r\n"),
        ("hi\r\n", "hi!\r\n"),
    ] {
        let outcome = Flow::tcp(80).client(REQUEST.replace(usual, odd)).server(RESPONSE.replace(usual, odd)).run();
        assert!(outcome.ambiguities > 0, "{odd:?}");
    }
}

#[test]
fn odd_white_space_and_zeros_hide_no_header() {
    for header in ["\x0bUser-Agent: a", "User-Agent\0: a", "\0User-Agent:\x0b a\x0b"] {
        let outcome = Flow::tcp(80).client(format!("GET / HTTP/1.1\r\n{header}\r\n\r\n")).run();
        assert_eq!(outcome.texts(HttpUserAgent), ["a"], "{header:?}");
    }
}

#[test]
fn a_short_deflate_body_may_have_zlibs_checksum_without_its_header() {
    let body = b"\xb3I\xb2+\xb0\xd1O\xb2\x03\x00\n\xb9\x02X";
    assert_eq!(Flow::tcp(80).server(encoded("deflate", body)).assert_same_in(1).texts(FileData), ["<b>p</b>"]);
}

#[test]
fn a_mail_has_one_if_a_name_is_folded_or_its_encoding_has_junk() {
    let mail = |name: &str, encoding: &str, text: &str| {
        let head = format!("Content-Type: a/b;\r\n name=\"{name}\"\r\nContent-Transfer-Encoding: {encoding}\r\n");
        let flow = Flow::tcp(25).server("220 a\r\n").client("EHLO b\r\nDATA\r\n").server("250 a\r\n354 go\r\n");
        flow.client(format!("{head}\r\n{text}\r\n.\r\n")).run().ambiguities
    };
    assert_eq!([mail("a", "base64", "YWI="), mail("a", "quoted-printable", "=41=\r\nb")], [0, 0]);
    for (name, encoding, text) in [("a\r\n b", "8bit", ""), ("a", "base64", "YW@I="), ("a", "quoted-printable", "=\rb")]
    {
        assert!(mail(name, encoding, text) > 0, "{name:?} {text:?}");
    }
}

/// A frame of stream 1.
fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
    [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, 1], payload].concat()
}

fn http2(frames: &[Vec<u8>]) -> Outcome {
    Flow::tcp(80).client("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").client(frames.concat()).run()
}

#[test]
fn http2_has_one_for_a_capital_in_a_name_too_much_padding_or_a_broken_header_block() {
    let headers = frame(1, 4, b"\0\x01a\x01b");
    assert_eq!(http2(&[headers.clone(), frame(0, 9, b"\x01c\0")]).ambiguities, 0);
    for frames in [
        vec![frame(1, 4, b"\0\x01A\x01b")],
        vec![headers.clone(), frame(0, 9, b"\x09c\0")],
        vec![frame(1, 0, b"\0\x01a"), frame(0, 0, b"c"), frame(9, 4, b"\x01b")],
        vec![frame(1, 0, b"\0\x01a\x01b")],
    ] {
        assert!(http2(&frames).ambiguities > 0, "{frames:?}");
    }
}

#[test]
fn http2_has_a_path_without_a_method_and_takes_its_host_from_the_authority() {
    let outcome = http2(&[frame(1, 5, b"\0\x05:path\x09http://a/\0\x0a:authority\x01b")]);
    assert_eq!([HttpUri, HttpHost].map(|buffer| outcome.texts(buffer)), [["http://a/"], ["b"]]);
}

#[test]
fn http2_with_a_damaged_preface_is_told_by_the_servers_settings() {
    let flow = Flow::tcp(80).client("PRI ?").server(b"\0\0\0\x04\0\0\0\0\0").server(frame(1, 5, b"\0\x06server\x01a"));
    assert_eq!(flow.assert_same_in(1).texts(HttpServer), ["a"]);
}

/// Asserts that the flow has none around `usual`, and has one with each of the changes to it.
#[track_caller]
fn assert_each_is_one(flow: impl Fn(&[u8]) -> Flow, usual: &[u8], changes: &[(&[u8], &[u8])]) {
    assert_eq!(flow(usual).run().ambiguities, 0);
    for (old, new) in changes {
        let at = usual.windows(old.len()).position(|it| it == *old).unwrap();
        let outcome = flow(&join!(&usual[..at], new, &usual[at + old.len()..])).run();
        assert!(outcome.ambiguities > 0, "{}", new.escape_ascii());
    }
}

#[test]
fn a_tls_hello_has_one_for_a_wrong_length_or_version() {
    assert_each_is_one(
        |hello| Flow::tcp(443).client(record(22, hello)).server(record(22, server_hello())),
        &client_hello(),
        &[
            (b"\x0bexample", b"\x0aexample"),
            (b"\0\x06\x2a", b"\0\x04\x2a"),
            (b"\x02h2", b"\x03h2"),
            (b"\x03\x03", b"\x03\x04"),
        ],
    );
}

#[test]
fn tls_has_one_for_a_record_or_a_message_that_cannot_come_there() {
    assert_each_is_one(
        |flight| Flow::tcp(443).client(record(22, client_hello())).server(record(22, server_hello())).server(flight),
        &join!(record(22, [14, 0, 0, 0]), record(20, [1]), record(22, "secret")),
        &[
            (b"\x16\x03\x03", b"\x16\x03\x07"),
            (b"\x16\x03\x03", b"\x96\x03\x03"),
            (b"\x0e\0\0\0", b"\x10\0\0\0"),
            (b"\x0e\0\0\0", b"\x0e\0\0\x01"),
            (b"\0\x01\x01", b"\0\x02\x01\x01"),
        ],
    );
}

#[test]
fn a_certificate_has_one_for_any_field_that_is_not_of_its_type() {
    let (algorithm, bits) = (der(0x30, der(6, "alg")), der(3, "\0bits"));
    let name = der(0x30, der(0x31, der(0x30, join!(der(6, [0x55, 4, 3]), der(0x13, "example")))));
    let validity = der(0x30, join!(der(0x17, "240229120000Z"), der(0x18, "20500101000000Z")));
    let signed = der(0x30, join!(der(2, [7]), algorithm, name, validity, name, der(0x30, join!(algorithm, bits))));
    let flow = |certificate: &[u8]| {
        let chain = join!([11], prefixed(3, prefixed(3, prefixed(3, certificate))));
        Flow::tcp(443).client(record(22, client_hello())).server(record(22, join!(server_hello(), chain)))
    };
    assert_each_is_one(
        flow,
        &der(0x30, join!(signed, algorithm, bits)),
        &[
            (b"alg", b"al\xff"),
            (b"\0bits", b"\x09bits"),
            (b"\x13\x07", b"\x12\x07"),
            (b"0229", b"1329"),
            (b"0Z", b"0Y"),
        ],
    );
}

#[test]
fn dns_has_one_if_a_record_is_missing_or_lacks_the_form_of_its_type() {
    for port in [53, 5353] {
        assert_each_is_one(
            |answer| Flow::udp(port).client(QUERY).server(answer),
            &answer(),
            &[(b"\x2d\0\x01", b"\x2d\0\x1c"), (b"\x0c\0\x05", b"\x0c\0\x06"), (b"\0\x02\0\0\0\0", b"\0\x02\0\0\0\x01")],
        );
    }
}

#[test]
fn ldap_has_one_for_any_field_that_is_not_of_its_type() {
    let filter = der(0xa0, der(0xa3, join!(der(4, "cn"), der(4, "a"))));
    let limits = join!(der(0x0a, [2]), der(0x0a, [0]), der(2, [9]), der(2, [0]), der(1, [0]));
    assert_each_is_one(
        |search| Flow::tcp(389).client(ldap_request(0x63, search)),
        &join!(der(4, "dc=b"), limits, filter, der(0x30, "")),
        &[(b"dc=b", b"dc=\xff"), (b"\x01\x09", b"\x01\x89"), (b"\xa3", b"\xa7"), (b"\x30\0", b"")],
    );
}

#[test]
fn postgresql_has_one_if_its_opening_is_odd() {
    let opening = |body: &[u8]| Flow::tcp(5432).client(join!((4 + body.len() as u32).to_be_bytes(), body));
    let usual = b"\0\x03\0\0user\0a\0database\0b\0\0";
    assert_each_is_one(opening, usual, &[(b"b\0\0", b"b\0\x01"), (b"\0b", b"\x01b"), (b"\0b", b"\0\xff")]);
    assert_each_is_one(|answer| opening(usual).server(answer), b"R\0\0\0\x08\0\0\0\x03", &[(b"\x03", b"\x04")]);
}

#[test]
fn sip_has_one_if_a_line_is_not_text() {
    assert_each_is_one(
        |message| Flow::udp(5060).client(message),
        b"INVITE sip:b@example.com SIP/2.0\r\nTo: c\r\n\r\n\xff",
        &[(b": c", b": \xff"), (b": c", b": \0"), (b"c\r\n", b"c\n")],
    );
}

#[test]
fn a_parser_is_unsure_where_only_another_sensors_events_may_differ() {
    let ftp = |verb: &str| Flow::tcp(21).server("220 a\r\n").client(format!("{verb} a\r\n"));
    let pgsql = |code| Flow::tcp(5432).client([0, 0, 0, 8, 0x04, 0xd2, 0x16, code]).server("N");
    let dns =
        |lacking| Flow::tcp(53).client(prefixed(2, QUERY)).client(&prefixed(2, QUERY)[..2 + QUERY.len() - lacking]);
    for (name, flows) in [
        ("a verb in small letters", ["USER", "USEr"].map(ftp)),
        ("a request for GSS", [0x2f, 0x30].map(pgsql)),
        ("an end inside a message", [0, 1].map(dns)),
    ] {
        assert_eq!(flows.map(|flow| flow.run().unsure > 0), [false, true], "{name}");
    }
}

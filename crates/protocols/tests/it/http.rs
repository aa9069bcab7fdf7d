//! HTTP/1 and HTTP/2. The expected buffers are those that Suricata gives.

use serde_json::json;
use weir_rules::AppProto;
use weir_rules::Buffer::*;
use weir_rules::Direction::{ToClient, ToServer};

use crate::flow::Flow;
use crate::samples::join;
use crate::samples::web::{self, PAGE};

#[test]
fn a_request_has_its_buffers() {
    let outcome = web::pipeline().run();
    let first = |buffer| outcome.texts(buffer).remove(0);
    assert_eq!(first(HttpUri), "/b/c?x=A+");
    assert_eq!(first(HttpUriRaw), "/a/../b%2Fc?x=%41+");
    assert_eq!([first(HttpHost), first(HttpHostRaw)], ["example.com", "Example.com:8123"]);
    assert_eq!(first(HttpCookie), "a=1, b=2");
    assert_eq!(first(HttpHeader), "Host: Example.com:8123\r\nUser-Agent: one two\r\n");
    assert_eq!(first(HttpHeaderNames), "\r\nHost\r\nUser-Agent\r\nCookie\r\n\r\n");
    assert!(first(HttpHeaderRaw).ends_with("one\r\n two\r\nCookie: a=1\r\ncookie: b=2\r\n\r\n"));
    assert!(first(HttpStart).starts_with("GET /a/../b%2Fc?x=%41+ HTTP/1.1\r\nHost: "));
    let context = json!({
        "hostname": "example.com", "http_port": 8123, "url": "/a/../b%2Fc?x=%41+", "http_user_agent": "one two",
        "http_content_type": "text/html", "http_method": "GET", "protocol": "HTTP/1.1", "status": 200, "length": 76,
    });
    assert_eq!(outcome.transactions[0].context["http"], context);
}

#[test]
fn pipelined_requests_meet_their_responses() {
    let outcome = web::pipeline().run();
    let pairs: Vec<_> = outcome
        .transactions
        .iter()
        .map(|it| &it.context["http"])
        .map(|it| json!([it["http_method"], it["status"]]))
        .collect();
    assert_eq!(pairs, [json!(["GET", 200]), json!(["HEAD", 404]), json!(["POST", 302])]);
    assert_eq!(outcome.texts(HttpRequestBody), ["k=v"]);
    assert_eq!(outcome.values(FileData, &[ToClient]), [PAGE.as_bytes(), b"until the end"]);
    assert!(outcome.texts(HttpHeader).contains(&"Transfer-Encoding: chunked\r\nSum: 1\r\n".into()));
}

#[test]
fn targets_are_normalised() {
    for (target, normalised) in [
        ("/a//b///c", &b"/a/b/c"[..]),
        ("/a\\b\\..\\c", b"/a/c"),
        ("/a%2fb%5cc%2F..%2fd", b"/a/b/d"),
        ("/../../a/./b/../", b"/a"),
        ("/a/...//.b/..c/", b"/a/.../.b/..c/"),
        ("/%252e%zz%", b"/%2e%zz%"),
        ("/%u0041%uff0f%u1234?%u0041/../%2b+", b"/A/??A/../++"),
        ("/%C4%81dmin%u0101%E2%84%AA%F0%9F%98%80?%C4%81", b"/adminaK??\xc4\x81"),
        ("/%c0%afa%c3%a9%ff", b"//a\xe9?"),
        ("http://user@host:81/a?b#%41", b"/a?b#A"),
        ("../a", b"a"),
    ] {
        let outcome = Flow::tcp(80).client(format!("GET {target} HTTP/1.1\r\n\r\n")).run();
        assert_eq!(outcome.values(HttpUri, &[ToServer]), [normalised], "{target}");
    }
}

#[test]
fn bodies_are_decoded_whatever_they_claim() {
    assert_eq!(web::encodings().run().texts(FileData), [PAGE; 7]);
}

#[test]
fn a_form_gives_its_files() {
    let outcome = web::form().run();
    assert_eq!(outcome.texts(FileName), ["a;b.txt", "r.exe"]);
    assert_eq!(outcome.texts(FileData), ["one\r\n--Bogus", "MZ"]);
    assert!(outcome.texts(HttpRequestBody)[0].contains("value"));
}

#[test]
fn a_tunnel_is_recognised_afresh_unless_refused() {
    let outcome = web::tunnel().run();
    assert_eq!((outcome.proto, outcome.texts(TlsSni)), (Some(AppProto::Tls), vec!["example.com".into()]));
    let refused = Flow::tcp(3128)
        .client("CONNECT a:1 HTTP/1.1\r\n\r\nGET /early HTTP/1.1\r\n\r\n")
        .server(web::with_body("HTTP/1.1 407 No", "who?"));
    assert_eq!(refused.assert_same_in(1).texts(HttpUriRaw), ["a:1", "/early"]);
}

#[test]
fn the_host_of_a_connect_is_its_target_unless_that_is_a_path() {
    for (target, host) in [("a.net:443", "a.net"), ("/", "h.com"), ("/x/y", "h.com")] {
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: h.com\r\n\r\n");
        assert_eq!(Flow::tcp(3128).client(request).run().texts(HttpHost), [host]);
    }
}

#[test]
fn parsing_goes_on_after_gaps() {
    let outcome = web::gaps().run();
    assert_eq!(outcome.texts(HttpStatusCode), ["201", "202", "203"]);
    assert_eq!(outcome.texts(FileData)[0], "abchij");
}

#[test]
fn odd_requests_are_still_read() {
    let unknown_method = Flow::tcp(80).client("BREW /pot HTTP/1.1\r\n\r\n").server("HTTP/1.1 418 No\r\n\r\n").run();
    assert_eq!(unknown_method.texts(HttpMethod), ["BREW"]);
    assert_eq!(Flow::tcp(80).client("GET /old\r\nHost: a\r\n\r\n").run().texts(HttpHost), ["a"]);
    assert_eq!(Flow::tcp(80).client("POST / HTTP/1.1\r\n\r\nno=length").run().texts(HttpRequestBody), ["no=length"]);
    assert_eq!(Flow::tcp(80).client("GET / HTTP/1.1\r\nUser-Agent: cut").run().texts(HttpUserAgent), ["cut"]);
    let odd =
        Flow::tcp(80).client("GET / HTTP/1.1\r\nHost: a\r\nAuthorization: x\r\nTransfer-Encoding: y\r\n\r\n").run();
    assert_eq!(odd.texts(Event), ["http.request_auth_unrecognized", "http.invalid_transfer_encoding_value_in_request"]);
}

#[test]
fn http2_streams_have_the_buffers_of_http() {
    let outcome = web::http2().run();
    assert_eq!(outcome.texts(HttpRequestLine), ["GET / HTTP/2\r\n", "POST /p HTTP/2\r\n"]);
    assert_eq!(outcome.texts(HttpHost), ["www.example.com"; 2]);
    assert_eq!(outcome.texts(HttpStatusCode), ["200", "404"]);
    assert_eq!(outcome.texts(HttpRequestBody), ["k=v"]);
    assert_eq!(outcome.values(FileData, &[ToClient]), [PAGE.as_bytes(), b"hello"]);
    assert_eq!([Http2Priority, Http2Window, Http2ErrorCode].map(|it| outcome.numbers(it)), [[200], [77], [11]]);
}

#[test]
fn in_http2_the_body_of_any_request_is_a_file() {
    // The block of headers says GET, http and /.
    let request = join!(web::PREFACE, web::frame(1, 4, 1, [0x82, 0x86, 0x84]), web::frame(0, 1, 1, "body"));
    assert_eq!(Flow::tcp(80).client(request).run().texts(FileData), ["body"]);
}

#[test]
fn an_upgraded_request_is_the_first_stream() {
    let outcome = web::upgrade().run();
    assert_eq!(outcome.proto, Some(AppProto::Http2));
    assert_eq!(outcome.texts(HttpUri), ["/up", "/up", "/index.html"]);
    assert_eq!(outcome.transactions[1].bodies[0].data, PAGE.as_bytes());
}

#[test]
fn a_header_that_http2_repeats_keeps_its_lines() {
    let request = crate::samples::join!(web::PREFACE, web::frame(1, 5, 1, b"\x00\x01a\x011\x00\x01a\x012"));
    assert_eq!(Flow::tcp(80).client(request).run().texts(HttpHeader), ["a: 1\r\na: 2\r\n"]);
}

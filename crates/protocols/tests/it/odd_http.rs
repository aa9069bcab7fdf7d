//! HTTP/1 as real clients and servers bend it. The expected values are those of Suricata 8, where it copes.

use serde_json::{Value, json};
use weir_protocols::{Carrier, Config, Context, Session};
use weir_rules::Buffer::*;
use weir_rules::Direction::ToClient;

use crate::flow::Event::Gap;
use crate::flow::{Flow, Outcome};
use crate::samples::join;
use crate::samples::web::{self, with_body};

const GET: &str = "GET / HTTP/1.1\r\n\r\n";

/// The target, status and length of each record.
fn exchanges(outcome: &Outcome) -> Vec<Value> {
    let records = outcome.transactions.iter().map(|transaction| &transaction.context["http"]);
    records.map(|http| json!([http["url"], http["status"], http["length"]])).collect()
}

#[test]
fn a_refused_expectation_may_or_may_not_be_followed_by_its_body() {
    assert_eq!(exchanges(&web::refused_expectation().run()), [json!(["/big", 401, 0]), json!(["/next", 200, 2])]);
    for status in [302, 417, 503] {
        for (framing, body, decoded) in [
            ("Content-Length: 3", "", ""),
            ("Content-Length: 3", "abc", "abc"),
            ("Transfer-Encoding: chunked", "", ""),
            ("Transfer-Encoding: chunked", "a\r\n0123456789\r\n0\r\n\r\n", "0123456789"),
        ] {
            let outcome = Flow::tcp(80)
                .client(format!("PUT /big HTTP/1.1\r\nExpect: 100-Continue\r\n{framing}\r\n\r\n"))
                .server(with_body(&format!("HTTP/1.1 {status} No"), ""))
                .client(join!(body, GET))
                .assert_same_in(1);
            assert_eq!(outcome.texts(HttpUri), ["/big", "/"]);
            assert_eq!(outcome.texts(HttpRequestBody), [decoded]);
        }
    }
}

#[test]
fn any_request_may_follow_a_refused_expectation() {
    for next in ["\r\nGET", "SEARCH", "M-POST"] {
        let outcome = Flow::tcp(80)
            .client("PUT /big HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 900\r\n\r\n")
            .server(with_body("HTTP/1.1 417 No", ""))
            .client(join!(next, " /next HTTP/1.1\r\n\r\n"))
            .assert_same_in(1);
        assert_eq!(outcome.texts(HttpUri), ["/big", "/next"], "{next}");
    }
}

#[test]
fn status_100_is_not_searched_together_with_the_final_response() {
    let mut cx = Context::new(&Config::default());
    let mut session = Session::new(Carrier::Tcp, 40_000, 80, false);
    for (response, status) in [("HTTP/1.1 100 Continue\r\n\r\n", b"100"), ("HTTP/1.1 200 OK\r\n\r\n", b"200")] {
        session.handle_data(&mut cx, ToClient, response.as_bytes());
        assert_eq!(session.transactions()[0].values(HttpStatusCode, ToClient).collect::<Vec<_>>(), [status]);
    }
}

#[test]
fn a_response_without_a_body_may_announce_chunks() {
    for chunks in ["", "0\r\n\r\n"] {
        let outcome = Flow::tcp(80)
            .client(join!(GET, "GET /2 HTTP/1.1\r\n\r\n"))
            .server(join!("HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n", chunks))
            .server(with_body("HTTP/1.1 404 No", "no"))
            .assert_same_in(1);
        assert_eq!(exchanges(&outcome), [json!(["/", 304, chunks.len().min(3)]), json!(["/2", 404, 2])]);
    }
}

#[test]
fn an_accepted_body_is_a_body_whatever_it_looks_like() {
    let outcome = Flow::tcp(80)
        .client(format!("PUT /big HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n", GET.len()))
        .server("HTTP/1.1 100 Continue\r\n\r\n")
        .client(GET)
        .run();
    assert_eq!([HttpUri, HttpRequestBody].map(|it| outcome.texts(it)), [["/big"], [GET]]);
}

#[test]
fn every_interim_status_is_searched_and_answers_no_request() {
    for status in ["100", "102", "103", "199"] {
        let outcome = Flow::tcp(80)
            .client(join!(GET, "GET /2 HTTP/1.1\r\n\r\n"))
            .server(join!("HTTP/1.1 ", status, " Soon\r\nLink: a\r\n\r\n", with_body("HTTP/1.1 200 OK", "ok")))
            .server(with_body("HTTP/1.1 404 No", ""))
            .run();
        assert_eq!(outcome.texts(HttpStatusCode), [status, "200", "404"]);
        assert_eq!(exchanges(&outcome), [json!(["/", 200, 2]), json!(["/2", 404, 0])]);
        let unfinished = Flow::tcp(80).client(GET).server(join!("HTTP/1.1 ", status, " Soon\r\n\r\n")).run();
        assert_eq!(exchanges(&unfinished), [json!(["/", status.parse::<u64>().unwrap(), 0])]);
    }
}

#[test]
fn the_version_is_the_last_word_of_a_request_line() {
    for (rest, target, version) in [
        ("/my files/a HTTP/1.1", "/my files/a", "HTTP/1.1"),
        ("/a  b c  HTTP/1.0 ", "/a  b c", "HTTP/1.0 "),
        ("/a\tb\tHTTP/1.1", "/a\tb", "HTTP/1.1"),
        ("/a b", "/a", "b"),
    ] {
        let outcome = Flow::tcp(80).client(format!("GET {rest}\r\n\r\n")).run();
        assert_eq!([HttpUri, HttpProtocol].map(|it| outcome.texts(it)), [[target], [version]]);
    }
}

#[test]
fn the_length_is_what_the_response_carried() {
    for (method, response, length) in [
        ("GET", "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n", 18),
        ("HEAD", "200 OK\r\nContent-Length: 500\r\n\r\n", 0),
        ("GET", "304 Same\r\nContent-Length: 500\r\n\r\n", 0),
        ("GET", "200 OK\r\nContent-Length: 500\r\n\r\nabc", 3),
        ("GET", "200 OK\r\n\r\nabcd", 4),
    ] {
        let flow = Flow::tcp(80).client(join!(method, " / HTTP/1.1\r\n\r\n")).server(join!("HTTP/1.1 ", response));
        assert_eq!(flow.assert_same_in(1).transactions[0].context["http"]["length"], length, "{response}");
    }
    let streams = exchanges(&web::http2().run());
    assert!(streams.contains(&json!(["/", 200, web::gzip(web::PAGE).len()])), "{streams:?}");
}

#[test]
fn responses_meet_their_own_requests_in_a_pipeline_of_any_length() {
    for count in [300_usize, 2000] {
        let (mut requests, mut responses) = (String::new(), String::new());
        for number in 0..count {
            let (method, body) = if number % 7 == 3 { ("HEAD", "") } else { ("GET", "x") };
            requests += &format!("{method} /{number} HTTP/1.1\r\n\r\n");
            responses += &format!("HTTP/1.1 200 OK\r\nLocation: /{number}\r\nContent-Length: 1\r\n\r\n{body}");
        }
        let outcome = Flow::tcp(80).client(requests).server(responses).run();
        let records = outcome.transactions.iter().map(|transaction| &transaction.context["http"]);
        let pairs: Vec<_> = records.filter(|http| http["url"].is_string() && http["redirect"].is_string()).collect();
        assert!(pairs.iter().all(|http| http["url"] == http["redirect"]));
        assert_eq!((pairs.len(), outcome.texts(HttpLocation).len()), (count.min(512), count));
    }
}

#[test]
fn bytes_that_follow_a_declared_end_at_once_are_more_of_the_body() {
    for (length, declared) in [(0, [None; 2]), (2, [Some("pa"), Some("<h")])] {
        let outcome = Flow::tcp(80)
            .client(format!("POST /a HTTP/1.1\r\nContent-Length: {length}\r\n\r\npass=1\r\n{GET}"))
            .server(format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n<html>\n"))
            .server(with_body("HTTP/1.1 404 No", ""))
            .run();
        assert_eq!(exchanges(&outcome), [json!(["/a", 200, 7]), json!(["/", 404, 0])]);
        assert_eq!(outcome.texts(HttpRequestBody), Vec::from_iter(["pass=1\r\n"].into_iter().chain(declared[0])));
        let responses = ["<html>\n"].into_iter().chain(declared[1]).map(str::as_bytes);
        assert_eq!(outcome.values(FileData, &[ToClient]), Vec::from_iter(responses));
    }
}

#[test]
fn a_response_may_go_on_past_its_declared_end_for_several_segments() {
    let flow = Flow::tcp(80).client(GET).server("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nmar").server("ker");
    let outcome = flow.client(GET).server(with_body("HTTP/1.1 404 No", "")).run();
    assert_eq!(exchanges(&outcome), [json!(["/", 200, 6]), json!(["/", 404, 0])]);
    assert_eq!(outcome.texts(FileData), ["marker", "ma"]);
}

#[test]
fn a_gap_in_the_head_of_a_response_hides_no_body() {
    let flow = Flow::tcp(80).client(GET).server("HTTP/1.1 200 OK\r\n").then(Gap(ToClient, 30)).server("\r\nmarker\n");
    let outcome = flow.client(GET).server(with_body("HTTP/1.1 404 No", "")).run();
    assert_eq!(outcome.texts(FileData).concat().trim(), "marker");
    assert_eq!(outcome.texts(HttpStatusCode), ["200", "404"]);
}

#[test]
fn a_body_where_none_may_be_is_named_and_decoded_by_its_headers() {
    let headers = "Server: a\r\nContent-Disposition: inline; filename=a.exe\r\nContent-Encoding: gzip";
    for (method, status) in [("GET", 100), ("GET", 101), ("GET", 103), ("GET", 204), ("GET", 304), ("HEAD", 200)] {
        let outcome = Flow::tcp(80)
            .client(format!("{method} / HTTP/1.1\r\n\r\n"))
            .server(with_body(&format!("HTTP/1.1 {status} A\r\n{headers}"), web::gzip(b"MZ")))
            .client(GET)
            .server(with_body("HTTP/1.1 200 OK\r\nServer: b", ""))
            .run();
        assert_eq!(outcome.texts(FileName), ["a.exe"], "{status}");
        assert_eq!(outcome.texts(FileData), ["MZ"], "{status}");
        assert_eq!(outcome.texts(HttpServer), ["a", "b"], "{status}");
    }
}

#[test]
fn an_upload_that_declares_no_bytes_may_send_some_until_it_is_answered() {
    let upload = || Flow::tcp(80).client("POST /a HTTP/1.1\r\nContent-Length: 0\r\n\r\n");
    let answer = with_body("HTTP/1.1 200 OK", "");
    let early = upload().client("id=1").server(&answer).run();
    assert_eq!((early.transactions.len(), early.texts(HttpRequestBody)), (1, vec!["id=1".into()]));
    assert_eq!(upload().server(&answer).client("id=1").run().texts(HttpRequestLine), ["POST /a HTTP/1.1", "id=1"]);
    assert!(upload().client("\r\n").client(GET).assert_same_in(1).texts(HttpRequestBody).is_empty());
}

#[test]
fn a_cr_by_itself_ends_a_header_of_a_response_only() {
    let outcome = Flow::tcp(80)
        .client("GET / HTTP/1.1\r\nA: b\rUser-Agent: c\r\n\r\n")
        .server("HTTP/1.1 204 Empty\r\nA: b\rServer: c\r\n\r\n")
        .assert_same_in(1);
    assert_eq!(outcome.texts(HttpHeader), ["A: b\rUser-Agent: c\r\n", "A: b\r\nServer: c\r\n"]);
}

#[test]
fn the_host_in_a_target_is_decoded_and_loses_its_last_dot() {
    let outcome = Flow::tcp(80).client("GET http://%45vil%2eexample.:80/ HTTP/1.1\r\nHost: a\r\n\r\n").run();
    assert_eq!(outcome.texts(HttpHost), ["evil.example"]);
}

#[test]
fn a_request_without_a_version_keeps_its_headers_and_the_next_request() {
    for first in ["", "no header\r\n"] {
        let outcome = Flow::tcp(80).client(format!("GET /a\r\n{first}User-Agent: one\r\n\r\n")).run();
        assert_eq!(outcome.texts(HttpUserAgent), ["one"], "{first}");
    }
    let outcome = Flow::tcp(80).client("GET /a\r\nGET /b HTTP/1.1\r\nUser-Agent: two\r\n\r\n").run();
    assert_eq!([HttpUri, HttpUserAgent].map(|buffer| outcome.texts(buffer)), [vec!["/a", "/b"], vec!["two"]]);
}

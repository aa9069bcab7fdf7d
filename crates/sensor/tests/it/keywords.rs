//! What each payload option means.

use super::*;

/// Options, a payload that they match, and one that they do not.
const CASES: &[(&str, &[u8], &[u8])] = &[
    (r#"content:"abc"; nocase;"#, b"xABc", b"ab c"),
    (r#"content:"bc"; offset:1; depth:2;"#, b"abc", b"aabc"),
    (r#"content:"a"; content:"b"; distance:1; within:1;"#, b"a..a.b", b"a..b ab"),
    (r#"content:"c"; content:"a"; distance:-3; within:1;"#, b"abc", b"a.bc"),
    (r#"content:"cd"; content:"gh"; distance:-8; within:3;"#, b"abcdefgh", b"....abcdefgh"),
    (r#"content:"cd"; content:!"gh"; distance:-8; within:3;"#, b"....abcdefgh", b"abcdefgh"),
    (r#"content:"a"; content:!"b"; within:1;"#, b"abac", b"abab"),
    (r#"content:"ab"; startswith; content:"yz"; endswith;"#, b"abyzyz", b"abyz."),
    (r#"content:"a"; content:!"yz"; endswith;"#, b"ayz.", b"ayz"),
    (r#"content:"a"; content:!"yz"; endswith;"#, b"ayz.yz", b"ay.yz"),
    (r#"content:"id="; pcre:"/^\d+;/R";"#, b"id=x id=42;", b"id=x 42;"),
    (r#"pcre:"/a\d/"; content:"!"; within:1;"#, b"a1 a2!", b"a1 a2 !"),
    (r#"content:"a"; pcre:!"/\d/";"#, b"abc", b"ab1"),
    (r#"content:"a"; isdataat:2,relative;"#, b"a12", b"a1"),
    (r#"content:"a"; isdataat:!1,relative;"#, b"a.a", b"a.a."),
    (r#"content:"a"; content:!"yz"; isdataat:!1,relative;"#, b"ayz.", b"a.yz"),
    (r#"content:"a"; pcre:"/^\d{,2}[{,1}]\{,1}/R";"#, b"a12,{,1}", b"a120{,1}"),
    (r#"content:"n"; byte_test:2,>,256,0,relative;"#, b"n\x01\x01", b"n\x01\x00"),
    (r#"content:"n"; byte_test:2,=,1,0,relative,little;"#, b"n\x01\x00", b"n\x00\x01"),
    (r#"content:"n"; byte_test:3,=,255,0,relative,string,hex;"#, b"nff.", b"nfe."),
    (r#"byte_test:1,=,3,0,bitmask 0x30;"#, b"\xf1", b"\xe1"),
    (r#"byte_jump:1,0; content:"z"; within:1;"#, b"\x02..z", b"\x01..z"),
    (r#"byte_jump:1,0,multiplier 2,post_offset -1; content:"z"; within:1;"#, b"\x02...z", b"\x02....z"),
    (r#"byte_jump:1,0,align; content:"z"; within:1;"#, b"\x01....z", b"\x01.z..."),
    (r#"byte_extract:1,0,n; content:"z"; distance:n; within:1;"#, b"\x02..z", b"\x03..z"),
    (r#"byte_math:bytes 1,offset 0,oper +,rvalue 1,result n; byte_test:1,=,n,1;"#, b"\x02\x03", b"\x02\x02"),
    (r#"content:"="; base64_decode:relative; base64_data; content:"weir";"#, b"k=YSB3ZWly", b"k=weir"),
    (r#"base64_decode:bytes 99; base64_data; content:"weir";"#, b"dw==ZWk=cg==", b"dw==ZWk%cg=="),
    (r#"dsize:2<>5; content:"a";"#, b"abc", b"ab"),
];

#[test]
fn each_option_tells_its_two_payloads_apart() {
    for (options, good, bad) in CASES {
        let rule = format!("alert udp any any -> any any ({options} sid:1;)");
        assert_eq!(sids(&rule, &[datagram(good)]), [1], "{options} on {}", good.escape_ascii());
        assert_eq!(sids(&rule, &[datagram(bad)]), [0; 0], "{options} on {}", bad.escape_ascii());
    }
}

#[test]
fn transforms_rewrite_the_buffer_before_it_is_searched() {
    let request = b"GET /a%20b+C HTTP/1.1\r\nHost: example.com\r\nUser-Agent: x  \ty\r\n\r\n";
    for options in [
        r#"http.host; dotprefix; content:".example.com"; bsize:12;"#,
        r#"http.uri.raw; url_decode; to_uppercase; content:"/A B C";"#,
        r#"http.user_agent; strip_whitespace; content:"xy";"#,
        r#"http.user_agent; compress_whitespace; content:"x y";"#,
        r#"http.header; header_lowercase; content:"user-agent: x";"#,
        r#"http.method; xor:"20"; content:"get";"#,
        r#"http.method; to_md5; content:"|75 28 03 5a 93 ee 69 ce db 1d bd db 2f 0b fc c8|";"#,
        r#"http.request_line; pcrexform:"^GET (\S+)"; content:"/a%20b+C"; bsize:8;"#,
    ] {
        let rule = format!("alert http any any -> any any ({options} sid:1;)");
        assert_eq!(sids(&rule, &conversation().request(request).take()), [1], "{options}");
        assert_eq!(sids(&rule, &conversation().request(b"PUT / HTTP/1.1\r\nA: b\r\n\r\n").take()), [0; 0], "{options}");
    }
}

#[test]
fn a_decoding_gives_what_it_does_in_suricata() {
    for (transform, body, expected) in [
        ("from_base64", "dw==ZWk=cg==", "weir"),
        ("from_base64", "%d2Vpcg==", "%d2Vpcg=="),
        ("from_base64:mode rfc2045", "dw== ZW\r\nk=cg==", "weir"),
        ("from_base64:mode strict", "d2Vp cg==", "d2Vp cg=="),
        ("from_base64:offset 2, bytes 4", "k=d2Vpcg==", "wei"),
        ("domain", "www.example.co.uk", "example.co.uk"),
        ("tld", "www.example.co.uk", "co.uk"),
    ] {
        let options = format!(r#"http.request_body; {transform}; content:"{expected}"; bsize:{};"#, expected.len());
        let request = format!("POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let frames = conversation().request(request.as_bytes()).take();
        assert_eq!(sids(&format!("alert http any any -> any any ({options} sid:1;)"), &frames), [1], "{options}");
    }
}

#[test]
fn a_rule_sees_only_its_addresses_ports_and_direction() {
    let rules = r#"
        alert udp $HOME_NET any -> $EXTERNAL_NET 8000 (content:"a"; sid:1;)
        alert udp $EXTERNAL_NET any -> any any (content:"a"; sid:2;)
        alert udp any 8000 <> any any (content:"a"; sid:3;)
        alert udp any any -> any ![7000:9000] (content:"a"; sid:4;)
        alert udp any any -> any any (flow:to_client; content:"a"; sid:5;)
        alert ip [10.128.0.0/24,172.16.0.1] any -> any any (sid:6;)
        alert ip any any -> 198.18.0.2 any (sid:7;)
        alert tcp any any -> any any (content:"a"; sid:8;)"#;
    // A rule about addresses alone fires once for each direction of a flow.
    assert_eq!(sids(rules, &[datagram(b"a"), datagram(b"b")]), [1, 3, 6]);
}

#[test]
fn a_negated_protocol_holds_for_any_other_and_for_bytes_of_none() {
    let rule = "alert tcp any any -> any any (app-layer-protocol:!tls; sid:1;)";
    let answered = |request: &[u8], response: &[u8]| conversation().request(request).response(response).close().take();
    assert_eq!(sids(rule, &answered(&[0xee; 99], &[0xee; 99])), [1]);
    assert_eq!(sids(rule, &answered(b"GET / HTTP/1.1\r\n\r\n", b"")), [1]);
    assert_eq!(sids(rule, &conversation().response(b"+OK ready\r\n").request(b"USER a\r\n").take()), [1]);
    assert_eq!(sids(rule, &answered(b"", b"")), [0; 0]);
    assert_eq!(sids(rule, &encrypted().take()), [0; 0]);
    let ciphertext = tls_record(23, [0xee; 99]);
    assert_eq!(sids(rule, &answered(&ciphertext, &ciphertext)[3..]), [0; 0], "picked up in mid-stream");
}

#[test]
fn a_rule_may_mix_raw_bytes_with_application_buffers() {
    let rule = r#"alert http any any -> any any (content:"X-Rare-Header"; http.method; content:"GET"; sid:1;)"#;
    let request = |method: &str| format!("{method} / HTTP/1.1\r\nX-Rare-Header: 1\r\n\r\n").into_bytes();
    for mss in [1, 1460] {
        assert_eq!(sids(rule, &conversation().mss(mss).request(&request("GET")).take()), [1]);
        assert_eq!(sids(rule, &conversation().mss(mss).request(&request("PUT")).take()), [0; 0]);
    }
    let rule = r#"alert http any any -> any any (content:"X-Rare-Header"; http.host; content:"a"; sid:1;)"#;
    let padded = format!("GET / HTTP/1.1\r\nX-Rare-Header: {}\r\nHost: a\r\n\r\n", "x".repeat(20_000));
    assert_eq!(sids(rule, &conversation().request(padded.as_bytes()).take()), [1]);
}

#[test]
fn the_end_of_a_content_moves_with_it_to_a_buffer() {
    let rule = r#"alert http any any -> any any (content:"bot"; isdataat:!1,relative; http_user_agent; sid:1;)"#;
    for (agent, expected) in [("a bot", &[1][..]), ("a bottle", &[])] {
        let request = format!("GET / HTTP/1.1\r\nUser-Agent: {agent}\r\n\r\n");
        assert_eq!(sids(rule, &conversation().request(request.as_bytes()).take()), expected, "{agent}");
    }
}

#[test]
fn a_regex_is_tried_in_thousands_of_places_of_a_long_body_even_if_some_reach_its_limit() {
    let rule = r#"alert http any any -> any any (file.data; content:"var"; pcre:"/^ (a+)+=1/R"; sid:1;)"#;
    let backtracking = format!("var {}.=1\n", "a".repeat(40));
    for (decoys, limits) in [("var b;\n".repeat(3000), 0), (backtracking.repeat(100), 1)] {
        for (last, expected) in [("var a=1", (vec![1], 0)), ("var a=2", (vec![], limits))] {
            let body = [&decoys, last, &".".repeat(70_000)].concat();
            let response = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            let frames = conversation().request(b"GET / HTTP/1.1\r\n\r\n").response(response.as_bytes()).take();
            let mut bench = Bench::new(rule);
            let sids = bench.feed(&frames).finish().sids();
            assert_eq!((sids, bench.stats().pcre_limit_reached + bench.stats().step_limit_reached), expected);
        }
    }
}

#[test]
fn an_earlier_message_does_not_undo_a_raw_negation() {
    let rule = r#"alert http any any -> any any (content:"/evil-marker"; content:!"Referer"; sid:1;)"#;
    for (headers, expected) in [("", &[1][..]), ("Referer: b\r\n", &[])] {
        let mut talk = conversation();
        talk.request(b"GET / HTTP/1.1\r\nReferer: a\r\n\r\n").response(b"HTTP/1.1 204 Empty\r\n\r\n");
        talk.request(format!("GET /evil-marker HTTP/1.1\r\n{headers}\r\n").as_bytes());
        assert_eq!(sids(rule, &talk.take()), expected, "{headers}");
    }
}

#[test]
fn snort_runs_negations_on_an_empty_payload() {
    let rule = r#"alert icmp any any -> any any (itype:8; content:!"ab",depth 2; sid:1;)"#;
    let ping = |data: &[u8]| Path::new(CLIENT, SERVER).icmp(8, 0, [0; 4], data);
    assert_eq!(sids(rule, &[ping(b""), ping(b"ab"), ping(b"ba")]), [1, 1]);
}

#[test]
fn a_regex_that_does_not_compile_costs_only_its_rule() {
    let rules = "alert ip any any -> any any (pcre:\"/(/\"; sid:1;)\nalert ip any any -> any any (sid:2;)";
    let detector = Detector::new(Arc::new(RuleSet::from_text(rules))).unwrap();
    assert_eq!(detector.len(), 1);
    assert!(detector.refusals()[0].to_string().contains("missing closing parenthesis"));
}

#[test]
fn a_negation_on_http_headers_is_tried_on_each_message_that_has_some() {
    let count = |buffer: &str, request: &str, response: &str| {
        let rule = format!(r#"alert http any any -> any any ({buffer}; content:!"Referer"; sid:1;)"#);
        let (request, response) =
            (format!("GET / HTTP/1.0\r\n{request}\r\n"), format!("HTTP/1.0 200 OK\r\n{response}\r\n"));
        sids(&rule, &conversation().request(request.as_bytes()).response(response.as_bytes()).close().take()).len()
    };
    for buffer in ["http.header", "http.header_names"] {
        assert_eq!(count(buffer, "", ""), 0);
        assert_eq!(count(buffer, "Referer: r\r\n", "Server: s\r\n"), 1);
        assert_eq!(count(buffer, "Host: h\r\n", "Server: s\r\n"), 2);
    }
    assert_eq!(count("http.header", "Cookie: c\r\n", ""), 0, "a cookie is no part of that buffer");
}

#[test]
fn a_window_that_slides_is_no_buffer_start_for_a_distance_to_reach_before() {
    let rule =
        r#"alert tcp any any -> any any (content:"cd"; fast_pattern; content:"z"; distance:-3000; within:1; sid:1;)"#;
    let mut talk = conversation();
    talk.mss(100).request(&[&[b'.'; 9000][..], b"cdz", &[b'.'; 9000]].concat());
    assert_eq!(sids(rule, &talk.take()), [0; 0]);
}

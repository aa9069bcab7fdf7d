use crate::{assert_layout, rule};
use std::time::Duration;
use weir_rules::Buffer::*;
use weir_rules::Operand::{Literal, Variable};
use weir_rules::*;

#[track_caller]
fn last_step(options: &str) -> Step {
    rule(options).searches.pop().unwrap().steps.pop().unwrap()
}

#[test]
fn content_has_its_bytes_and_modifiers() {
    let expected = Content {
        bytes: b"a;\"\\\x00\xffb".into(),
        nocase: true,
        negated: true,
        relative: true,
        start: Some(Literal(-2)),
        span: Some(Literal(9)),
        ..Content::default()
    };
    let options = r#"content: !"a\;\"\\|00 fF|b"; nocase; distance:-2; within: 9;"#;
    assert_eq!(last_step(options), Step::Content(expected));
}

#[test]
fn old_and_new_spellings_give_the_same_searches() {
    for (old, new) in [
        (r#"content:"/a"; http_uri; depth:2;"#, r#"http.uri; content:"/a"; startswith;"#),
        (r#"uricontent:"/a"; pcre:"/b/UR";"#, r#"http.uri; content:"/a"; pcre:"/b/R";"#),
        (r#"content:"a"; http_server_body; pcre:"/b/Q";"#, r#"http.response_body; content:"a"; pcre:"/b/";"#),
        (r#"content:"a"; http_uri; urilen:<9;"#, r#"http.uri; bsize:<9; content:"a";"#),
        (r#"dns_query; content:"a";"#, r#"dns.query; content:"a";"#),
    ] {
        let [from_old, from_new] =
            [old, new].map(|options| Rule { origin: Origin::default(), apps: Vec::new(), ..rule(options) });
        assert_eq!(from_old, from_new, "{old}");
    }
}

#[test]
fn matches_go_to_the_right_search() {
    let mixed =
        r#"content:"a"; http_uri; content:"b"; content:"c"; http_uri; distance:0; isdataat:1,relative; isdataat:5;"#;
    assert_layout(mixed, &[(HttpUri, "a c DataAt"), (Payload, "b DataAt")]);
    let again = r#"http.uri; content:"a"; http.host; content:"b"; http.uri; content:"c"; pkt_data; content:"d";"#;
    assert_layout(again, &[(HttpUri, "a c"), (HttpHost, "b"), (Payload, "d")]);
    assert_layout(r#"dns.query; content:"a"; dns.query; content:"b";"#, &[(DnsQuery, "a"), (DnsQuery, "b")]);
    assert_layout(r#"http.uri; content:"a"; url_decode; content:"b";"#, &[(HttpUri, "a"), (HttpUri, "b")]);
}

#[test]
fn base64_data_nests_in_its_decode() {
    let step =
        last_step(r#"content:"a"; http_uri; base64_decode:bytes 8, offset 1, relative; base64_data; content:"b";"#);
    let steps = vec![Step::Content(Content { bytes: b"b".into(), ..Content::default() })];
    assert_eq!(step, Step::Base64 { length: 8, offset: 1, relative: true, steps });
}

#[test]
fn buffers_imply_protocol_and_direction() {
    let rule = rule(r#"file.data; content:"a"; http.stat_code; content:"200";"#);
    assert_eq!((rule.apps, rule.flow.direction), (vec![AppProto::Http, AppProto::Http2], Some(Direction::ToClient)));
}

#[test]
fn pcre_flags_fold_into_the_pattern() {
    let regex = Regex { pattern: br"(*UTF)(?iU)a\/b\;".into(), anchored: true, dollar_end_only: false };
    assert_eq!(last_step(r#"pcre:!"/(*UTF)a\/b\;/iGAR";"#), Step::Pcre { regex, relative: true, negated: true });
}

#[test]
fn byte_options_read_their_fields_and_variables() {
    let field =
        Field { length: Literal(2), offset: Literal(-1), relative: true, encoding: Encoding::Little, mask: Some(0xf0) };
    let step = last_step("byte_extract:1,0,a; byte_extract:1,1,b; byte_test:2,!&,b,-1,relative,little,bitmask 0xf0;");
    assert_eq!(step, Step::ByteTest { field, comparison: Comparison::And, negated: true, value: Variable(1) });

    let field =
        Field { length: Literal(4), offset: Literal(0), relative: false, encoding: Encoding::Text(16), mask: None };
    let jump = Step::ByteJump { field, multiplier: 2, align: true, from: JumpFrom::End, post_offset: Literal(-3) };
    assert_eq!(last_step("byte_jump:4,0,string,hex,multiplier 2,align,from_end,post_offset -3;"), jump);
    let math = Step::ByteMath { field, operator: Operator::ShiftLeft, value: Literal(3), into: 0 };
    assert_eq!(last_step("byte_math:bytes 4, offset 0, oper <<, rvalue 3, result x, string hex;"), math);
}

#[test]
fn comparisons_admit_the_right_numbers() {
    for (text, admitted) in
        [("2", "2"), ("!2", "0134"), ("<2", "01"), ("<= 2", "012"), (">2", "34"), ("1<>4", "23"), ("1<=>3", "123")]
    {
        let [HeaderTest::PayloadSize(test)] = rule(&format!("dsize:{text};")).header_tests[..] else { panic!() };
        assert_eq!((0..5).filter(|&n| test.holds(n)).map(|n| n.to_string()).collect::<String>(), admitted, "{text}");
    }
}

#[test]
fn protocol_numbers_become_number_steps() {
    let number = |min, max| Step::Number(vec![NumberTest::between(min, max)]);
    assert_eq!(last_step("tls.version:1.2;"), number(0x303, 0x303));
    assert_eq!(last_step("dcerpc.opnum:4-6;"), number(4, 6));
    assert_eq!(last_step("http2.frametype:GOAWAY;"), number(7, 7));
    assert_eq!(last_step("http2.settings:SETTINGS_ENABLE_PUSH<2;"), number(2 << 32, 2 << 32 | 1));
    assert_eq!(last_step("tls_cert_notafter:>=1971;"), number(365 * 86400, u64::MAX));
    assert_eq!(last_step("tls_cert_notafter:1970-02<>1970-02-02;"), number(31 * 86400, 32 * 86400));
}

#[test]
fn state_options_become_conditions_and_effects() {
    let rule = rule(
        "flowbits:isset,a|b; flowbits:set,c&d; flowbits:noalert; xbits:toggle,x,track ip_pair,expire 9; \
         flowint:n,+,1; tag:host,5,seconds,src; threshold:type both, count 3, seconds 60, track by_dst;",
    );
    assert_eq!(rule.conditions, [Condition::Flowbits { names: vec!["a".into(), "b".into()], set: true }]);
    let seconds = Duration::from_secs;
    let effects = [
        Effect::Flowbit { name: "c".into(), change: BitChange::Set },
        Effect::Flowbit { name: "d".into(), change: BitChange::Set },
        Effect::HostBit { name: "x".into(), owner: BitOwner::Pair, change: BitChange::Toggle, expire: seconds(9) },
        Effect::Flowint { name: "n".into(), change: FlowintChange::Add, value: FlowintValue::Literal(1) },
        Effect::Tag { host: Some(Side::Source), limit: TagLimit::Time(seconds(5)) },
    ];
    assert_eq!(rule.effects, effects);
    let track = Track::Host(Side::Destination);
    assert_eq!(rule.thresholds, [Threshold { kind: ThresholdKind::Both, track, count: 3, period: seconds(60) }]);
    assert!(rule.no_alert && rule.counts_across_flows());
}

#[test]
fn description_is_kept() {
    let info =
        rule(r#"msg:"a\;b\"c\d"; priority:4; classtype:trojan-activity; metadata:k v w, j  1; metadata:k x;"#).info;
    assert_eq!((info.msg.as_str(), info.priority, &*info.category), ("a;b\"c\\d", 4, "Malware traffic"));
    assert_eq!(Vec::from_iter(info.metadata.iter()), [("k", "v w"), ("j", "1"), ("k", "x")]);
    assert_eq!(rule("classtype:trojan-activity;").info.priority, 1);
}

#[test]
fn a_ticket_s_cipher_is_weak_or_listed() {
    let passing = |value: &str| {
        let Step::Number(tests) = last_step(&format!("krb5.ticket_encryption:{value};")) else { panic!() };
        [3, 18, 23, 26].into_iter().filter(|&kind| tests.iter().any(|test| test.holds(kind))).collect::<Vec<_>>()
    };
    assert_eq!(["weak", "!weak", "rc4-hmac, 18"].map(passing), [[3, 23], [18, 26], [18, 23]]);
}

#[test]
fn a_pcre_flag_keeps_its_rule_to_http_1_unless_it_repeats_the_selected_buffer() {
    assert_eq!(rule(r#"pcre:"/a/U";"#).apps, [AppProto::Http]);
    assert_eq!(rule(r#"http.uri; pcre:"/a/U";"#).apps, [AppProto::Http, AppProto::Http2]);
}

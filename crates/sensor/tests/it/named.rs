//! Rules about the protocols and buffers that go by name.

use super::*;

const BIND: &[u8] = b"\x30\x14\x02\x01\x01\x60\x0f\x02\x01\x03\x04\x08cn=admin\x80\x00";
const DELETE: &[u8] = b"\x30\x0d\x02\x01\x02\x4a\x06cn=old\xa0\x00";

/// The sids that fire on a connection, of rules that are numbered from 1.
fn fired(rules: &[(&str, &str)], requests: &[&[u8]]) -> Vec<u32> {
    let rule = |(sid, (protocol, options))| format!("alert {protocol} any any -> any any ({options} sid:{sid};)\n");
    let mut conversation = conversation();
    for request in requests {
        conversation.request(request);
    }
    let mut sids = sids(&(1..).zip(rules.iter().copied()).map(rule).collect::<String>(), &conversation.take());
    sids.sort_unstable();
    sids.dedup();
    sids
}

#[test]
fn a_named_buffer_is_searched_apart_from_all_others() {
    let rules = [
        ("smtp", r#"smtp.mail_from; content:"<Ann@a>"; bsize:7;"#),
        ("tcp", r#"smtp.rcpt_to; content:"<carl@"; startswith;"#),
        ("smtp", r#"smtp.mail_from; to_lowercase; content:"ann"; smtp.rcpt_to; content:"bob";"#),
        // The search that assigns a variable is moved to the front.
        ("smtp", r#"smtp.rcpt_to; content:"bob"; smtp.mail_from; content:"Ann"; byte_extract:1,0,n;"#),
        ("smtp", r#"smtp.mail_from; content:"bob";"#),
        ("smtp", r#"smtp.rcpt_to; content:!"@b";"#),
    ];
    let commands: [&[u8]; 4] =
        [b"EHLO a\r\n", b"MAIL FROM:<Ann@a>\r\n", b"RCPT TO:<bob@b>\r\n", b"RCPT TO:<carl@b>\r\n"];
    assert_eq!(fired(&rules, &commands), [1, 2, 3, 4]);
}

#[test]
fn a_named_protocol_confines_a_rule() {
    let rules = [
        ("ldap", r#"content:"admin";"#),
        ("tcp", "app-layer-protocol:ldap;"),
        ("ldap", r#"ldap.request.dn; content:"cn=admin"; bsize:8;"#),
        ("ip", r#"ldap.request.dn; content:"cn=old"; endswith;"#),
        ("ldap", r#"ldap.request.dn; content:"cn=other";"#),
    ];
    assert_eq!(fired(&rules, &[BIND, DELETE]), [1, 2, 3, 4]);
    assert_eq!(fired(&rules, &[b"GET /cn=admin HTTP/1.1\r\n\r\n"]), [0; 0]);
}

#[test]
fn options_for_two_protocols_conflict() {
    for (protocol, buffer) in [("ldap", "http.uri"), ("ldap", "smtp.rcpt_to"), ("smtp", "ldap.request.dn")] {
        let set = RuleSet::from_text(format!(r#"alert {protocol} any any -> any any ({buffer}; content:"a"; sid:1;)"#));
        assert!(set.refusals()[0].to_string().contains(&format!("but the rule is for {protocol}")), "{buffer}");
    }
}

#[test]
fn a_snort_service_takes_the_place_of_the_ports() {
    let rule = |service, sid| {
        format!("alert tcp any any -> any 110 (content:\"PASS secret\"; service:{service}; sid:{sid};)\n")
    };
    let rules = rule("pop3", 1) + &rule("ldap", 2) + &rule("ldap, smtp", 3);
    let alerts = |port: u16, greeting: &[u8], command: &[u8]| {
        let mut talk = Conversation::new(CLIENT, &format!("198.18.0.9:{port}"));
        talk.open().response(greeting).request(command).response(greeting).request(b"PASS secret\r\n").close();
        sids(&rules, &talk.take())
    };
    assert_eq!(alerts(2110, b"+OK ready\r\n", b"USER a\r\n"), [1]);
    assert_eq!(alerts(2110, b"220 mail ESMTP\r\n", b"EHLO a\r\n"), [3]);
    assert_eq!(alerts(2110, b"what?\r\n", b"who?\r\n"), [0; 0]);
    assert_eq!(alerts(110, b"what?\r\n", b"who?\r\n"), [1, 2, 3]);
}

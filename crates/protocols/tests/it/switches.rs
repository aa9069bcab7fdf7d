//! Flows that change protocol, or that open in an unusual way.

use weir_protocols::{Carrier, Config, Context, Session};
use weir_rules::Buffer::*;
use weir_rules::Direction::ToClient;

use crate::flow::{Event, Flow};
use crate::samples::join;
use crate::samples::secure::{self, PROXY_1, PROXY_2, client_hello, record, server_hello, then_tls};

#[test]
fn every_request_for_tls_is_followed() {
    let names = ["pop3", "imap", "ldap", "ldap", "", "ftp", ""];
    for (flow, name) in secure::asking_for_tls().into_iter().zip(names) {
        assert!(name.is_empty() || flow.run().name == Some(name), "port {}", flow.port);
        let outcome = then_tls(flow).run();
        assert_eq!([TlsSni, Ja3sString].map(|it| outcome.texts(it)), [["example.com"], ["771,49199,23"]]);
        assert!(outcome.encrypted);
    }
}

#[test]
fn a_refused_request_for_tls_changes_nothing() {
    let flow = Flow::tcp(110).server("+OK\r\n").client("STLS\r\n").server("-ERR\r\n").client("USER a\r\n\x16\r\n");
    assert_eq!(flow.assert_same_in(1).name, Some("pop3"));
}

#[test]
fn a_switch_that_names_a_length_is_malformed_and_hides_no_request() {
    let switched = |protocol: &str| {
        let answer = format!("HTTP/1.1 101 Switching\r\nUpgrade: {protocol}\r\nContent-Length: 0\r\n\r\n");
        Flow::tcp(80).client(format!("GET / HTTP/1.1\r\nUpgrade: {protocol}\r\n\r\n")).server(answer)
    };
    assert_eq!(switched("websocket").run().stats.malformed, 1);
    assert_eq!(switched("other").client("GET /next HTTP/1.1\r\n\r\n").run().texts(HttpUri), ["/", "/next"]);
}

#[test]
fn a_plain_context_recognises_only_what_rules_can_name() {
    let mut session = Session::new(Carrier::Tcp, 40_000, 110, false);
    session.handle_data(&mut Context::new(&Config::default()), ToClient, b"+OK ready\r\n");
    assert_eq!(session.named_protocol(), None);
}

#[test]
fn what_follows_a_proxy_header_is_parsed() {
    for header in [PROXY_1, b"PROXY UNKNOWN\r\n", PROXY_2] {
        let proxied = || Flow::tcp(8000).client(header);
        assert_eq!(proxied().client("GET /a HTTP/1.1\r\n\r\n").assert_same_in(1).texts(HttpUri), ["/a"]);
        assert_eq!(proxied().server("220 ready\r\n").client("EHLO a\r\n").assert_same_in(1).name, Some("smtp"));
        assert_eq!(proxied().server("SSH-2.0-a\r\n").assert_same_in(1).texts(SshSoftware), ["a"]);
        for (reads_proxied_hellos, names) in [(false, &[][..]), (true, &["example.com"])] {
            let outcome = then_tls(Flow { reads_proxied_hellos, ..proxied() }).assert_same_in(1);
            assert_eq!(outcome.texts(TlsSni), names);
            let counters = [("proxy_headers", 1), ("proxy_hellos_skipped", u64::from(!reads_proxied_hellos))];
            assert!(counters.iter().all(|expected| outcome.counters.iter().any(|counter| counter == *expected)));
            assert_eq!(outcome.values(Ja3sString, &[ToClient]), [b"771,49199,23"]);
        }
    }
}

#[test]
fn data_behind_a_clients_hello_does_not_hide_the_servers() {
    for early in [record(23, "early"), b"no record".to_vec()] {
        let flow = Flow::tcp(443).client(join!(record(22, client_hello()), early));
        assert!(!flow.run().encrypted);
        let outcome = flow.server(join!(record(22, server_hello()), record(23, "x"))).run();
        assert_eq!(outcome.texts(Ja3sString), ["771,49199,23"]);
        assert_eq!(outcome.encrypted, early[0] == 23);
    }
}

#[test]
fn tls_is_encrypted_after_a_gap_but_not_after_a_heartbeat() {
    let hello = Flow::tcp(443).client(record(22, client_hello()));
    assert!(hello.clone().then(Event::Gap(ToClient, 900)).client(record(23, "x")).run().encrypted);
    assert!(
        !hello.client(record(24, "beat")).server(join!(record(22, server_hello()), record(23, "x"))).run().encrypted
    );
}

#[test]
fn ftp_is_recognised_whatever_its_first_command() {
    for (port, greeting, command, name) in [
        (21, "220 ready", "HELP", Some("ftp")),
        (21, "220-welcome\r\n220 ready", "QUIT", Some("ftp")),
        (2121, "220 Microsoft FTP Service", "HOST a", Some("ftp")),
        (2121, "220 ready", "OPTS UTF8 ON", Some("ftp")),
        (2121, "220 ready", "SYST", Some("ftp")),
        (21, "220 mail ESMTP", "EHLO a", Some("smtp")),
        (25, "220 ftp.example.com", "EHLO a", Some("smtp")),
        (2121, "220 ready", "HELP", None),
    ] {
        let flow = Flow::tcp(port).server(join!(greeting, "\r\n")).client(join!(command, "\r\n"));
        assert_eq!(flow.assert_same_in(1).name, name, "{greeting}, {command}");
    }
}

#[test]
fn the_code_that_accepts_tls_means_nothing_inside_another_ftp_reply() {
    let flow = Flow::tcp(21).client("USER a\r\n").server("230-hello\r\n234 users\r\n230 ok\r\n").client("CWD b\r\n");
    assert_eq!(flow.run().transactions[1].context["ftp"]["command"], "CWD");
}

#[test]
fn a_hello_may_come_before_postgresql_has_agreed_to_tls() {
    let flow = Flow::tcp(5432).client(join!([0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f], record(22, client_hello())));
    let outcome = flow.server(join!("S", record(22, server_hello()))).assert_same_in(1);
    assert_eq!([TlsSni, Ja3sString].map(|it| outcome.texts(it)), [["example.com"], ["771,49199,23"]]);
}

//! What holds for every protocol.

use weir_protocols::{Carrier, Config, Context, Session};
use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer};

use crate::flow::{Event, Flow};
use crate::samples::{self, secure, services};

#[test]
fn every_protocol_has_a_sample() {
    let seen: Vec<_> = samples::all().iter().map(|flow| flow.run().proto).collect();
    // A data channel is announced.
    let missing: Vec<_> = AppProto::ALL.iter().filter(|&&proto| !seen.contains(&Some(proto))).collect();
    assert_eq!(missing, [&AppProto::FtpData]);
}

#[test]
fn it_does_not_matter_where_segments_are_cut() {
    for flow in samples::all() {
        for piece in 1..40 {
            flow.assert_same_in(piece);
        }
    }
}

#[test]
fn nor_does_it_in_damaged_flows() {
    let mut random = fastrand::Rng::with_seed(1);
    let samples = samples::all();
    for _ in 0..6000 {
        let mut flow = samples[random.usize(..samples.len())].clone();
        for _ in 0..random.usize(1..5) {
            let index = random.usize(..flow.events.len());
            let Event::Data(direction, data) = &mut flow.events[index] else { continue };
            let (at, gap) = (random.usize(..data.len()), Event::Gap(*direction, random.u64(1..50)));
            match random.u8(..6) {
                0 => data.truncate(at + 1),
                1 if flow.carrier == Carrier::Tcp => flow.events.insert(index, gap),
                _ => data[at] = random.u8(..),
            }
        }
        flow.assert_same_in(random.usize(1..8));
    }
}

#[test]
fn a_flow_picked_up_at_a_response_is_reversed() {
    let flow = Flow::tcp(50_000).client("HTTP/1.1 204 No\r\n\r\n").server("GET /next HTTP/1.1\r\n\r\n");
    let outcome = Flow { midstream: true, ..flow }.assert_same_in(1);
    assert!(outcome.reversed);
    assert_eq!(outcome.values(Buffer::HttpUri, &[ToServer]), [b"/next"]);
    assert!(Flow::udp(53).client(services::answer()).run().reversed);
    assert!(Flow::udp(5060).client("SIP/2.0 200 OK\r\n\r\n").run().reversed);
}

#[test]
fn a_dns_header_before_junk_reverses_no_flow() {
    let junk = [&services::answer()[..12], &[b'?'; 40]].concat();
    assert!(!Flow::udp(53).client(junk).run().reversed);
}

#[test]
fn a_dns_query_is_read_whatever_its_id_and_its_count_of_records() {
    for header in [b"\xe5\xff\0\0\0\x01\0\0\0\0\0\0", b"\0\x01\x01\0\0\x01\0\0\0\0\0\x10"] {
        let query = [&header[..], b"\x08tunneled\x07example\0\0\x01\0\x01"].concat();
        assert_eq!(Flow::udp(53).client(query).run().texts(Buffer::DnsQuery), ["tunneled.example"]);
    }
}

#[test]
fn a_client_hello_is_read_though_the_answer_comes_before_its_end() {
    let hello = secure::record(22, secure::client_hello());
    let answer = [secure::record(22, secure::server_hello()), secure::record(23, "ciphertext")].concat();
    let outcome = Flow::tcp(443).client(&hello[..20]).server(answer).client(&hello[20..]).run();
    assert_eq!((outcome.texts(Buffer::TlsSni), outcome.encrypted), (vec!["example.com".to_owned()], true));
}

#[test]
fn a_hello_of_a_version_that_does_not_exist_keeps_its_flow_under_raw_inspection() {
    for (major, is_encrypted) in [(3, true), (9, false)] {
        let mut hello = secure::client_hello();
        hello[4] = major;
        let answer = [secure::record(22, secure::server_hello()), secure::record(23, "ciphertext")].concat();
        assert_eq!(Flow::tcp(443).client(secure::record(22, hello)).server(answer).run().encrypted, is_encrypted);
    }
}

#[test]
fn junk_before_quic_on_its_port_does_not_hide_it() {
    let mut flow = Flow { port: 443, ..secure::quic(1) };
    let names = flow.run().texts(Buffer::QuicSni);
    flow.events.insert(0, Event::Data(ToServer, b"junk".to_vec()));
    assert_eq!((flow.run().texts(Buffer::QuicSni), names.len()), (names, 1));
}

#[test]
fn a_sip_datagram_may_have_any_target() {
    assert_eq!(Flow::udp(5060).client("INVITE urn:service:sos SIP/2.0\r\n\r\n").run().name, Some("sip"));
}

#[test]
fn an_unknown_protocol_is_given_up_at_once() {
    let mut cx = Context::new(&Config::default());
    let mut session = Session::new(Carrier::Tcp, 40_000, 80, false);
    session.handle_data(&mut cx, ToServer, b"what is this?");
    assert!(session.is_undecided());
    session.handle_data(&mut cx, ToClient, b"nobody knows");
    assert!(session.is_finished() && session.memory() == 0);
}

#[test]
fn unwanted_buffers_are_left_out_but_still_logged() {
    let mut cx = Context::new(&Config::default());
    cx.set_wanted([Buffer::HttpMethod].into_iter().collect());
    let mut session = Session::new(Carrier::Tcp, 40_000, 80, false);
    session.handle_data(&mut cx, ToServer, b"POST /\x1b\xff\" HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx");
    let [transaction] = session.transactions() else { panic!("one request is one transaction") };
    assert_eq!((transaction.field_count(), transaction.bodies().len()), (1, 0));
    let mut context = Vec::new();
    transaction.write_context(&mut context);
    assert!(context.starts_with(br#","http":{"hostname":"a","url":"/\u001b\\xff\"","#));
}

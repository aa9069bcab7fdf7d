//! What event rules and counting rules leave the stages to do.

use weir_packet::TcpFlags;
use weir_packet::build::{Conversation, Segment, decode};
use weir_rules::{HeaderRules, RuleSet};
use weir_splitter::{Filtered, Stage};

use crate::rig::{MS, Rig, config, frames, path};
use crate::tls::{assert_healthy, ciphertext, payload, record, tls_handshake};

/// One of each kind that an installation of Suricata has.
const EVENTS: &str = "alert pkthdr any any -> any any (decode-event:tcp.opt_duplicate; sid:1;)
alert tcp any any -> any any (tcpv4-csum:invalid; sid:2;)
alert tcp any any -> any any (stream-event:pkt_invalid_ack; sid:3;)
alert tcp any any -> any any (stream-event:pkt_retransmission; flowint:repeats,+,1; noalert; sid:4;)
alert tcp any any -> any any (flowint:repeats,>=,10; sid:5;)
alert ip any any -> any any (app-layer-event:applayer_mismatch_protocol_both_directions; sid:6;)";

fn shunting(rules: &str) -> Rig {
    Rig::new(1, |c| c.shunt.encrypted = true).with_rules(rules)
}

fn download() -> Vec<Vec<u8>> {
    tls_handshake(&mut Conversation::over(path(0, 443))).response(&ciphertext()).close().take()
}

fn restrictions(rules: &HeaderRules) -> Vec<(Stage, Vec<u32>)> {
    config(|c| c.shunt.encrypted = true).restrictions(rules).into_iter().map(|it| (it.stage, it.sids)).collect()
}

#[test]
fn event_rules_switch_no_stage_off() {
    let mut rig = shunting(EVENTS);
    let got = frames(rig.send(&download()).flush());
    assert_healthy(&got);
    assert_eq!(payload(&got), payload(&frames(shunting("").send(&download()).flush())));
    assert!(rig.counters().filtered.get(Filtered::MergedAck) > 0 && got.len() < 30);
    assert_eq!(restrictions(&HeaderRules::new(&RuleSet::from_text(EVENTS))), []);
}

#[test]
fn an_odd_segment_of_a_shunted_flow_reaches_event_rules_and_is_as_odd() {
    let start = tls_handshake(&mut Conversation::over(path(0, 443))).response(&ciphertext()).take();
    let last = decode(start.last().unwrap()).tcp().map(|tcp| (tcp.seq(), tcp.ack())).unwrap();
    let beyond = path(0, 443).tcp(Segment::new(TcpFlags::ACK, last.0, last.1 + 70_000), &[]);
    let mut damaged = start.last().unwrap().clone();
    damaged[50] ^= 1;
    let passed = |rules, odd: &Vec<u8>| {
        let mut rig = shunting(rules);
        let before = frames(rig.send(&start).flush());
        let client = before.iter().rev().map(|frame| decode(frame)).find(|packet| packet.dst_port() == 443).unwrap();
        let edge = client.tcp().map(|tcp| tcp.ack() + u32::from(tcp.window())).unwrap();
        let got = rig.send(std::slice::from_ref(odd)).flush().pop();
        got.map(|got| (got.packet().checksums_ok(), got.packet().tcp().unwrap().ack() > edge))
    };
    assert_eq!([passed(EVENTS, &beyond), passed(EVENTS, &damaged)], [Some((true, true)), Some((false, false))]);
    assert_eq!([passed("", &beyond), passed("", &damaged)], [None, None]);
}

#[test]
fn an_unknown_event_could_be_about_any_ack() {
    for option in ["stream-event:est_something_new", "decode-event:newlayer.odd"] {
        let rule = format!("alert tcp any any -> any any ({option}; sid:7;)");
        let talk = Conversation::over(path(0, 80)).open().response(&[0; 9000]).take();
        assert_eq!(frames(shunting(&rule).send(&talk).flush()), talk);
        assert_eq!(restrictions(&HeaderRules::new(&RuleSet::from_text(&rule)))[0], (Stage::Filter, vec![7]));
    }
}

#[test]
fn a_rule_that_counts_packets_gets_all_of_the_flows_that_it_covers() {
    let rule = |port| format!("alert tcp any any -> any {port} (flow.pkts_toserver:>25; content:\"a\"; sid:8;)");
    assert_eq!(frames(shunting(&rule("443")).send(&download()).flush()), download());
    assert!(payload(&frames(shunting(&rule("80")).send(&download()).flush())).len() < 20_000);

    let set = RuleSet::from_text(rule("any"));
    assert_eq!(restrictions(&HeaderRules::new(&set)), [(Stage::Filter, vec![8]), (Stage::Shunt, vec![8])]);
    assert_eq!(restrictions(&HeaderRules::ignoring(&set, &[8])), []);
}

#[test]
fn event_rules_see_the_head_of_each_message_acknowledged_piece_by_piece() {
    let mut talk = Conversation::over(path(0, 22));
    let talk = talk.open().response(b"SSH-2.0-x\r\n").response(b"Invalid").response(b"\r\n").take();
    assert_eq!(frames(shunting(EVENTS).send(&talk).flush()), talk);
    assert_eq!(shunting("").send(&talk).flush().len(), talk.len() - 2);

    let mut talk = Conversation::over(path(0, 80));
    talk.open().request(b"GET").response(&[0; 20_000]).request(b"GET").response(&[0; 20_000]);
    let sent = shunting(EVENTS).send(&talk.take()).flush();
    let bare = sent.iter().map(|sent| sent.packet()).filter(|it| it.dst_port() == 80 && it.payload_len() == 0);
    let acked = Vec::from_iter(bare.skip(2).map(|packet| packet.tcp().unwrap().ack() - 5001));
    assert_eq!(acked, [2800, 5600, 22_800, 25_600, 40_000]);
}

#[test]
fn a_keep_alive_and_a_fin_behind_unacknowledged_data_look_healthy() {
    let (mut rig, mut talk) = (shunting(EVENTS), Conversation::over(path(0, 443)));
    let start = tls_handshake(&mut talk).response(&ciphertext()).take();
    let (seq, ack) = decode(start.last().unwrap()).tcp().map(|tcp| (tcp.seq(), tcp.ack())).unwrap();
    let mut got = frames(rig.send(&start).flush());
    let end = [
        path(0, 443).tcp(Segment::new(TcpFlags::ACK, seq - 1, ack), &[0]),
        talk.server(TcpFlags::ACK, &record(21, &[0xee; 32])).take().remove(0),
        path(0, 443).reversed().tcp(Segment::new(TcpFlags::FIN | TcpFlags::ACK, ack, seq), &[]),
    ];
    let sent = frames(rig.wait(45_000 * MS).send(&end).flush());
    assert_eq!((sent.len(), payload(&sent).len()), (2, 0));
    got.extend(sent);
    assert_healthy(&got);
}

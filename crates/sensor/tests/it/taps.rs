//! The stream events of healthy connections, as a poor tap or a lossy network shows them.
//!
//! The expected ones are those of Suricata 8.

use weir_packet::TcpFlags;
use weir_testkit::frames::path;

use super::*;

const EVENTS: [&str; 18] = [
    "3whs_ack_in_wrong_dir",
    "3whs_wrong_seq_wrong_ack",
    "closewait_fin_out_of_window",
    "est_invalid_ack",
    "est_pkt_before_last_ack",
    "est_syn_resend",
    "est_syn_resend_diff_seq",
    "est_synack_resend",
    "fin1_invalid_ack",
    "fin2_fin_wrong_seq",
    "fin_invalid_ack",
    "fin_out_of_window",
    "pkt_invalid_timestamp",
    "pkt_retransmission",
    "reassembly_overlap_different_data",
    "rst_invalid_ack",
    "suspected_rst_inject",
    "timewait_ack_wrong_seq",
];

const OPEN: &str = "C S 1000 0, S SA 5000 1001, C A 1001 5001";
const OPEN_WITH_CLOCKS: &str = "C S 1000 0 t100/0, S SA 5000 1001 t500/100, C A 1001 5001 t100/500";

/// A segment is written as its sender, flags, sequence number and acknowledgment, and then any data, timestamps and
/// selective acknowledgment.
fn frame(text: &str) -> Vec<u8> {
    let words = Vec::from_iter(text.split_whitespace());
    let letters = [('S', TcpFlags::SYN), ('A', TcpFlags::ACK), ('F', TcpFlags::FIN), ('R', TcpFlags::RST)];
    let flags = letters.into_iter().filter(|it| words[1].contains(it.0)).fold(TcpFlags(0), |all, it| all | it.1);
    let mut segment = build::Segment::new(flags, words[2].parse().unwrap(), words[3].parse().unwrap());
    for (letter, kind) in [('t', 8), ('s', 5)] {
        if let Some(pair) = words[4..].iter().find_map(|word| word.strip_prefix(letter)) {
            let numbers = pair.split('/').flat_map(|number| number.parse::<u32>().unwrap().to_be_bytes());
            segment.options.extend([1, 1, kind, 10].into_iter().chain(numbers));
        }
    }
    let data = words[4..].iter().find_map(|word| word.strip_prefix('+')).unwrap_or_default();
    if words[0] == "C" { path(1, 7000) } else { path(1, 7000).reversed() }.tcp(segment, data.as_bytes())
}

fn check(opening: &str, cases: &[(&str, &[&str])]) {
    let rule = |(sid, event)| format!("alert tcp any any -> any any (stream-event:{event}; sid:{sid};)\n");
    let rules = String::from_iter((1..).zip(EVENTS).map(rule));
    for (segments, expected) in cases {
        let frames = Vec::from_iter(opening.split_terminator(',').chain(segments.split(',')).map(frame));
        let events = Vec::from_iter(sids(&rules, &frames).into_iter().map(|sid| EVENTS[sid as usize - 1]));
        assert_eq!(events, *expected, "{segments}");
    }
}

#[test]
fn a_handshake_with_missing_segments() {
    let cases: [(&str, &[&str]); _] = [
        ("C S 1000 0, S SA 5000 1001, S A 5001 1011", &[]),
        ("C S 9000 0, S SA 5000 9001, S A 5001 9011", &["3whs_wrong_seq_wrong_ack"]),
        ("C S 1000 0, C RA 1011 5001", &["rst_invalid_ack"]),
        ("C S 1000 0 t100/0, S A 5001 1011 t500/120", &["pkt_invalid_timestamp"]),
        ("C S 1000 0 t100/0, C S 1000 0 t200/0, S SA 5000 1001 t500/100, C A 1001 5001 t200/500", &[]),
    ];
    check("", &cases);
}

#[test]
fn a_connection_picked_up_in_mid_stream() {
    let cases: [(&str, &[&str]); _] = [
        ("C A 1001 5001, S A 5001 1001 +abc, C A 1001 5004", &[]),
        ("C A 1001 5001, C A 1001 5004", &["est_invalid_ack"]),
        ("C A 1001 5001, S FA 5001 1001, C A 1001 5002", &["fin1_invalid_ack"]),
        ("S SA 5000 1001, S FA 5001 1011", &["fin_invalid_ack"]),
        // Here Suricata takes each end's numbers for the other's, and faults the server's FIN.
        ("C FA 1001 5001, S A 5001 1002, S FA 5001 1002, C A 1002 5002", &[]),
    ];
    check("", &cases);
}

#[test]
fn segments_that_come_late_or_twice() {
    let cases: [(&str, &[&str]); _] = [
        ("C S 1000 0", &["est_syn_resend_diff_seq"]),
        ("C A 1001 5001 +abc, C A 1004 5001 +def, S A 5001 1007, C A 1001 5001 +abc", &["est_pkt_before_last_ack"]),
        ("S A 5001 1007, C A 1001 5001 +abc, C A 1004 5001 +def", &[]),
        ("C A 1001 5002, S FA 5001 1001", &["fin_out_of_window"]),
        ("C FA 1001 5002, S FA 5001 1001", &["closewait_fin_out_of_window"]),
        ("C FA 1001 5001, C FA 1001 5001, S FA 5001 1002, C A 1002 5002", &[]),
        ("C FA 1001 5001, C RA 1002 5001, C A 1001 5001", &[]),
        ("C RA 1001 5001, C A 1001 5001", &["suspected_rst_inject"]),
    ];
    check(OPEN, &cases);
}

#[test]
fn a_timestamp_counts_from_the_segment_at_the_last_acknowledgment() {
    let cases: [(&str, &[&str]); _] = [
        ("C A 1001 5001 +abc t120/500, C A 1001 5001 t100/500", &["pkt_invalid_timestamp"]),
        ("C A 1001 5001 +abc t100/500, C A 1004 5001 +def t120/500, C A 1001 5001 t100/500", &[]),
        ("C A 1001 5001 +abc t100/500, S A 5001 1004 t520/100, S A 5001 1002 t500/100", &[]),
    ];
    check(OPEN_WITH_CLOCKS, &cases);
}

#[test]
fn an_overtaken_ack_is_held_to_its_timestamp_once_its_selective_part_is_stale() {
    let sent = "C A 1001 5001 +abc t100/500, C A 1004 5001 +def t100/500, C A 1010 5001 +jkl t100/500";
    let opening = format!("{OPEN_WITH_CLOCKS}, {sent}, S A 5001 1007 t520/100 s1010/1013");
    let cases: [(&str, &[&str]); _] =
        [("S A 5001 1001 t500/100 s1004/1007", &["pkt_invalid_timestamp"]), ("S A 5001 1001 t500/100 s1010/1013", &[])];
    check(&opening, &cases);
}

#[test]
fn a_close_with_segments_that_are_lost_or_overtaken() {
    let cases: [(&str, &[&str]); _] = [
        ("C A 1002 5001, C FA 1001 5001", &[]),
        ("C FA 1001 5001, S A 5002 1002, S FA 5001 1002", &[]),
        ("C FA 1001 5001, C A 1002 5001, C FA 1001 5001", &[]),
        ("S FA 5001 1001, C FA 1004 5002, C A 1001 5002 +abc", &[]),
        ("S FA 5004 1001, S A 5001 1001 +abc", &["pkt_retransmission"]),
        ("S FA 5004 1001, S FA 5004 1001, S A 5001 1001 +abc", &["pkt_retransmission"]),
        ("S A 5001 1001 +abc, S SA 5000 1001", &["est_synack_resend"]),
    ];
    check(OPEN, &cases);
}

#[test]
fn a_reset_that_its_sender_belies_is_reported_once() {
    check(OPEN, &[("C RA 1001 5001, C A 1001 5001, C A 1001 5001", &["suspected_rst_inject"])]);
}

#[test]
fn the_byte_of_a_keep_alive_is_no_overlap() {
    let cases: [(&str, &[&str]); _] = [
        ("C A 1001 5001 +abc, S A 5001 1004, C A 1003 5001 +x", &[]),
        ("C A 1001 5001 +abc, C A 1002 5001 +xy", &["reassembly_overlap_different_data"]),
    ];
    check(OPEN, &cases);
}

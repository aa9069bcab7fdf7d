//! What the sensor concludes about whole flows.

use weir_packet::TcpFlags;
use weir_sensor::{Doubt, VerdictKind};

use super::*;

fn verdicts(rules: &str, frames: &[Vec<u8>]) -> Vec<VerdictKind> {
    let mut bench = Bench::with(rules, |config| config.verdicts = true);
    bench.feed(frames).finish().log.verdicts.iter().map(|verdict| verdict.kind).collect()
}

#[test]
fn a_match_counts_once_and_before_thresholds() {
    let rules = r#"
        alert udp any any -> any any (content:"x"; flowbits:set,quiet; noalert; sid:1;)
        alert udp any any -> any any (content:"y"; threshold:type threshold, track by_src, count 9, seconds 9; sid:2;)"#;
    assert_eq!(verdicts(rules, &[datagram(b"x")]), []);
    assert_eq!(verdicts(rules, &[datagram(b"y"), datagram(b"y")]), [VerdictKind::Matched { gid: 1, sid: 2 }]);
    assert!(Bench::new(rules).feed(&[datagram(b"y")]).log.verdicts.is_empty(), "they are off unless asked for");
}

#[test]
fn a_gap_and_an_overlap_that_differs_raise_doubt() {
    let rule = r#"alert tcp any any -> any any (content:"marker"; sid:1;)"#;
    let frames = [handshake(), vec![segment(0, b"aaaa"), segment(0, b"bbbb"), segment(9, b"cccc")]].concat();
    assert_eq!(verdicts(rule, &frames), [Doubt::OverlapDiffers, Doubt::Gap].map(VerdictKind::Doubt));
}

#[test]
fn ciphertext_is_finished_unless_a_rule_could_match_its_headers() {
    for (options, is_finished) in
        [(r#"content:"marker";"#, true), ("flags:S;", true), ("ttl:1;", false), ("stream_size:server,>,9000;", false)]
    {
        let found = verdicts(&format!("alert tcp any any -> any any ({options} sid:1;)"), &encrypted().take());
        assert_eq!(found.contains(&VerdictKind::Finished), is_finished, "{options}");
    }
}

#[test]
fn a_gap_in_a_plain_body_is_a_doubt_only_if_it_could_matter() {
    let upload = |header: &str, later: &[(usize, &[u8])]| {
        let head = format!("POST / HTTP/1.1\r\n{header}\r\n\r\nAAAA");
        let after = |&(offset, data): &(usize, &[u8])| segment(head.len() + offset, data);
        let acknowledgment =
            Path::new(SERVER, CLIENT).tcp(build::Segment::new(TcpFlags::ACK, 1, head.len() as u32 + 9), b"");
        let rest = vec![segment(0, head.as_bytes()), after(&(4, b"BBBB")), acknowledgment];
        [handshake(), rest, later.iter().map(after).collect()].concat()
    };
    let rule = |text| format!(r#"alert http any any -> any any (http.request_body; content:"{text}"; sid:1;)"#);
    let (plain, gap) = ("Content-Length: 99", [VerdictKind::Doubt(Doubt::Gap)]);
    assert_eq!(verdicts(&rule("hide"), &upload(plain, &[(8, b"next")])), []);
    assert_eq!(verdicts(&rule("AAAABBBB"), &upload(plain, &[])), gap, "another sensor joins the two sides");
    assert_eq!(verdicts(&rule("hide"), &upload(plain, &[(0, b"hide")])), gap, "its bytes come late");
    for header in ["Content-Length: 6", "Content-Length: 99\r\nContent-Encoding: gzip", "Transfer-Encoding: chunked"] {
        assert!(verdicts(&rule("hide"), &upload(header, &[])).contains(&gap[0]), "{header}");
    }
    let events = "alert tcp any any -> any any (stream-event:reassembly_seq_gap; sid:2;)";
    assert!(verdicts(events, &upload(plain, &[])).contains(&gap[0]), "a rule waits for gaps");
}

//! What the sensor concludes about whole flows.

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

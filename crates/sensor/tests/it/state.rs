//! What rules remember, and what keeps them quiet.

use super::*;

/// The times, in seconds, at which a rule with `option` alerts on one datagram a second.
fn alert_times(option: &str) -> Vec<u64> {
    let mut bench = Bench::new(&format!(r#"alert udp any any -> any any (content:"a"; {option}; sid:1;)"#));
    for second in 0..10 {
        bench.feed(&[Path::new(&format!("10.128.0.1:{}", 2000 + second), SERVER).udp(b"a")]).wait(1);
    }
    bench.log.alerts.iter().map(|alert| (alert.time - START).as_secs()).collect()
}

#[test]
fn thresholds_count_across_flows() {
    assert_eq!(alert_times("threshold:type limit, track by_src, count 2, seconds 4"), [0, 1, 5, 6]);
    assert_eq!(alert_times("threshold:type threshold, track by_dst, count 3, seconds 60"), [2, 5, 8]);
    assert_eq!(alert_times("threshold:type both, track by_rule, count 3, seconds 4"), [2, 7]);
    assert_eq!(alert_times("detection_filter:track by_src, count 3, seconds 4"), [3, 4, 8, 9]);
}

#[test]
fn host_bits_cross_flows_until_they_expire() {
    let rules = r#"
        alert udp any any -> any any (content:"mark"; xbits:set,x,track ip_src,expire 10; noalert; sid:1;)
        alert udp any any -> any any (content:"ask"; xbits:isset,x,track ip_src; sid:2;)"#;
    let ask = |client| [Path::new(client, SERVER).udp(b"ask")];
    let mut bench = Bench::new(rules);
    assert_eq!(bench.feed(&[datagram(b"mark")]).feed(&ask("10.128.0.2:1")).sids(), [0; 0]);
    assert_eq!(bench.wait(9).feed(&ask("10.128.0.1:1")).sids(), [2]);
    assert_eq!(bench.wait(2).feed(&ask("10.128.0.1:2")).sids(), [2]);
}

#[test]
fn flowints_count_within_a_flow() {
    let rules = r#"
        alert udp any any -> any any (content:"fail"; flowint:n,+,1; noalert; sid:1;)
        alert udp any any -> any any (content:"fail"; flowint:n,>,2; sid:2;)"#;
    assert_eq!(sids(rules, &vec![datagram(b"fail"); 4]), [2, 2]);
}

#[test]
fn pass_covers_a_packet_or_the_rest_of_a_flow() {
    let rules = r#"
        pass udp any any -> any any (content:"good"; sid:1;)
        pass http any any -> any any (http.uri; content:"/trusted"; sid:2;)
        drop ip any any -> any any (content:"evil"; sid:3;)"#;
    assert_eq!(sids(rules, &[datagram(b"good evil"), datagram(b"evil")]), [3]);
    let exchange =
        |uri| conversation().request(format!("GET {uri} HTTP/1.1\r\n\r\n").as_bytes()).response(b"evil").take();
    assert_eq!((sids(rules, &exchange("/trusted")), sids(rules, &exchange("/"))), (vec![], vec![3]));
}

#[test]
fn a_reload_keeps_flowbits_and_half_seen_matches_and_repeats_no_alert() {
    let old = r#"
        alert tcp any any -> any any (content:"login"; flowbits:set,in; sid:1;)
        alert tcp any any -> any any (content:"begin-here"; content:"end"; distance:0; sid:2;)"#;
    let new = format!(r#"alert tcp any any -> any any (flowbits:isset,in; content:"end"; priority:1; sid:3;){old}"#);
    let mut bench = Bench::new(old);
    assert_eq!(bench.feed(&[segment(0, b"login begin-here ")]).sids(), [1]);
    bench.sensor.worker().set_detector(detector(&new));
    assert_eq!(bench.feed(&[segment(17, b"end")]).finish().sids(), [1, 2, 3]);
}

#[test]
fn rules_about_headers_reach_a_flow_that_none_covered_before() {
    let mut bench = Bench::new("alert http any any -> any any (dsize:0; sid:1;)");
    assert_eq!(bench.feed(&handshake()).sids(), [0; 0]);
    assert_eq!(bench.feed(&[segment(0, b"GET / HTTP/1.1\r\n"), segment(16, b"")]).sids(), [1]);

    let mut bench = Bench::new("");
    bench.feed(&handshake()).sensor.worker().set_detector(detector("alert tcp any any -> any any (dsize:0; sid:2;)"));
    assert_eq!(bench.feed(&[segment(0, b"")]).sids(), [2]);
}

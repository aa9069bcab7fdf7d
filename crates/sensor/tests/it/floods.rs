//! Each flood meets its cap and is counted, and an attack in the middle of it still alerts.

use weir_packet::TcpFlags;

use super::*;

const RULE: &str = r#"alert tcp any any -> any 8000 (flow:established; content:"evil-marker"; sid:1;)"#;

/// Feeds a share of the flood between each two packets of an attack, whose marker is cut in two and fragmented.
fn survive(bench: &mut Bench, flood: impl Iterator<Item = Vec<u8>>, check: impl Fn(&Stats)) -> Stats {
    let mut attack = [handshake(), vec![segment(0, b"evil-")]].concat();
    attack.extend(build::fragments(&segment(5, b"marker"), 16, 9999));
    let flood: Vec<_> = flood.collect();
    let mut shares = flood.chunks(flood.len().div_ceil(3));
    for part in [&attack[..3], &attack[3..4], &attack[4..]] {
        for frames in shares.next().unwrap().chunks(64) {
            check(&bench.feed(frames).stats());
        }
        bench.feed(part);
    }
    assert_eq!(bench.finish().sids().iter().filter(|&&sid| sid == 1).count(), 1);
    bench.stats()
}

#[test]
fn syns_from_distinct_addresses() {
    let flood = (0..30_000).map(|n| stranger(n).tcp(build::Segment::new(TcpFlags::SYN, n, 0), b""));
    let bench = &mut Bench::with(RULE, |config| config.flow.max = 500);
    assert_eq!(survive(bench, flood, |stats| assert!(stats.flows_active <= 500)).flows_evicted, 30_001 - 500);
}

#[test]
fn fragments_that_never_complete() {
    let flood = (0..6000).map(|n| build::fragment(&stranger(n).udp(b""), n, 0, true, &[0; 1000]));
    let stats = survive(&mut Bench::with(RULE, |config| config.stream.fragment_memory.0 = 100_000), flood, |_| {});
    assert!(stats.datagrams_evicted >= 6000 - 100 && stats.datagrams_reassembled == 1, "{stats:?}");
}

#[test]
fn single_bytes_behind_a_hole() {
    let flood = (0..30_000).map(|n| stranger(1).tcp(build::Segment::new(TcpFlags::ACK, 2 * n, 0), b"x"));
    let bench = &mut Bench::with(RULE, |config| config.stream.out_of_order.0 = 50_000);
    assert!(survive(bench, flood, |stats| assert!(stats.flow_memory < 60_000)).gaps_forced > 29_000);
}

#[test]
fn many_flows_that_each_hold_memory() {
    let segments = |n| [0, 9000].map(|seq| stranger(n).tcp(build::Segment::new(TcpFlags::ACK, seq, 0), &[b'x'; 1400]));
    let bench = &mut Bench::with(RULE, |config| config.flow.memory.0 = 1 << 20);
    // The cap is enforced between bursts, so one burst's growth may pass it.
    let stats =
        survive(bench, (0..6000).flat_map(segments), |stats| assert!(stats.flow_memory < (1 << 20) + 64 * 4000));
    assert!(stats.flows_evicted_for_memory > 5000, "{stats:?}");
}

#[test]
fn tunnels_in_tunnels() {
    let nest = |n| (0..40).fold(stranger(n).udp(b"x"), |frame, _| build::Wrap::Gre.apply(&frame));
    let stats = survive(&mut Bench::new(RULE), (0..300).map(nest), |_| {});
    assert_eq!(stats.flows, 2, "the flood is one flow, at the deepest tunnel that is opened");
}

#[test]
fn a_regex_and_contents_that_backtrack() {
    let rules = format!(
        r#"{RULE}
        alert udp any any -> any any (content:"aa"; pcre:"/^(a+)+$/"; sid:2;)
        alert udp any any -> any any (content:"a"; content:"a"; within:200; content:"a"; within:200; content:"b"; within:1; sid:3;)"#
    );
    let flood = (0..30).map(|n| stranger(n).udp(&[&[b'a'; 1200][..], b"!b"].concat()));
    let stats = survive(&mut Bench::new(&rules), flood, |_| {});
    assert_eq!((stats.pcre_limit_reached, stats.step_limit_reached), (30, 30));
}

#[test]
fn single_bytes_do_not_each_have_the_window_searched() {
    let rules = format!("{RULE}\nalert tcp any any -> any 80 (content:\"xxxx\"; pcre:\"/y/\"; sid:2;)");
    let flood = (0..30_000).map(|n| stranger(1).tcp(build::Segment::new(TcpFlags::ACK, n, 0), b"x"));
    assert!(survive(&mut Bench::new(&rules), flood, |_| {}).checks < 200);
}

#[test]
fn an_alert_storm() {
    let noisy = (2..12).map(|sid| format!("\nalert udp any any -> any any (content:\"x\"; sid:{sid};)"));
    let limited =
        "\nalert udp any any -> any any (threshold:type threshold, track by_src, count 9, seconds 99; sid:12;)";
    let bench = &mut Bench::with(&(RULE.to_owned() + &noisy.collect::<String>() + limited), |config| {
        config.detect.packet_alerts = 4;
        config.detect.host_entries = 160;
    });
    let stats = survive(bench, (0..3000).map(|n| stranger(n).udp(b"x")), |_| {});
    assert_eq!((stats.alerts, stats.alerts_overflowed), (4 * 3000 + 1, 6 * 3000));
    assert!(stats.host_entries_evicted >= 3000 - 160);
}

#[test]
fn timestamps_that_leap_and_run_backwards() {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut bench = Bench::new(RULE);
    for (n, frame) in (0..).zip([handshake(), vec![segment(0, b"evil-"), segment(5, b"marker")]].concat()) {
        for wild in [Time::MAX, Time::ZERO, Time::from_nanos(rng.u64(..))] {
            bench.now = wild;
            bench.feed(&[stranger(n).udp(b"x")]);
            bench.now = START - Duration::from_secs(n.into());
            bench.feed(&[stranger(n).udp(b"y")]);
        }
        bench.feed(&[frame]);
    }
    assert_eq!(bench.sids(), [1]);
}

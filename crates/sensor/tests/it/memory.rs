//! `flow.memory` bounds all that flows hold.

use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};
use weir_packet::TcpFlags;
use weir_sensor::eve::Event;
use weir_sensor::{Load, Observer, Schedule, Shared, Tracker, Worker};

use super::*;

const RULE: &str = r#"alert http any any -> any any (file.data; content:"evil-marker"; sid:1;)"#;
const CAP: u64 = 4 << 20;

/// A request, and the start of a compressed response that never ends. Unlike gzip, it is inflated as it comes.
fn download(mut talk: Conversation, body: &[u8]) -> Vec<Vec<u8>> {
    let mut encoder =
        ZlibEncoder::new(b"HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n".to_vec(), Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.flush().unwrap();
    talk.open().request(b"GET / HTTP/1.1\r\n\r\n").response(encoder.get_ref()).take()
}

/// Reads the account whenever a rule alerts, which is in the middle of a job.
struct Gauge<'a> {
    tracker: &'a Tracker,
    peak: u64,
    sids: Vec<u32>,
}

impl Observer for Gauge<'_> {
    fn on_event(&mut self, event: &Event<'_>) {
        self.peak = self.peak.max(self.tracker.stats().flow_memory);
        if let Event::Alert(alert) = event {
            self.sids.push(alert.rule.sid);
        }
    }
}

#[test]
fn bodies_that_inflate_within_one_burst_stay_under_the_cap_and_are_inspected() {
    let rules = detector(&format!("{RULE}\nalert http any any -> any any (http.method; content:\"GET\"; sid:2;)"));
    let mut config = Config::default();
    config.flow.memory.0 = CAP;
    let (shared, config) = (Arc::new(Shared::new(&config.detect)), Arc::new(config));
    let (mut tracker, mut worker) =
        (Tracker::new(config.clone(), Schedule::default()), Worker::new(rules, config, shared));
    let body = |n| [&[b'a'; 90_000][..], if n == 100 { b"evil-marker" } else { b"" }].concat();
    let frames: Vec<_> = (0..300).flat_map(|n| download(Conversation::over(stranger(n)), &body(n))).collect();

    let jobs = tracker.handle_burst(burst(&frames, START), &[Load::default()]);
    let mut gauge = Gauge { tracker: &tracker, peak: 0, sids: Vec::new() };
    for job in jobs {
        worker.run_with(job, &mut gauge);
    }
    assert!((CAP / 2..CAP + CAP / 16).contains(&gauge.peak), "{}", gauge.peak);
    assert_eq!([1, 2].map(|sid| gauge.sids.iter().filter(|&&found| found == sid).count()), [1, 300]);
    assert!(worker.stats().flows_trimmed_for_memory > 200);
}

#[test]
fn a_fresh_flow_keeps_its_decompressor_during_a_flood() {
    let mut bench = Bench::with(RULE, |config| config.flow.memory.0 = CAP);
    let flood = |flows: std::ops::Range<u32>| -> Vec<_> {
        flows.flat_map(|n| download(Conversation::over(stranger(n)), &[b'a'; 90_000])).collect()
    };
    let mut talk = Conversation::new(CLIENT, SERVER);
    talk.mss(20);
    let attack = download(talk, b"a harmless start, and then the evil-marker");
    let (start, end) = attack.split_at(attack.len() - 4);
    bench.feed(&flood(0..100)).wait(1).feed(start).feed(&flood(100..105)).feed(end).feed(&flood(105..130));
    assert!(bench.stats().flows_evicted_for_memory > 0);
    assert_eq!(bench.finish().sids(), [1], "{:?}", bench.stats());
    assert_eq!(bench.stats().flow_memory, 0);
}

#[test]
fn a_download_in_the_middle_of_a_burst_of_floods_is_not_trimmed_whenever_it_is_run() {
    let flood: Vec<_> = (0..100).flat_map(|n| download(Conversation::over(stranger(n)), &[b'a'; 90_000])).collect();
    // Steps are grouped by service, so the port decides whether the attack is run before the flood or after it.
    for port in [81, 82, 83, 84] {
        let mut talk = Conversation::new(CLIENT, &format!("198.18.0.1:{port}"));
        talk.mss(20);
        let attack = download(talk, b"a harmless start, and then the evil-marker");
        let mut mixed = Burst::default();
        for (micros, frame) in (0..).zip(flood[..100].iter().chain(&attack).chain(&flood[100..])) {
            mixed.push(&Packet::decode(Frame::ethernet(frame, START + Duration::from_micros(micros))));
        }
        let mut bench = Bench::with(RULE, |config| config.flow.memory.0 = CAP);
        bench.sensor.handle_burst(mixed, &mut keep(&mut bench.log));
        assert!(bench.stats().flows_trimmed_for_memory > 0);
        assert_eq!(bench.finish().sids(), [1], "port {port}");
    }
}

#[test]
fn flows_without_payload_count_and_do_not_drive_out_one_that_has_some() {
    let rule = r#"alert tcp any any -> any any (content:"evil-marker"; sid:1;)"#;
    let mut bench = Bench::with(rule, |config| config.flow.memory.0 = 1 << 20);
    let flood: Vec<_> = (0..20_000).map(|n| stranger(n).tcp(build::Segment::new(TcpFlags::SYN, n, 0), b"")).collect();
    let stats = bench.feed(&handshake()).feed(&[segment(0, b"evil-")]).feed(&flood).stats();
    assert!(stats.flows_active < 3000 && stats.flow_memory <= 1 << 20, "{stats:?}");
    assert_eq!(bench.feed(&[segment(5, b"marker")]).sids(), [1]);
}

#[test]
fn a_light_job_is_charged_for_the_whole_burst_that_it_holds() {
    let mut config = Config::default();
    config.flow.memory.0 = CAP;
    let mut tracker = Tracker::new(Arc::new(config), Schedule::default());
    let mut frames = vec![vec![0; 1500]; 200];
    frames.push(datagram(b"x"));
    let mut jobs = Vec::new();
    while tracker.has_room_for_jobs() && jobs.len() < 100 {
        jobs.extend(tracker.handle_burst(burst(&frames, START), &[Load::default()]));
    }
    assert!((1..=2).contains(&jobs.len()), "{} jobs", jobs.len());
    jobs.clear();
    assert!(tracker.has_room_for_jobs());
}

#[test]
fn queued_events_and_fragments_leave_less_for_flows_but_never_nothing() {
    let held = |events: u64, fragments: u32| {
        let mut bench = Bench::with(RULE, |config| config.flow.memory.0 = CAP);
        bench.sensor.tracker().set_outside_memory(events as usize);
        let fragment = |n| build::fragment(&stranger(n).udp(b""), n, 0, true, &[0; 1000]);
        let syn = |n| stranger(n).tcp(build::Segment::new(TcpFlags::SYN, n, 0), b"");
        bench.feed(&(0..fragments).map(fragment).chain((0..10_000).map(syn)).collect::<Vec<_>>());
        bench.stats().flow_memory * 8 / CAP
    };
    assert_eq!([held(0, 0), held(CAP / 8, 0), held(0, 3000), held(10 * CAP, 3000)], [7, 6, 5, 3], "in eighths");
}

#[test]
fn an_encrypted_flow_with_a_hole_gives_its_memory_back() {
    let behind_hole: Vec<_> = (1..40).map(|n| segment(n * 1400, &[0; 1400])).collect();
    let mut talk = greeted();
    let opening = talk.request(&tls_record(23, [0; 50])).take();
    // The flow turns opaque at the server's record, and no later packet of the client frees what it has sent.
    let last = talk.server(TcpFlags::ACK, &tls_record(23, [0; 50])).take();
    let entry_alone = Bench::new(RULE).feed(&opening).feed(&last).stats().flow_memory;
    for order in [[&behind_hole, &last], [&last, &behind_hole]] {
        let mut bench = Bench::new(RULE);
        assert_eq!(bench.feed(&opening).feed(order[0]).feed(order[1]).stats().flow_memory, entry_alone);
        assert_eq!(bench.wait(1000).stats().flow_memory, 0);
    }
}

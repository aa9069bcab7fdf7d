//! What the sensor's hot paths cost: `cargo bench --bench sensor`.
//!
//! `tracker` is the first stage alone. Each `inspect` case is a whole sensor on traffic that leans on one stage, under
//! a few thousand rules. `eve` is the writing of one record.

use std::hint::black_box;
use std::net::Ipv4Addr;
use std::sync::Arc;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use weir_packet::build::{self, Conversation, Path, Segment};
use weir_packet::{Burst, Frame, Packet, TcpFlags, Time};
use weir_rules::RuleSet;
use weir_sensor::eve::{Alert, EndReason, Event, Flow, Format};
use weir_sensor::{Config, Detector, Load, Schedule, Sensor, Tracker};
use weir_tests::traffic::interleave;

const BURST: usize = 1000;
const FLOWS: u32 = 500;
const NOW: Time = Time::new(1_750_000_000, 0);

fn path(n: u32, port: u16) -> Path {
    Path::between((Ipv4Addr::from_bits(0x0a80_0000 + n), 40_000).into(), ([198, 18, 0, 1], port).into())
}

fn word(rng: &mut fastrand::Rng, len: usize) -> String {
    std::iter::repeat_with(|| rng.lowercase()).take(len).collect()
}

/// Rules whose literals are random, so that they cost a scan and seldom a check.
fn rules() -> Arc<RuleSet> {
    let rng = &mut fastrand::Rng::with_seed(1);
    let kinds = [("tcp", ""), ("udp", ""), ("http", "http.uri;"), ("http", "file.data;")];
    let rule = |(sid, (protocol, buffer))| {
        format!("alert {protocol} any any -> any any ({buffer} content:\"{}\"; sid:{sid};)\n", word(rng, 10))
    };
    Arc::new(RuleSet::from_text((1..=4000).zip(kinds.into_iter().cycle()).map(rule).collect::<String>()))
}

fn bursts(frames: &[Vec<u8>]) -> Vec<Burst> {
    let fill = |frames: &[Vec<u8>]| {
        let mut burst = Burst::default();
        for frame in frames {
            burst.push(&Packet::decode(Frame::ethernet(frame, NOW)));
        }
        burst
    };
    frames.chunks(BURST).map(fill).collect()
}

/// Connections to `port` that each carry one exchange.
fn exchanges(port: u16, request: &str, response: &str) -> Vec<Vec<Vec<u8>>> {
    let exchange = |n| {
        Conversation::over(path(n, port))
            .open()
            .request(request.as_bytes())
            .response(response.as_bytes())
            .close()
            .take()
    };
    (0..FLOWS).map(exchange).collect()
}

fn tracker(c: &mut Criterion) {
    const PACKETS: u32 = 200_000;
    let mut group = c.benchmark_group("tracker");
    group.throughput(Throughput::Elements(PACKETS.into())).sample_size(20);
    for flows in [1000, PACKETS] {
        let mut rng = fastrand::Rng::with_seed(1);
        let ack = |_| path(rng.u32(..flows), 80).tcp(Segment::new(TcpFlags::ACK, 1, 1), b"");
        let frames: Vec<_> = (0..PACKETS).map(ack).collect();
        let mut tracker = Tracker::new(Arc::default(), Schedule::default());
        let mut deal = |bursts: Vec<Burst>| {
            for burst in bursts {
                black_box(tracker.handle_burst(burst, &[Load { queued: 0, done: u64::MAX }]));
            }
        };
        group.bench_function(format!("{flows} flows"), |b| {
            b.iter_batched(|| bursts(&frames), &mut deal, BatchSize::LargeInput)
        });
    }
}

fn inspect(c: &mut Criterion) {
    let detector = Arc::new(Detector::new(rules()).unwrap());
    let text = word(&mut fastrand::Rng::with_seed(2), 16_000);
    let request = "GET /index.html?q=1 HTTP/1.1\r\nHost: weir.test\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n";
    let response = |body: &str| format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let mut reordered = exchanges(9000, "hello", &text);
    for frames in &mut reordered {
        frames.swap(5, 12);
    }
    let datagram = |n| path(n, 9000).udp(&text.as_bytes()[..3000]);
    let cases = [
        ("raw stream", interleave(exchanges(9000, "hello", &text), 100)),
        ("reordered stream", interleave(reordered, 100)),
        ("http headers", interleave(exchanges(80, request, &response("")), 100)),
        ("http bodies", interleave(exchanges(80, request, &response(&text)), 100)),
        ("datagrams", (0..10 * FLOWS).map(|n| path(n % FLOWS, 9000).udp(&text.as_bytes()[..100])).collect()),
        ("fragments", (0..FLOWS).flat_map(|n| build::fragments(&datagram(n), 1000, n)).collect()),
    ];
    let mut group = c.benchmark_group("inspect");
    for (name, frames) in cases {
        let prepare = || (Sensor::with_detector(detector.clone(), Arc::new(Config::default())), bursts(&frames));
        let run = |(mut sensor, bursts): (Sensor, Vec<Burst>)| {
            for burst in bursts {
                sensor.handle_burst(burst, &mut |events| _ = black_box(events));
            }
            sensor.finish(&mut |events| _ = black_box(events));
            sensor
        };
        group.throughput(Throughput::Elements(frames.len() as u64)).sample_size(20);
        group.bench_function(name, |b| b.iter_batched(prepare, run, BatchSize::LargeInput));
    }
}

fn eve(c: &mut Criterion) {
    let (rules, frame) = (rules(), path(1, 53).udp(b"query"));
    let (key, client) = build::decode(&frame).flow_key();
    let flow = Flow::new(key, client, NOW);
    let mut alert = Alert::new(&rules.rules()[0].info, NOW, flow.tuple());
    alert.flow = Some((&flow, weir_rules::Direction::ToServer));
    let (mut group, mut line) = (c.benchmark_group("eve"), Vec::new());
    for (name, event) in [("alert", Event::Alert(&alert)), ("flow", Event::Flow(&flow, EndReason::Timeout))] {
        group.bench_function(name, |b| {
            b.iter(|| {
                line.clear();
                Format::default().write_eve(&mut line, black_box(&event));
            });
        });
    }
}

criterion_group!(benches, tracker, inspect, eve);
criterion_main!(benches);

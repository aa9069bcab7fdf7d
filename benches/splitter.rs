//! What each stage of the splitter costs per packet: `cargo bench --bench splitter`.
//!
//! A stage is measured as a splitter with that stage alone switched on. Subtract `balance`, which every splitter has.

use std::hint::black_box;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use weir_packet::build::{self, Conversation, Path, Segment, Wrap};
use weir_packet::{Frame, Headers, TcpFlags, Time};
use weir_rules::{HeaderRules, RuleSet};
use weir_splitter::{BalanceMode, Config, FilterMode, LocalityPolicy, Member, Pressure, Profile, Splitter};

/// As many frames as a source lends at once.
const BATCH: usize = 256;
const RULES: &str = "alert tcp any any -> any any (flags:A; window:2048; sid:1;)
                     alert ip [192.0.2.0/24,203.0.113.7] any -> $HOME_NET any (sid:2;)";

fn path(n: u32) -> Path {
    let port = [443, 80, 443, 445, 9000][n as usize % 5];
    Path::between((Ipv4Addr::from_bits(0x0a80_0000 + n), 40_000).into(), ([198, 18, 0, 1], port).into())
}

/// A thousand downloads at once, those on port 443 in TLS.
fn downloads() -> Vec<Vec<u8>> {
    let record = |kind: u8, body: &[u8]| [&[kind, 3, 3][..], &(body.len() as u16).to_be_bytes(), body].concat();
    let hello = |kind, choices: &[u8]| {
        record(22, &[&[kind, 0, 0, 35 + choices.len() as u8, 3, 3][..], &[0; 33], choices].concat())
    };
    let download = |n| {
        let mut talk = Conversation::over(path(n));
        talk.mss(500).open();
        if path(n).dst.port() == 443 {
            talk.request(&hello(1, &[0, 2, 0x13, 1, 1, 0])).response(&hello(2, &[0x13, 1, 0]));
        }
        talk.request(&record(23, &[0; 200])).response(&record(23, &[0; 16_000])).close().take().into_iter()
    };
    let (mut open, mut frames): (Vec<_>, _) = ((0..1000).map(download).collect(), Vec::new());
    let mut rng = fastrand::Rng::with_seed(1);
    while !open.is_empty() {
        let index = rng.usize(..open.len());
        match open[index].next() {
            Some(frame) => frames.push(frame),
            None => drop(open.swap_remove(index)),
        }
    }
    frames
}

/// Frames in one block of memory, as in a capture ring, offered round and round at a million a second.
struct Link {
    bytes: Vec<u8>,
    spans: Vec<(usize, usize)>,
    offered: usize,
}

impl Link {
    fn new(frames: impl IntoIterator<Item = Vec<u8>>) -> Link {
        let mut link = Link { bytes: Vec::new(), spans: Vec::new(), offered: 0 };
        for frame in frames {
            link.spans.push((link.bytes.len(), frame.len()));
            link.bytes.extend(frame);
        }
        link
    }

    /// The time that `handle` takes for so many `batches`.
    fn time(&mut self, batches: u64, mut handle: impl FnMut(&[Frame<'_>])) -> Duration {
        let (mut batch, began) = (Vec::with_capacity(BATCH), Instant::now());
        for _ in 0..batches {
            batch.clear();
            batch.extend((self.offered..self.offered + BATCH).map(|n| {
                let (start, len) = self.spans[n % self.spans.len()];
                Frame::ethernet(&self.bytes[start..start + len], Time::from_nanos(n as u64 * 1000))
            }));
            self.offered += BATCH;
            handle(&batch);
        }
        began.elapsed()
    }

    fn split(&mut self, splitter: &mut Splitter, batches: u64) -> Duration {
        self.time(batches, |batch| {
            splitter.handle_frames(batch);
            while black_box(splitter.poll_burst()).is_some() {}
        })
    }
}

/// A change to the settings under which a splitter only balances.
type Stage = fn(&mut Config);

const STAGES: [(&str, Stage); 12] = [
    ("balance", |_| ()),
    ("balance keyed", |c| c.balance.secret = Some("secret".into())),
    ("balance least-loaded", |c| c.balance.mode = BalanceMode::LeastLoaded),
    ("filter safe", |c| c.filter.mode = FilterMode::Safe),
    ("filter stateless", |c| c.filter.mode = FilterMode::Stateless),
    ("dedup", |c| c.filter.dedup = true),
    ("shunt", |c| (c.shunt.encrypted, c.shunt.protocols) = (true, Config::default().shunt.protocols)),
    ("shed", |c| c.overload.shed = true),
    ("locality td", |c| c.locality.policy = LocalityPolicy::Td),
    ("locality d", |c| c.locality.policy = LocalityPolicy::D),
    ("locality sd", |c| c.locality.policy = LocalityPolicy::Sd),
    ("defaults", |c| *c = Config::default()),
];

fn splitter(stage: Stage) -> Splitter {
    let (mut config, rules) = (Profile::Recorder.config(), RuleSet::from_text(RULES));
    stage(&mut config);
    let mut splitter = Splitter::new(config, &["a", "b", "c", "d"].map(Member::new));
    splitter.set_rules(HeaderRules::new(&rules), rules.home_net());
    splitter.report_pressure(0, Pressure::default());
    splitter
}

fn stages(criterion: &mut Criterion, name: &str, mut link: Link) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(BATCH as u64));
    for (name, stage) in STAGES {
        // Made on first use, so that a run of one benchmark does not fill every table.
        let mut warm = None;
        group.bench_function(name, |bencher| {
            let splitter = warm.get_or_insert_with(|| {
                let mut splitter = splitter(stage);
                link.split(&mut splitter, (link.spans.len() / BATCH) as u64);
                splitter
            });
            bencher.iter_custom(|batches| link.split(splitter, batches));
        });
    }
}

fn thousand_flows(criterion: &mut Criterion) {
    stages(criterion, "thousand flows", Link::new(downloads()));
}

fn million_flows(criterion: &mut Criterion) {
    let mut clients: Vec<u32> = (0..1_000_000).collect();
    let mut frames = Vec::new();
    for payload in [&[0; 32][..], &[]] {
        fastrand::Rng::with_seed(payload.len() as u64).shuffle(&mut clients);
        let segment = Segment::new(TcpFlags::ACK, 33 - payload.len() as u32, 1);
        frames.extend(clients.iter().map(|&n| path(n).tcp(segment.clone(), payload)));
    }
    stages(criterion, "million flows", Link::new(frames));
}

fn headers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("headers");
    group.throughput(Throughput::Elements(BATCH as u64));
    let plain = || (0..1000).map(|n| path(n).udp(&[0; 100]));
    let wrapped = |wrap: Wrap| Link::new(plain().map(|frame| wrap.apply(&frame)));
    for (name, mut link) in
        [("plain", Link::new(plain())), ("VLAN", wrapped(Wrap::Vlan(7))), ("VXLAN", wrapped(Wrap::Vxlan))]
    {
        let decode = |batch: &[Frame<'_>]| batch.iter().for_each(|frame| _ = black_box(Headers::decode(frame)));
        group.bench_function(format!("decode {name}"), |bencher| {
            bencher.iter_custom(|batches| link.time(batches, decode))
        });
    }
    let last_first = plain().zip(0..).flat_map(|(frame, id)| build::fragments(&frame, 56, id).into_iter().rev());
    let cases: [(_, _, Stage); 2] = [
        ("strip VXLAN", wrapped(Wrap::Vxlan), |c| c.strip.tunnels = true),
        ("fragments", Link::new(last_first), |_| ()),
    ];
    for (name, mut link, stage) in cases {
        let mut splitter = splitter(stage);
        group.bench_function(name, |bencher| bencher.iter_custom(|batches| link.split(&mut splitter, batches)));
    }
}

criterion_group!(benches, headers, thousand_flows, million_flows);
criterion_main!(benches);

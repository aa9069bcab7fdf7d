//! The kernel's shunt on a real socket, driven by hand.

use std::time::Duration;

use weir_io::{Backend, CaptureConfig, LiveCapture, Read, ShuntTable, Source, Stop};
use weir_packet::build::{self, Path, Segment, Wrap};
use weir_packet::kernel_shunt::{FlowTuple, Offer, Report, Scope};
use weir_packet::{Side, TcpFlags};
use weir_tests::hosts::{Host, Listener, Pace, host, link, replay};
use weir_tests::require;
use weir_tests::traffic::timed;

const CIPHERTEXT: [u8; 100] = [0x9c; 100];
const V4: [&str; 2] = ["10.128.0.1:4000", "198.18.0.1:443"];
const V6: [&str; 2] = ["[2001:2::1]:4000", "[2001:2::2]:443"];

struct Tap {
    sender: Host,
    receiver: Host,
    source: Box<dyn Source>,
    table: ShuntTable,
}

impl Tap {
    fn new() -> Self {
        Self::with(Backend::AfPacket, None, 1024)
    }

    fn with(backend: Backend, bpf: Option<&str>, flows: u32) -> Self {
        let (sender, receiver) = (host(), host());
        link(&sender, "out", &receiver, "tap");
        let config = CaptureConfig { backend, ring_size: "2MiB".parse().unwrap(), ..CaptureConfig::default() };
        let mut capture = LiveCapture::new(&config);
        capture.bpf = bpf;
        capture.shunted_flows = Some(flows);
        let mut open = receiver.run(|| capture.open(&["tap"], &Stop::default())).unwrap();
        Self { sender, receiver, source: open.sources.remove(0), table: open.shunt_tables.unwrap().remove(0) }
    }

    /// Offers the flow of `frame`, whose sides are both at sequence number 1000.
    fn offer(&mut self, frame: &[u8], scope: Scope) -> bool {
        self.table.offer(&Offer::new(flow_of(frame), scope, weir_io::now(), [1000; 2]))
    }

    /// The frames that reach user space.
    fn send(&mut self, frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let last = Path::new("10.128.9.9:9", "198.18.9.9:9").udp(b"the last frame");
        replay(&self.sender, "out", &timed(frames.iter().cloned().chain([last.clone()])), Pace::Unlimited);
        let mut got = Vec::new();
        weir_tests::wait_until("the last frame has come", || {
            if let Read::Frames(frames) = self.source.read(Duration::from_millis(20)).unwrap() {
                got.extend(frames.iter().map(|frame| frame.data.to_vec()));
            }
            got.pop_if(|frame| *frame == last).is_some()
        });
        got
    }

    fn ended(&mut self) -> Vec<Report> {
        let mut reports = Vec::new();
        self.table.collect_ended(&mut reports);
        reports
    }
}

fn flow_of(frame: &[u8]) -> FlowTuple {
    let packet = build::decode(frame);
    let vlans = [0, 1].map(|tag| packet.vlans().get(tag).copied().unwrap_or(0));
    FlowTuple { key: packet.flow_key().0, vlans: [vlans; 2] }
}

fn data(path: Path, seq: u32, payload: &[u8]) -> Vec<u8> {
    path.tcp(Segment::new(TcpFlags::ACK, seq, 7000), payload)
}

#[test]
fn a_listed_flow_is_dropped_and_counted_on_its_own_vlan_alone() {
    require!(Root);
    for (backend, [client, server]) in [(Backend::AfPacket, V4), (Backend::AfPacket, V6), (Backend::Libpcap, V4)] {
        let mut tap = Tap::with(backend, None, 1024);
        for wrap in [None, Some(Wrap::Vlan(7)), Some(Wrap::QinQ(8, 9))] {
            let path = Path::new(client, server);
            let tagged = |frame: Vec<u8>| wrap.map_or(frame.clone(), |wrap| wrap.apply(&frame));
            let own = [data(path, 1000, &CIPHERTEXT), data(path, 1100, &CIPHERTEXT), data(path.reversed(), 1000, b"")];
            let other_vlan = Wrap::Vlan(99).apply(&own[0]);
            let other_port = tagged(data(Path::new(&client.replace("4000", "4001"), server), 1000, &CIPHERTEXT));
            let others = [other_vlan, other_port, tagged(path.udp(&CIPHERTEXT)), Wrap::Gre.apply(&own[0])];
            let own = own.map(tagged);

            assert!(tap.offer(&own[0], Scope::Ciphertext));
            let before = weir_io::now();
            assert_eq!(tap.send(&[&own[..], &others].concat()), others);
            let report = tap.table.withdraw(&flow_of(&own[0])).unwrap();
            assert_eq!(build::decode(&own[0]).flow_key().1, Side::Low);
            let [up, down] = report.sides;
            assert_eq!((up.packets, up.bytes, up.next_seq, up.ack), (2, 2 * own[0].len() as u64, 1200, 7000));
            assert_eq!((down.packets, down.bytes, down.next_seq), (1, own[2].len() as u64, 1000));
            assert_eq!(up.window, Segment::new(TcpFlags::ACK, 0, 0).window);
            assert!(report.ended && (before..weir_io::now()).contains(&report.last));
            assert_eq!(tap.send(&own), own);
        }
    }
}

#[test]
fn what_could_begin_or_end_a_connection_ends_the_shunt_and_passes() {
    require!(Root);
    let mut tap = Tap::new();
    for [client, server] in [V4, V6] {
        let path = Path::new(client, server);
        let flagged = |flags| path.tcp(Segment::new(flags, 1100, 7000), b"");
        let first_fragment = build::fragments(&data(path, 1100, &CIPHERTEXT), 64, 1).remove(0);
        let far = data(path, 1000 + (32 << 20), &CIPHERTEXT);
        let flags = [TcpFlags::SYN, TcpFlags::FIN | TcpFlags::ACK, TcpFlags::RST, TcpFlags::SYN | TcpFlags::ACK];
        for ending in flags.map(flagged).into_iter().chain([first_fragment, far]) {
            let ordinary = data(path, 1000, &CIPHERTEXT);
            assert!(tap.offer(&ordinary, Scope::All));
            assert_eq!(tap.send(&[ordinary.clone(), ending.clone(), ordinary.clone()]), [ending, ordinary]);
            let [report] = tap.ended()[..] else { panic!("no single last report") };
            assert!(report.ended && !report.saw_plain_text && report.packets() == 1);
            // Entries are used again after a pause.
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

#[test]
fn an_offer_that_was_overtaken_by_a_new_connection_drops_nothing() {
    require!(Root);
    let (mut tap, path) = (Tap::new(), Path::new(V4[0], V4[1]));
    let request = [data(path, 1000, &CIPHERTEXT)];
    let late = Offer::new(flow_of(&request[0]), Scope::All, weir_io::now(), [1000; 2]);
    tap.send(&[path.tcp(Segment::new(TcpFlags::SYN, 999, 0), b"")]);
    assert!(tap.table.offer(&late));
    assert_eq!(tap.send(&request), request);
    assert!(matches!(tap.ended()[..], [report] if report.ended && report.packets() == 0));
}

#[test]
fn plain_text_and_quic_handshakes_end_a_shunt_of_ciphertext() {
    require!(Root);
    let (mut tap, path) = (Tap::new(), Path::new(V4[0], V4[1]));
    let text = [data(path, 1000, b"GET /etc/passwd HTTP/1.1\r\nHost: example.org\r\n\r\n")];
    for sent in [text.clone(), [data(path, 1000, &[24, 3, 2, 0, 3, 1, 0x40, 0])]] {
        assert!(tap.offer(&sent[0], Scope::Ciphertext));
        assert_eq!(tap.send(&sent), sent);
        assert!(matches!(tap.ended()[..], [report] if report.saw_plain_text));
    }
    assert!(tap.offer(&text[0], Scope::All));
    assert!(tap.send(&text).is_empty());

    let (short, long) = (path.udp(&[0x45; 40]), path.udp(&[&[0xc0, 0, 0, 0, 1], &CIPHERTEXT[..]].concat()));
    for scope in [Scope::Ciphertext, Scope::All] {
        assert!(tap.offer(&short, scope));
        assert_eq!(tap.send(&[short.clone(), long.clone(), short.clone()]), [long.clone(), short.clone()]);
        assert!(matches!(tap.ended()[..], [report] if report.packets() == 1 && !report.saw_plain_text));
    }
}

#[test]
fn where_windows_are_checked_a_segment_that_a_sensor_might_reject_ends_the_shunt() {
    require!(Root);
    let (mut tap, up, down) = (Tap::new(), Path::new(V4[0], V4[1]), Path::new(V4[1], V4[0]));
    // Each side's window is 400 bytes.
    let segment = |path: Path, seq, ack, timestamp: u32, payload: &[u8]| {
        let options = [&[1, 1, 8, 10][..], &timestamp.to_be_bytes(), &[0; 4]].concat();
        path.tcp(Segment { window: 100, options, ..Segment::new(TcpFlags::ACK, seq, ack) }, payload)
    };
    let first = [segment(up, 1000, 1000, 50, b""), segment(down, 1000, 1000, 50, &CIPHERTEXT)];
    let ordinary = [
        segment(down, 1100, 1000, 51, &CIPHERTEXT),
        segment(up, 1000, 1200, 52, b""),
        segment(down, 1100, 1000, 52, &CIPHERTEXT),
        segment(down, 1500, 1000, 53, &CIPHERTEXT),
    ];
    for (oddity, odd) in [
        ("past the window", segment(down, 1501, 1000, 53, &CIPHERTEXT)),
        ("an acknowledgment past it", segment(up, 1000, 1601, 52, b"")),
        ("an old acknowledgment", segment(up, 1000, 1199, 52, b"")),
        ("an old timestamp", segment(up, 1000, 1200, 51, b"")),
    ] {
        let mut offer = Offer::new(flow_of(&odd), Scope::Ciphertext, weir_io::now(), [1000; 2]);
        offer.window_scales = Some([2; 2]);
        assert!(tap.table.offer(&offer));
        assert_eq!(tap.send(&[&first[..], &ordinary].concat()), first, "{oddity}");
        let sent = [odd];
        assert_eq!(tap.send(&sent), sent, "{oddity}");
        let [report] = tap.ended()[..] else { panic!("{oddity} did not end the shunt") };
        let [client, server] = report.sides;
        assert_eq!((client.packets, client.ack, client.window, client.bare_timestamp), (1, 1200, 100, 52));
        assert_eq!((server.packets, server.next_seq), (3, 1600));
    }
}

#[test]
fn the_capture_filter_means_the_same_as_without_the_shunt() {
    require!(Root);
    let paths = [V4, V6, ["10.128.0.2:53", "198.18.0.1:80"]].map(|[client, server]| Path::new(client, server));
    let plain = paths.into_iter().flat_map(|path| [data(path, 1, b""), data(path, 2, &CIPHERTEXT), path.udp(b"query")]);
    let frames: Vec<_> = plain.flat_map(|frame| [Wrap::Vlan(7).apply(&frame), frame]).collect();
    for expression in [
        "tcp port 443",
        "vlan 7 and udp",
        "not ip6 and inbound",
        "greater 100",
        "tcp[4:4] % 2 = 1 or ip[2:2] / (ip[8] - 60) > 20",
        "tcp[tcpflags] & tcp-ack != 0 and tcp[((tcp[12] & 0xf0) >> 2):2] = 0x9c9c",
        "net 2001:2::/48 or portrange 50-60",
    ] {
        let expression = format!("host 10.128.9.9 or ({expression})");
        let mut tap = Tap::with(Backend::AfPacket, Some(&expression), 8);
        let classic = Listener::open(&tap.receiver, &["tap"], &CaptureConfig::default(), Some(&expression), 1);
        let got = tap.send(&frames);
        let expected = classic.into_iter().next().unwrap().finish();
        assert!(got.iter().eq(expected[..expected.len() - 1].iter().map(|(_, frame)| frame)), "{expression}");
        assert!((1..frames.len()).contains(&got.len()), "{expression}");
    }
}

#[test]
fn a_full_table_leaves_flows_to_user_space() {
    require!(Root);
    let mut tap = Tap::with(Backend::AfPacket, None, 8);
    let frame = |port| data(Path::new(&format!("10.128.0.1:{port}"), V4[1]), 1000, &CIPHERTEXT);
    let frames: Vec<_> = (1..=20).map(frame).collect();
    assert_eq!(frames.iter().filter(|frame| tap.offer(frame, Scope::All)).count(), 8);
    assert_eq!(tap.send(&frames), frames[8..]);
    let mut reports = Vec::new();
    tap.table.collect_counts(&mut reports);
    assert!(reports.len() == 8 && reports.iter().all(|report| report.packets() == 1 && !report.ended));
}

#[test]
fn a_resting_filter_passes_everything_and_trusts_no_offer_from_that_time() {
    require!(Root);
    let (mut tap, mut reports) = (Tap::new(), Vec::new());
    let frames = [data(Path::new(V4[0], V4[1]), 1000, &CIPHERTEXT)];
    assert!(tap.offer(&frames[0], Scope::All));
    tap.table.rest(&mut reports);
    assert!(reports.len() == 1 && reports[0].ended && !tap.offer(&frames[0], Scope::All));
    let stale = Offer::new(flow_of(&frames[0]), Scope::All, weir_io::now(), [1000; 2]);
    assert_eq!(tap.send(&frames), frames);
    tap.table.resume();
    assert!(tap.table.offer(&stale));
    assert_eq!(tap.send(&frames), frames);
    assert_eq!(tap.ended().len(), 1);
    assert!(tap.offer(&frames[0], Scope::All) && tap.send(&frames).is_empty());
}

//! AF_XDP sources and sinks, on veth pairs.

use weir_io::{CaptureConfig, DropReason, LiveCapture, Sink, SinkStats, Source, Stop, WhenFull, XdpSink, net};
use weir_packet::TcpFlags;
use weir_packet::build::{self, Path, Segment, Wrap};
use weir_tests::hosts::{Host, Listener, Pace, address, host, link, replay};
use weir_tests::traffic::{self, Record, frames, timed};
use weir_tests::{require, run, wait_until};

fn pair(mtu: u32) -> (Host, Host) {
    let (sender, receiver) = (host(), host());
    sender.connect("out", &receiver, "tap", mtu).unwrap();
    wait_until("the link is up", || sender.interface("out").unwrap().is_up());
    (sender, receiver)
}

fn open(host: &Host, name: &str, bpf: Option<&str>, stop: &Stop) -> weir_io::Result<Box<dyn Source>> {
    let config = CaptureConfig { ring_size: "8MiB".parse().unwrap(), ..CaptureConfig::default() };
    let mut capture = LiveCapture::new(&config);
    capture.af_xdp = true;
    capture.bpf = bpf;
    Ok(host.run(|| capture.open(&[name], stop))?.sources.remove(0))
}

fn listen(host: &Host, bpf: Option<&str>) -> Listener {
    let stop = Stop::default();
    Listener::start(open(host, "tap", bpf, &stop).unwrap(), stop)
}

fn sink(host: &Host) -> XdpSink {
    host.run(|| XdpSink::open("out", None, WhenFull::Wait(Stop::default()))).unwrap()
}

fn send(sink: &mut XdpSink, records: &[Record]) -> SinkStats {
    net::replay(&mut traffic::source(records), sink, Pace::Unlimited).unwrap();
    sink.stats()
}

fn path() -> Path {
    Path::new("10.128.0.1:4000", "198.18.0.1:9000")
}

/// Frames with tags, and of every length around the ends of chunks.
fn awkward(mtu: usize) -> Vec<Record> {
    let payload: Vec<u8> = (0..mtu).map(|at| (at % 251) as u8).collect();
    let lengths = [1742, 3790, 4054, 7630, 8150].into_iter().flat_map(|length| length - 2..length + 3);
    let long =
        lengths.chain([mtu - 28]).filter(|length| length + 28 <= mtu).map(|length| path().udp(&payload[..length]));
    timed(long.chain([Wrap::Vlan(7), Wrap::QinQ(8, 9)].map(|wrap| wrap.apply(&path().udp(b"tagged")))))
}

#[test]
fn frames_of_any_length_are_captured_whole_with_their_times() {
    require!(Root);
    for mtu in [1500, 3000, 9000] {
        let (sender, receiver) = pair(mtu);
        let (listener, before) = (listen(&receiver, None), weir_io::now());
        let records = [traffic::sample(20), awkward(mtu as usize)].concat();
        replay(&sender, "out", &records, Pace::PacketsPerSecond(20e3));
        let sent = weir_io::now();
        let got = listener.finish();
        assert!(frames(&got) == frames(&records), "{} of {} frames at an MTU of {mtu}", got.len(), records.len());
        assert!(got.iter().all(|(time, _)| *time > before) && got[0].0 < sent);
    }
}

#[test]
fn every_queue_is_read_and_frames_keep_their_order() {
    require!(Root, Program("ip"));
    let host = host();
    let queues = "numtxqueues 4 numrxqueues 4";
    run(host.command("ip").args(format!("link add out {queues} type veth peer name tap {queues}").split(' ')))
        .success();
    for name in ["out", "tap"] {
        run(host.command("ip").args(["link", "set", name, "addrgenmode", "none"])).success();
        host.interface(name).unwrap().set_up(true).unwrap();
    }
    wait_until("the link is up", || host.interface("out").unwrap().is_up());
    let stop = Stop::default();
    let source = open(&host, "tap", None, &stop).unwrap();
    // Each sink takes a queue of its own, which leads to the same queue of the peer.
    let mut sinks = [(); 4].map(|()| sink(&host));
    let records = timed((0..100u8).map(|n| path().udp(&[n])));
    for (turn, record) in records.chunks(1).enumerate() {
        send(&mut sinks[turn % 4], record);
    }
    assert!(frames(&Listener::start(source, stop).finish()) == frames(&records));
    let fifth = host.run(|| XdpSink::open("out", None, WhenFull::Drop)).err().unwrap().to_string();
    assert!(fifth.contains("out") && fifth.contains("another AF_XDP socket has its queue"), "{fifth}");
}

#[test]
fn what_is_dropped_or_filtered_is_counted() {
    require!(Root);
    let ((sender, receiver), stop) = (pair(1500), Stop::default());
    let source = open(&receiver, "tap", Some("udp[8] & 1 = 0"), &stop).unwrap();
    replay(&sender, "out", &timed((0..5000u32).map(|n| path().udp(&[n as u8]))), Pace::PacketsPerSecond(50e3));
    let (got, stats) = Listener::start(source, stop).finish_with_stats();
    assert_eq!((got.len(), stats.bpf_filtered, stats.dropped), (2048, 2048, 5000 - 4096));
}

#[test]
fn an_interface_that_this_machine_needs_is_refused() {
    require!(Root);
    let (_sender, receiver) = pair(1500);
    let refusal = |name| open(&receiver, name, None, &Stop::default()).err().unwrap().to_string();
    let first = listen(&receiver, None);
    assert!(refusal("tap").contains("XDP program already"), "{}", refusal("tap"));
    first.finish();
    address(&receiver, "tap", "192.0.2.2/24");
    assert!(refusal("tap").contains("has the address 192.0.2.2"), "{}", refusal("tap"));
    assert!(refusal("lo").contains("not Ethernet"), "{}", refusal("lo"));
}

#[test]
fn the_sink_sends_frames_of_any_length_whole() {
    require!(Root);
    for mtu in [1500, 9000] {
        let (sender, receiver) = pair(mtu);
        let listener = Listener::on(&receiver, "tap");
        // More than the sink's memory holds at once.
        let records = [traffic::sample(200), awkward(mtu as usize)].concat();
        let stats = send(&mut sink(&sender), &records);
        let bytes = records.iter().map(|(_, frame)| frame.len() as u64).sum();
        assert_eq!(stats, SinkStats { packets: records.len() as u64, bytes, ..SinkStats::default() });
        assert!(frames(&listener.finish()) == frames(&records));
    }
}

#[test]
fn the_sink_cuts_long_tcp_and_counts_what_it_cannot_send() {
    require!(Root, Program("ip"));
    let (sender, receiver) = pair(1500);
    let (listener, mut sink) = (Listener::on(&receiver, "tap"), sink(&sender));
    let long = [path().tcp(Segment::new(TcpFlags::ACK, 1, 1), &[7; 20_000]), path().udp(&[7; 2000])];
    let stats = send(&mut sink, &timed(long));
    assert_eq!((stats.packets, stats.segmented, stats.dropped[DropReason::Oversize]), (1, 1, 1));
    let joined: Vec<u8> =
        listener.finish().iter().flat_map(|(_, frame)| build::decode(frame).payload().to_vec()).collect();
    assert!(joined == [7; 20_000]);

    run(receiver.command("ip").args("link set tap mtu 1000".split(' '))).success();
    let stats = send(&mut sink, &timed([1400, 10, 1400, 1400, 10].map(|length| path().udp(&vec![0; length]))));
    assert_eq!((stats.packets, stats.dropped[DropReason::Failed], stats.queued), (1 + 2, 3, 0));
}

#[test]
fn both_ends_resume_when_the_interface_comes_back_or_is_made_again() {
    require!(Root);
    let (sender, receiver) = pair(1500);
    // Opening again happens on the thread that reads or sends, which in Weir never leaves its namespace.
    let stop = Stop::default();
    let source = open(&receiver, "tap", None, &stop).unwrap();
    let listener = receiver.run(|| Ok(Listener::start(source, stop))).unwrap();
    let (mut sink, mut offered) = (sink(&sender), 0);
    let mut send_one = || {
        offered += 1;
        sender.run(|| Ok(send(&mut sink, &timed([path().udp(b"probe")])))).unwrap()
    };
    let tap = receiver.interface("tap").unwrap();
    let outages: [[&dyn Fn(); 2]; 2] = [
        [&|| tap.set_up(false).unwrap(), &|| tap.set_up(true).unwrap()],
        [&|| receiver.run(|| net::delete_link("tap")).unwrap(), &|| link(&sender, "out", &receiver, "tap")],
    ];
    for [begin, end] in outages {
        let down = send_one().dropped[DropReason::LinkDown];
        begin();
        wait_until("the sink finds the link down", || send_one().dropped[DropReason::LinkDown] > down);
        end();
        let before = listener.count();
        wait_until("a frame arrives", || send_one().packets > 0 && listener.count() > before);
    }
    let stats = send_one();
    assert_eq!(stats.packets + stats.dropped.total() + stats.queued, offered);
}

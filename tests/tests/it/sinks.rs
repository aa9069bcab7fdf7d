//! The sinks that send on sockets.

use std::collections::{BTreeMap, BTreeSet};

use weir_io::{CaptureConfig, DropReason, IfaceSink, Sink, Stop, VxlanSink, WhenFull};
use weir_packet::build::{self, Segment};
use weir_packet::{LinkType, TcpFlags, Time};
use weir_tests::frames::{burst, burst_of, to_server};
use weir_tests::hosts::{Host, Listener, address, bare_host, link, pair};
use weir_tests::traffic::{self, frames};
use weir_tests::{require, run, wait_until};

/// A sender with `out`, and a listener at the other end.
fn wire() -> (Host, Host, Listener) {
    let (sender, receiver) = pair();
    let listener = Listener::on(&receiver, "tap");
    (sender, receiver, listener)
}

#[test]
fn frames_get_the_sensors_address_and_other_links_get_an_ethernet_header() {
    require!(Root);
    let ((sender, _receiver, listener), frame) = (wire(), to_server().udp(b"payload"));
    let mut sink = sender.run(|| IfaceSink::open("out", "02:00:00:00:00:99".parse().ok(), WhenFull::Drop)).unwrap();
    for burst in [
        burst([&frame[..]], Time::ZERO),
        burst_of(LinkType::RAW, [&frame[14..]], Time::ZERO),
        burst_of(LinkType(147), [&frame[..]], Time::ZERO),
    ] {
        sink.send(&burst).unwrap();
    }
    let got = listener.finish();
    assert!(got.iter().all(|(_, got)| got[..6] == [2, 0, 0, 0, 0, 0x99] && got[12..] == frame[12..]));
    assert_eq!((got.len(), sink.stats().packets, sink.stats().dropped[DropReason::LinkType]), (2, 2, 1));
}

#[test]
fn long_tcp_is_segmented_and_other_long_frames_are_counted_never_cut() {
    require!(Root);
    let ((sender, _receiver, listener), data) = (wire(), [b'x'; 60_000]);
    let mut sink = sender.run(|| IfaceSink::open("out", None, WhenFull::Drop)).unwrap();
    let (tcp, udp) = (to_server().tcp(Segment::new(TcpFlags::ACK, 1, 1), &data), to_server().udp(&data[..1473]));
    sink.send(&burst([&udp[..], &tcp], Time::ZERO)).unwrap();
    let got = listener.finish();
    assert!(got.iter().flat_map(|(_, frame)| build::decode(frame).payload()).eq(&data));
    let stats = sink.stats();
    assert_eq!((got.len(), stats.packets, stats.segmented, stats.dropped[DropReason::Oversize]), (42, 1, 1, 1));
}

#[test]
fn a_slow_link_makes_a_live_sink_drop_and_file_input_wait() {
    require!(Root, Program("tc"));
    let frame = to_server().udp(&[0; 1000]);
    for (when_full, rate, loses) in
        [(WhenFull::Drop, "8kbit", true), (WhenFull::Wait(Stop::default()), "40mbit", false)]
    {
        let (sender, _receiver, listener) = wire();
        let shape = format!("qdisc add dev out root tbf rate {rate} burst 20000 limit 20000");
        run(sender.command("tc").args(shape.split(' '))).success();
        let mut sink = sender.run(|| IfaceSink::open("out", None, when_full)).unwrap();
        sink.send(&burst([&frame[..]; 500], Time::ZERO)).unwrap();
        sink.finish().unwrap();
        let stats = sink.stats();
        assert_eq!((stats.packets + stats.dropped[DropReason::Full], stats.packets < 500), (500, loses), "{stats:?}");
        listener.wait_for(if loses { 1 } else { 500 });
    }
}

#[test]
fn a_sink_counts_while_its_link_is_gone_and_then_resumes() {
    require!(Root);
    let ((sender, receiver, _), frame) = (wire(), to_server().udp(b"payload"));
    let mut sink = sender.run(|| IfaceSink::open("out", None, WhenFull::Drop)).unwrap();
    sender.run(|| weir_io::net::delete_link("out")).unwrap();
    wait_until("the sink notices", || !sink.is_up());
    sink.send(&burst([&frame[..]], Time::ZERO)).unwrap();
    link(&sender, "out", &receiver, "tap");
    let listener = Listener::on(&receiver, "tap");
    sink.send(&burst([&frame[..]], Time::ZERO)).unwrap();
    assert_eq!((listener.finish().len(), sink.stats().dropped[DropReason::LinkDown]), (1, 1));
}

#[test]
fn vxlan_carries_full_size_frames_unchanged_with_a_source_port_per_flow() {
    require!(Root);
    let records = [traffic::sample(40), traffic::timed([to_server().udp(&[7; 1472])])].concat();
    for (from, to, socket) in
        [("192.0.2.1/24", "192.0.2.2/24", "192.0.2.2:4789"), ("2001:db8::1/64", "2001:db8::2/64", "[2001:db8::2]:4789")]
    {
        let (sender, receiver) = (bare_host(), bare_host());
        link(&sender, "out", &receiver, "tap");
        address(&sender, "out", from);
        address(&receiver, "tap", to);
        let inner =
            Listener::open(&receiver, &[&format!("vxlan:{socket}")], &CaptureConfig::default(), None, 1).remove(0);
        let (outer, own) = (Listener::on(&receiver, "tap"), Listener::on(&sender, "out"));
        let mut sink = sender.run(|| VxlanSink::open(socket.parse().unwrap(), 9, WhenFull::Drop)).unwrap();
        // The first frame waits while the neighbour is found, and the kernel holds only a few more meanwhile.
        sink.send(&burst(frames(&records[..1]), Time::ZERO)).unwrap();
        inner.wait_for(1);
        sink.send(&burst(frames(&records[1..]), Time::ZERO)).unwrap();
        inner.wait_for(records.len());
        assert!(frames(&inner.finish()) == frames(&records));
        assert!(own.finish().iter().all(|(_, frame)| build::decode(frame).tunnel().is_none()), "a feedback loop");

        let mut ports = BTreeMap::<_, BTreeSet<u16>>::new();
        for (_, frame) in outer.finish() {
            let packet = build::decode(&frame).through_first_fragment();
            if packet.tunnel().is_some() {
                let outer = packet.at_depth(0).ip_payload();
                ports.entry(packet.flow_key().0).or_default().insert(u16::from_be_bytes([outer[0], outer[1]]));
            }
        }
        assert!(ports.values().all(|ports| ports.len() == 1));
        assert!(ports.values().flatten().collect::<BTreeSet<_>>().len() > 24);
    }
}

#[test]
fn vxlan_waits_for_a_slow_link_and_ignores_a_closed_port() {
    require!(Root, Program("tc"));
    let ((sender, receiver, listener), frame) = (wire(), to_server().udp(&[0; 1000]));
    address(&sender, "out", "192.0.2.1/24");
    address(&receiver, "tap", "192.0.2.2/24");
    run(sender.command("tc").args("qdisc add dev out root tbf rate 40mbit burst 20000 limit 20000".split(' ')))
        .success();
    let open = || VxlanSink::open("192.0.2.2:4789".parse().unwrap(), 1, WhenFull::Wait(Stop::default()));
    let mut sink = sender.run(open).unwrap();
    let arrived = || listener.records().iter().filter(|(_, frame)| build::decode(frame).is_udp()).count();
    for (count, total) in [(1, 1), (500, 501)] {
        sink.send(&burst(vec![&frame[..]; count], Time::ZERO)).unwrap();
        wait_until("all have arrived", || arrived() == total);
    }
    sink.finish().unwrap();
    assert_eq!(sink.stats().packets, 501);
}

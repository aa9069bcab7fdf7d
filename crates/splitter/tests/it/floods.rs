//! Each flood stays under its cap, and a conversation in the middle of it reaches one sensor whole.

use std::time::Duration;

use weir_packet::build::{Conversation, Segment, Wrap, decode, fragment};
use weir_packet::{Frame, TcpFlags, Time};
use weir_splitter::{BalanceMode, Limit};

use crate::rig::{MS, Rig, path};

/// Sends `rounds` thousands of `flood`, with a step of an attack after each. Returns the most packets held at once.
fn survive(rig: &mut Rig, rounds: u32, flood: impl Fn(u32) -> Vec<Vec<u8>>) -> u64 {
    let mut attack = Conversation::over(path(4_000_000, 8080));
    rig.send(&attack.open().request(&[b'a'; 300]).take());
    let (mut got, mut held) = (Vec::new(), 0);
    for round in 0..rounds {
        rig.send(&(round * 1000..(round + 1) * 1000).flat_map(&flood).collect::<Vec<_>>());
        got.extend(
            rig.send(&attack.request(b"b").take()).take().into_iter().filter(|sent| sent.packet().dst_port() == 8080),
        );
        held = held.max(rig.counters().held);
    }
    got.extend(rig.flush().into_iter().filter(|sent| sent.packet().dst_port() == 8080));
    assert!(got.iter().all(|sent| sent.sensor == got[0].sensor));
    assert_eq!(got.iter().map(|sent| sent.packet().payload().len()).sum::<usize>(), 300 + rounds as usize);
    assert_eq!(rig.counters().dropped.total(), 0);
    held
}

#[test]
fn a_syn_flood_evicts_its_own_flows() {
    let mut rig = Rig::new(4, |c| (c.flows.max, c.balance.mode) = (2000, BalanceMode::LeastLoaded));
    survive(&mut rig, 30, |n| vec![path(n, 80).tcp(Segment::new(TcpFlags::SYN, n, 0), &[])]);
    let counters = rig.counters();
    assert_eq!(counters.sensors.iter().map(|sensor| sensor.live_flows).sum::<u64>(), 2000);
    assert_eq!((counters.flows, counters.limits.get(Limit::FlowEvicted)), (30_001, 28_001));
}

#[test]
fn the_flows_of_a_flood_go_soon_after_they_expire() {
    let mut rig = Rig::new(1, |c| c.flows.timeout = 2000 * MS);
    rig.send(&Vec::from_iter((0..60_000).map(|n| path(n, 9000).udp(b"x"))));
    let mut live_after = |time| rig.wait(time * MS).counters().sensors[0].live_flows;
    assert_eq!([live_after(1900), live_after(1600)], [60_000, 0]);
}

#[test]
fn fragments_that_never_complete_are_let_go() {
    for offset in [0, 800] {
        let mut rig = Rig::plain(4);
        let held = survive(&mut rig, 90, |n| vec![fragment(&path(n, 9000).udp(&[]), n, offset, true, &[0; 8])]);
        assert!(rig.counters().limits.get(Limit::DatagramEvicted) > 20_000 && held < 90_000);
    }
}

#[test]
fn pieces_of_one_datagram_cannot_fill_memory() {
    let piece = fragment(&path(0, 9000).udp(&[]), 1, 800, true, &[0; 1400]);
    assert!(survive(&mut Rig::plain(4), 40, |_| vec![piece.clone()]) * 1400 < 33 << 20);
}

#[test]
fn held_acks_are_capped() {
    let mut rig = Rig::new(1, |c| (c.filter.ack_hold, c.locality.timeout) = (60_000 * MS, 60_000 * MS));
    let held = survive(&mut rig, 140, |n| vec![path(n, 80).tcp(Segment::new(TcpFlags::ACK, 1, 1), &[]); 2]);
    assert!(rig.counters().limits.get(Limit::AckReleased) > 0 && held < 140_000);
}

#[test]
fn nested_tunnels_are_forwarded() {
    let nested = (0..60).fold(path(0, 9000).udp(b"x"), |frame, _| Wrap::IpInIp.apply(&frame));
    let mut rig = Rig::plain(4);
    survive(&mut rig, 2, |_| vec![nested.clone()]);
    assert_eq!(rig.counters().unparsed.total(), 2000);
}

#[test]
fn wild_timestamps_lose_nothing_and_stop_no_timer() {
    let (mut rig, mut rng) = (Rig::plain(2), fastrand::Rng::with_seed(1));
    let talk = Conversation::over(path(0, 80)).open().mss(10).response(&[7; 20_000]).take();
    for frame in &talk {
        let time = [Time::ZERO, Time::MAX, Time::from_nanos(rng.u64(..)), rig.now][rng.usize(..4)];
        rig.splitter.handle_frames(&[Frame::ethernet(frame, time)]);
    }
    assert_eq!(rig.flush().iter().map(|sent| sent.packet().payload().len()).sum::<usize>(), 20_000);
    rig.now = Time::new(5, 0);
    assert_eq!(rig.send(&[path(1, 9000).udp(b"x")]).wait(Duration::from_millis(100)).take().len(), 1);
}

#[test]
fn damaged_traffic_is_accounted_for_with_every_stage_on() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rig = Rig::new(3, |c| {
        (c.filter.dedup, c.shunt.encrypted, c.shunt.log, c.strip.vlan, c.strip.tunnels) =
            (true, true, true, true, true);
        c.flows.max = 50;
    });
    let mut seeds = Vec::new();
    for path in [path(0, 443), path(3, 22)] {
        let talk =
            Conversation::over(path).open().request(&[22, 3, 1, 0, 60, 1]).response(b"SSH-2.0-x\n").close().take();
        seeds.extend(talk.iter().map(|frame| Wrap::Vxlan.apply(&Wrap::Vlan(1).apply(frame))).chain(talk.clone()));
        seeds.extend(weir_packet::build::fragments(&path.udp(&[0xc0; 90]), 32, 1));
        seeds.push(path.unreachable(&talk[0]));
    }
    for _ in 0..1000 {
        let damage = |_| {
            let mut frame = rng.choice(&seeds).unwrap().clone();
            let at = rng.usize(..frame.len());
            frame[at] = rng.u8(..);
            frame.truncate(rng.usize(..frame.len() * 8));
            frame
        };
        let batch: Vec<_> = (0..100).map(damage).collect();
        rig.send(&batch)
            .wait(rng.u32(..20) * MS)
            .take()
            .iter()
            .for_each(|sent| assert!(decode(&sent.frame).payload().len() < 200));
    }
    rig.flush();
    assert_eq!(rig.counters().dropped.total(), 0);
}

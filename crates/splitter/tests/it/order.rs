//! The promise, on random traffic under random changes: a conversation stays on one sensor and in order, except that a
//! bare ACK may be late or replaced, and no data passes the last window that the sensor was shown.

use std::collections::HashMap;
use std::time::Duration;

use bytesize::ByteSize;
use fastrand::Rng;
use weir_packet::build::{Path, Segment, decode};
use weir_packet::{Packet, TcpFlags};
use weir_splitter::{BalanceMode, Config, FilterMode, Filtered, LocalityPolicy};

use crate::rig::{Rig, Sent, config, members, path};

/// Two well-behaved ends, with odd windows and scales, and sequence numbers that wrap.
struct Talk {
    paths: [Path; 2],
    next: [u32; 2],
    /// The right edge of the window that each has offered.
    edge: [u32; 2],
    scale: u8,
    frames: Vec<Vec<u8>>,
}

impl Talk {
    fn generate(rng: &mut Rng, path: Path) -> (Vec<Vec<u8>>, u8) {
        let next = [u32::MAX - rng.u32(..50_000), rng.u32(..)];
        let mut talk =
            Talk { paths: [path, path.reversed()], next, edge: [0; 2], scale: rng.u8(..4), frames: Vec::new() };
        talk.send(rng, 0, TcpFlags::SYN, 0);
        talk.send(rng, 1, TcpFlags::SYN | TcpFlags::ACK, 0);
        talk.send(rng, 0, TcpFlags::ACK, 0);
        let mut sender = 0;
        for _ in 0..rng.usize(..120) {
            sender ^= usize::from(rng.u8(..12) == 0);
            match talk.edge[1 - sender].wrapping_sub(talk.next[sender]).min(rng.u32(1..1400)) {
                len if len > 0 && rng.u8(..3) > 0 => talk.send(rng, sender, TcpFlags::ACK, len),
                _ => talk.send(rng, 1 - sender, TcpFlags::ACK, 0),
            }
        }
        if rng.bool() {
            talk.send(rng, sender, TcpFlags::FIN | TcpFlags::ACK, 0);
            talk.send(rng, 1 - sender, TcpFlags::RST | TcpFlags::ACK, 0);
        }
        // Some are picked up in mid-stream.
        let start = if rng.u8(..4) == 0 { 3 } else { 0 };
        (talk.frames.split_off(start), talk.scale)
    }

    fn send(&mut self, rng: &mut Rng, from: usize, flags: TcpFlags, len: u32) {
        let syn = flags.contains(TcpFlags::SYN);
        let (ack, window) = (self.next[1 - from], rng.u16(300..3000));
        let options = if syn { vec![1, 3, 3, self.scale] } else { Vec::new() };
        self.frames.push(
            self.paths[from].tcp(Segment { flags, seq: self.next[from], ack, window, options }, &vec![0; len as usize]),
        );
        self.edge[from] = ack.wrapping_add(u32::from(window) << if syn { 0 } else { self.scale });
        self.next[from] =
            self.next[from].wrapping_add(len + u32::from(flags.intersects(TcpFlags::SYN | TcpFlags::FIN)));
    }
}

fn random_config(rng: &mut Rng) -> Config {
    config(|c| {
        c.filter.mode = if rng.u8(..8) == 0 { FilterMode::Off } else { FilterMode::Safe };
        c.balance.mode = if rng.bool() { BalanceMode::Hash } else { BalanceMode::LeastLoaded };
        c.locality.policy =
            [LocalityPolicy::Td, LocalityPolicy::D, LocalityPolicy::Sd, LocalityPolicy::Off][rng.usize(..4)];
        c.locality.buffers = rng.usize(1..20);
        c.locality.size = ByteSize(1 << rng.u32(8..19));
        c.locality.timeout = Duration::from_micros(1 << rng.u32(6..18));
    })
}

fn is_bare_ack(packet: &Packet) -> bool {
    packet.payload_len() == 0 && packet.tcp().is_some_and(|tcp| tcp.flags() == TcpFlags::ACK)
}

/// Checks what a sensor got of one conversation.
fn check(offered: &[Vec<u8>], scale: u8, got: &[&Sent]) {
    let firm = |frame: &&Vec<u8>| !is_bare_ack(&decode(frame));
    assert!(offered.iter().filter(firm).eq(got.iter().map(|sent| &sent.frame).filter(firm)));
    let mut shown: [Option<u32>; 2] = [None; 2];
    for (at, sent) in got.iter().enumerate() {
        let (packet, side) = (sent.packet(), sent.packet().flow_key().1);
        for early in got[..at].iter().filter(|early| early.time > sent.time) {
            assert!(is_bare_ack(&packet) && early.packet().flow_key().1 != side, "overtaken");
            assert!(early.packet().tcp().unwrap().flags() == TcpFlags::ACK, "overtaken by the end");
        }
        let tcp = packet.tcp().unwrap();
        if let Some(edge) = shown[side.other().index()].filter(|_| packet.payload_len() > 0) {
            assert!(
                edge.wrapping_sub(tcp.seq().wrapping_add(packet.payload_len())).cast_signed() >= 0,
                "past the window"
            );
        }
        let scale = if tcp.flags().contains(TcpFlags::SYN) { 0 } else { scale };
        shown[side.index()] = Some(tcp.ack().wrapping_add(u32::from(tcp.window()) << scale));
    }
    // The last word of each side is never lost.
    for port in [decode(&offered[0]).src_port(), decode(&offered[0]).dst_port()] {
        let from = |frame: &&Vec<u8>| decode(frame).src_port() == port;
        assert_eq!(offered.iter().rfind(from), got.iter().map(|sent| &sent.frame).rfind(from));
    }
}

#[test]
fn conversations_stay_whole_and_in_order() {
    let mut merged = 0;
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        // With the table too small, flows are forgotten, and only a steady hash keeps them on their sensor.
        let forgetful = seed % 5 == 0;
        let mut rig = Rig::new(3, |c| if forgetful { c.flows.max = 6 } else { *c = random_config(&mut rng) });
        let paths = (0..12).map(|n| path(n, [80, 443, 21, 9000, 61_000][n as usize % 5]));
        let talks: Vec<_> = paths.map(|path| Talk::generate(&mut rng, path)).collect();
        let mut queues: Vec<_> = talks.iter().map(|talk| talk.0.iter()).collect();
        while queues.iter().any(|queue| queue.len() > 0) {
            let batch: Vec<_> = (0..rng.usize(..60)).filter_map(|_| queues[rng.usize(..12)].next().cloned()).collect();
            rig.send(&batch).wait(Duration::from_micros(1 << rng.u32(..17)));
            match rng.u8(..20) {
                0 if !forgetful => rig.splitter.reconfigure(random_config(&mut rng)),
                1 if !forgetful => rig.splitter.set_members(&members(rig.counters().sensors.len() + 1)),
                _ => {}
            }
        }
        let sent = rig.flush();
        let mut got: HashMap<_, Vec<_>> = HashMap::new();
        sent.iter().for_each(|sent| got.entry(sent.packet().flow_key().0).or_default().push(sent));
        for (offered, scale) in talks.iter().filter(|talk| !talk.0.is_empty()) {
            let got = &got[&decode(&offered[0]).flow_key().0];
            assert!(got.iter().all(|sent| sent.sensor == got[0].sensor), "seed {seed}");
            check(offered, *scale, got);
        }
        merged += rig.counters().filtered.get(Filtered::MergedAck);
    }
    assert!(merged > 3000, "{merged}");
}

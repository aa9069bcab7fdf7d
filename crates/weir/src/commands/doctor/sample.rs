//! A short look at the traffic.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use weir_io::{CaptureConfig, Read, SourceStats, Stop};
use weir_packet::{FlowKey, Frame, Packet, TcpFlags, Time};

use crate::text::{count, percent, scaled};

/// The sample ends after this many packets, which bounds its tables.
const MAX_PACKETS: u64 = 1_000_000;
/// A mirror port's second copy comes within microseconds, and a retransmission much later.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(3);
/// An Ethernet header and two VLAN tags, which the MTU does not count.
const LINK_HEADERS: u32 = 22;

#[derive(Default)]
pub(super) struct Sample {
    pub(super) elapsed: Duration,
    pub(super) source: SourceStats,
    pub(super) packets: u64,
    bytes: u64,
    pub(super) duplicates: u64,
    /// Those of the duplicates that came on another VLAN than their original.
    pub(super) duplicates_across_vlans: u64,
    pub(super) bad_checksums: u64,
    pub(super) above_mtu: u64,
    flows: HashMap<FlowKey, Flow>,
    /// For the hash of each packet, its latest time and the hash of its VLANs.
    last_seen: HashMap<u64, (Time, u64)>,
    hasher: RandomState,
}

#[derive(Default)]
struct Flow {
    heard: [bool; 2],
    /// An acknowledgment proves that the other side has spoken, whether or not we heard it.
    has_ack: bool,
}

impl Sample {
    pub(super) fn take(interfaces: &[String], length: Duration, mtu: u32) -> weir_io::Result<Self> {
        let (mut sample, stop) = (Self::default(), Stop::default());
        let mut source = weir_io::open_live(interfaces, &CaptureConfig::default(), None, 1, &stop)?.remove(0);
        tracing::info!("sampling {} for {}", interfaces.join(", "), humantime::format_duration(length));
        let start = Instant::now();
        while sample.packets < MAX_PACKETS {
            if start.elapsed() >= length {
                stop.request();
            }
            match source.read(length)? {
                Read::Frames(frames) => {
                    for &frame in frames {
                        sample.add(frame, mtu);
                    }
                }
                Read::Idle => {}
                Read::End => break,
            }
        }
        Ok(Self { elapsed: start.elapsed().min(length), source: source.stats(), ..sample })
    }

    pub(super) fn add(&mut self, frame: Frame<'_>, mtu: u32) {
        self.packets += 1;
        self.bytes += u64::from(frame.wire_len);
        self.above_mtu += u64::from(frame.wire_len > mtu + LINK_HEADERS);
        let packet = Packet::decode(frame);
        if !packet.is_ip() {
            return;
        }
        self.bad_checksums += u64::from(!packet.checksums_ok());

        // A copy may have other MAC addresses, tags and TTL.
        let identity = self.hasher.hash_one((packet.src(), packet.dst(), packet.ip_id(), packet.ip_payload()));
        let vlans = self.hasher.hash_one(packet.vlans());
        if let Some((time, earlier_vlans)) = self.last_seen.insert(identity, (frame.time, vlans))
            && frame.time - time <= DUPLICATE_WINDOW
        {
            self.duplicates += 1;
            self.duplicates_across_vlans += u64::from(vlans != earlier_vlans);
        }

        let is_to_group = frame.data.first().is_some_and(|first| first & 1 == 1);
        if packet.has_ports() && !is_to_group {
            let (key, side) = packet.flow_key();
            let flow = self.flows.entry(key).or_default();
            flow.heard[side.index()] = true;
            let flags = packet.tcp().map(|tcp| tcp.flags()).unwrap_or_default();
            flow.has_ack |= flags.contains(TcpFlags::ACK) && !flags.contains(TcpFlags::RST);
        }
    }

    /// How many flows were heard from one side only, and of how many.
    ///
    /// Scans and syslog are one-sided by nature, so only established TCP is counted, if there is any.
    pub(super) fn one_sided(&self) -> (u64, u64) {
        let has_tcp = self.flows.values().any(|flow| flow.has_ack);
        let counted = || self.flows.values().filter(|flow| flow.has_ack || !has_tcp);
        (counted().filter(|flow| flow.heard != [true; 2]).count() as u64, counted().count() as u64)
    }

    pub(super) fn rows(&self) -> Vec<(&'static str, String)> {
        let share = |part, whole| format!("{} of {} ({})", count(part), count(whole), percent(part, whole));
        let (seconds, (one_sided, flows)) = (self.elapsed.as_secs_f64(), self.one_sided());
        let rate = scaled(8.0 * self.bytes as f64 / seconds, "bit/s");
        vec![
            ("sampled", format!("{} packets in {seconds:.1} s, {rate}", count(self.packets))),
            ("flows seen one way", share(one_sided, flows)),
            ("second copies", share(self.duplicates, self.packets)),
            ("wrong checksums", share(self.bad_checksums, self.packets)),
            ("above the MTU", share(self.above_mtu, self.packets)),
            ("missed by this sample", count(self.source.dropped)),
        ]
    }
}

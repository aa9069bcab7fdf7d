//! The true totals of shunted flows, which a sensor's own flow log cannot have.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::SystemTime;

use serde::Serialize;
use weir_flow::{FlowId, PerFlow, Table};
use weir_packet::kernel_shunt::Report;
use weir_packet::{FlowKey, Packet, Side, TcpFlags, Time};

use crate::counters::{Filtered, Reason};
use crate::flow::Flow;

/// Stops records from piling up if nobody collects them.
const MAX_ENDED: usize = 1 << 16;

/// A shunted flow that has ended. Bytes are those on the wire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ShuntedFlow {
    /// The end that sent the first packet seen.
    pub client: SocketAddr,
    /// The other end.
    pub server: SocketAddr,
    /// The IP protocol number.
    pub protocol: u8,
    /// Why it was shunted, as in the counters.
    pub reason: &'static str,
    /// The time of its first packet.
    #[serde(with = "humantime_serde")]
    pub start: SystemTime,
    /// The time of its last.
    #[serde(with = "humantime_serde")]
    pub end: SystemTime,
    /// All packets from the client.
    pub pkts_toserver: u64,
    /// All packets from the server.
    pub pkts_toclient: u64,
    /// All bytes from the client.
    pub bytes_toserver: u64,
    /// All bytes from the server.
    pub bytes_toclient: u64,
    /// The packets that no sensor got.
    pub pkts_shunted: u64,
    /// Their bytes.
    pub bytes_shunted: u64,
}

/// Why the splitter has finished with a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlowEnd {
    /// It was silent for `flows.timeout`.
    Timeout,
    /// It made room for another.
    Evicted,
    /// A new connection took its ports.
    Reused,
    /// The splitter finished first.
    Shutdown,
}

/// A [`ShuntedFlow`], and what else a sensor's flow record would say of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlowTotals {
    /// Its ends and counts.
    pub flow: ShuntedFlow,
    /// Its key.
    pub key: FlowKey,
    /// Which side of the key is the client.
    pub client: Side,
    /// The type and code of its first packet, if that was ICMP.
    pub icmp: Option<[u8; 2]>,
    /// The outer and the inner VLAN id of the client's packets, each 0 if there is none.
    pub vlans: [u16; 2],
    /// Every TCP flag that the client and the server set, in the packets that the kernel did not drop.
    pub tcp_flags: [u8; 2],
    /// Whether both ends had finished the connection, or one had reset it.
    pub is_closed: bool,
    /// Why it is reported now.
    pub end: FlowEnd,
}

#[derive(Clone, Copy, Default)]
struct Count {
    packets: u64,
    bytes: u64,
}

impl Count {
    fn add(&mut self, packets: u64, bytes: u64) {
        self.packets += packets;
        self.bytes += bytes;
    }
}

#[derive(Default)]
struct Record {
    client: Option<Side>,
    icmp: Option<[u8; 2]>,
    reason: Option<Filtered>,
    tcp_flags: [u8; 2],
    start: Time,
    end: Time,
    sent: [Count; 2],
    shunted: Count,
}

#[derive(Default)]
pub(crate) struct Totals {
    records: PerFlow<Record>,
    ended: VecDeque<FlowTotals>,
    /// The records that were discarded because too many had not been collected.
    pub(crate) lost: u64,
}

impl Totals {
    /// Counts a packet from `side`, which was shunted if there is a reason.
    pub(crate) fn count(&mut self, id: FlowId, side: Side, packet: &Packet<'_>, shunted: Option<Filtered>) {
        let record = self.records.get(id);
        let flags = packet.tcp().map_or(TcpFlags(0), |tcp| tcp.flags());
        if record.client.is_none() {
            record.client = Some(if flags.contains(TcpFlags::SYN | TcpFlags::ACK) { side.other() } else { side });
            record.start = packet.time();
            record.icmp = packet.icmp().map(|icmp| [icmp.kind, icmp.code]);
        }
        record.end = record.end.max(packet.time());
        record.tcp_flags[side.index()] |= flags.0;
        record.sent[side.index()].add(1, packet.frame.wire_len.into());
        if shunted.is_some() {
            record.reason = shunted;
            record.shunted.add(1, packet.frame.wire_len.into());
        }
    }

    /// Counts the packets that the kernel dropped.
    pub(crate) fn count_dropped(&mut self, id: FlowId, report: &Report) {
        let record = self.records.get(id);
        for (sent, dropped) in record.sent.iter_mut().zip(&report.sides) {
            sent.add(dropped.packets, dropped.bytes);
        }
        record.shunted.add(report.packets(), report.bytes());
        record.end = record.end.max(report.last);
    }

    /// Closes a flow's record. At shutdown no more are coming, so none is discarded.
    pub(crate) fn end(&mut self, id: FlowId, flows: &Table<Flow>, end: FlowEnd, is_closed: bool) {
        let record = std::mem::take(self.records.get(id));
        let (Some(client), Some(reason)) = (record.client, record.reason) else { return };
        if self.ended.len() >= MAX_ENDED && end != FlowEnd::Shutdown {
            self.lost += 1;
            return;
        }
        let key = FlowKey::from(flows.key(id));
        let (up, down) = (client.index(), client.other().index());
        let flow = ShuntedFlow {
            client: key.end(client).into(),
            server: key.end(client.other()).into(),
            protocol: key.protocol,
            reason: reason.name(),
            start: record.start.into(),
            end: record.end.into(),
            pkts_toserver: record.sent[up].packets,
            pkts_toclient: record.sent[down].packets,
            bytes_toserver: record.sent[up].bytes,
            bytes_toclient: record.sent[down].bytes,
            pkts_shunted: record.shunted.packets,
            bytes_shunted: record.shunted.bytes,
        };
        let tcp_flags = [record.tcp_flags[up], record.tcp_flags[down]];
        let vlans = flows.vlans(id, client).ids();
        self.ended.push_back(FlowTotals { flow, key, client, icmp: record.icmp, vlans, tcp_flags, is_closed, end });
    }

    pub(crate) fn poll(&mut self) -> Option<FlowTotals> {
        self.ended.pop_front()
    }

    /// Forgets every record.
    pub(crate) fn clear(&mut self) {
        *self = Totals { lost: self.lost, ..Totals::default() };
    }

    /// Gives back the memory of flows that have gone.
    pub(crate) fn shrink(&mut self, flows: &Table<Flow>) {
        self.records.shrink(flows);
        self.ended.shrink_to_fit();
    }
}

//! The true totals of shunted flows, which a sensor's own flow log cannot have.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::SystemTime;

use serde::Serialize;
use weir_packet::{FlowKey, Packet, Side, Time};

use crate::flows::{Flow, FlowId, PerFlow};
use crate::{Filtered, Limit, Reason, Tally};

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

#[derive(Clone, Copy, Default)]
struct Count {
    packets: u64,
    bytes: u64,
}

impl Count {
    fn add(&mut self, packet: &Packet<'_>) {
        self.packets += 1;
        self.bytes += u64::from(packet.frame.wire_len);
    }
}

#[derive(Default)]
struct Record {
    client: Option<Side>,
    reason: Option<Filtered>,
    start: Time,
    end: Time,
    sent: [Count; 2],
    shunted: Count,
}

#[derive(Default)]
pub(crate) struct Totals {
    records: PerFlow<Record>,
    ended: VecDeque<ShuntedFlow>,
}

impl Totals {
    /// Counts a packet from `side`, which was shunted if there is a reason.
    pub(crate) fn count(&mut self, id: FlowId, side: Side, packet: &Packet<'_>, shunted: Option<Filtered>) {
        let record = self.records.get(id);
        if record.client.is_none() {
            (record.client, record.start) = (Some(side), packet.time());
        }
        record.end = record.end.max(packet.time());
        record.sent[side.index()].add(packet);
        if shunted.is_some() {
            record.reason = shunted;
            record.shunted.add(packet);
        }
    }

    /// Closes a flow's record. With `last`, no more are coming, so none is discarded.
    pub(crate) fn end(&mut self, id: FlowId, flow: &Flow, last: bool, limits: &mut Tally<Limit>) {
        let record = std::mem::take(self.records.get(id));
        let (Some(client), Some(reason)) = (record.client, record.reason) else { return };
        if self.ended.len() >= MAX_ENDED && !last {
            return limits.count(Limit::ShuntRecordLost);
        }
        let key = FlowKey::from(flow.key);
        let (up, down) = (record.sent[client.index()], record.sent[client.other().index()]);
        self.ended.push_back(ShuntedFlow {
            client: key.end(client).into(),
            server: key.end(client.other()).into(),
            protocol: key.protocol,
            reason: reason.name(),
            start: record.start.into(),
            end: record.end.into(),
            pkts_toserver: up.packets,
            pkts_toclient: down.packets,
            bytes_toserver: up.bytes,
            bytes_toclient: down.bytes,
            pkts_shunted: record.shunted.packets,
            bytes_shunted: record.shunted.bytes,
        });
    }

    pub(crate) fn poll(&mut self) -> Option<ShuntedFlow> {
        self.ended.pop_front()
    }
}

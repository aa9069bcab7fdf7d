//! The largest flows, kept as they grow so that asking for them never walks the table.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use weir_flow::{FlowId, Table};
use weir_packet::{FlowKey, Side};

use crate::flow::{Flow, NO_SLOT};

/// How many flows are watched.
const CANDIDATES: usize = 64;

/// One flow, for display.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlowSummary {
    /// The end that does not have the service's port.
    pub client: SocketAddr,
    /// The end that has it.
    pub server: SocketAddr,
    /// The IP protocol number.
    pub protocol: u8,
    /// Bytes on the wire in both directions, forwarded or not.
    pub bytes: u64,
    /// Its sensor's slot, unless every sensor is down.
    pub sensor: Option<usize>,
    /// Whether it is shunted.
    pub shunted: bool,
}

impl FlowSummary {
    fn new(key: FlowKey, flow: &Flow) -> FlowSummary {
        let server =
            if key.ports[0] == flow.place.service && key.ports[0] != key.ports[1] { Side::Low } else { Side::High };
        FlowSummary {
            client: key.end(server.other()).into(),
            server: key.end(server).into(),
            protocol: key.protocol,
            bytes: flow.bytes,
            sensor: (flow.slot != NO_SLOT).then_some(flow.slot.into()),
            shunted: flow.shunt.reason().is_some(),
        }
    }
}

#[derive(Default)]
pub(super) struct Largest {
    /// Each with its size when last offered.
    candidates: Vec<(u64, FlowId)>,
    /// The least of those sizes once the list is full.
    floor: u64,
}

impl Largest {
    /// Notes that a flow grew. It is looked at each time that it doubles, and every megabyte.
    #[inline]
    pub(super) fn grew(&mut self, id: FlowId, from: u64, to: u64) {
        if to > self.floor && from ^ to > from.min(1 << 20) {
            self.offer(id, to);
        }
    }

    fn offer(&mut self, id: FlowId, bytes: u64) {
        self.remove(id);
        self.candidates.insert(self.candidates.partition_point(|other| other.0 >= bytes), (bytes, id));
        self.candidates.truncate(CANDIDATES);
        self.floor = self.candidates.get(CANDIDATES - 1).map_or(0, |least| least.0);
    }

    /// Forgets a flow of `bytes` that has ended.
    pub(super) fn ended(&mut self, id: FlowId, bytes: u64) {
        if bytes >= self.floor {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: FlowId) {
        if let Some(at) = self.candidates.iter().position(|candidate| candidate.1 == id) {
            self.candidates.remove(at);
            self.floor = 0;
        }
    }

    pub(super) fn list(&self, flows: &Table<Flow>, count: usize) -> Vec<FlowSummary> {
        let mut list: Vec<FlowSummary> =
            self.candidates.iter().map(|&(_, id)| FlowSummary::new(flows.key(id).into(), &flows[id])).collect();
        list.sort_by_key(|flow| std::cmp::Reverse(flow.bytes));
        list.truncate(count);
        list
    }
}

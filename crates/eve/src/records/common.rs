//! The members that several kinds of record have.

use std::borrow::Cow;

use serde::Serialize;
use weir_packet::Time;

use crate::flow::Flow;
use crate::timestamp::Timestamp;
use crate::tuple::Tuple;

/// A record about traffic: the members that all of them open with, and then those of `body`.
#[derive(Serialize)]
pub(crate) struct Record<'a, B> {
    timestamp: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    flow_id: Option<u64>,
    event_type: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    vlan: &'a [u16],
    #[serde(flatten)]
    ends: Ends,
    proto: Cow<'static, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    community_id: Option<String>,
    #[serde(flatten)]
    body: B,
}

impl<'a, B> Record<'a, B> {
    pub(crate) fn new(kind: &'a str, time: Time, tuple: &Tuple, flow: Option<&'a Flow>, seed: u16, body: B) -> Self {
        let vlans = flow.map_or(&[][..], |flow| &flow.vlans);
        Record {
            timestamp: Timestamp(time),
            flow_id: flow.map(Flow::id),
            event_type: kind,
            vlan: &vlans[..vlans.iter().rposition(|&id| id != 0).map_or(0, |last| last + 1)],
            ends: Ends::new(tuple),
            proto: tuple.protocol_name(),
            community_id: flow.map(|flow| flow.community_id(seed)),
            body,
        }
    }
}

#[derive(Serialize)]
pub(super) struct Ends {
    src_ip: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    src_port: Option<u16>,
    dest_ip: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    dest_port: Option<u16>,
}

impl Ends {
    pub(super) fn new(tuple: &Tuple) -> Ends {
        let [src_ip, dest_ip] = tuple.address_texts();
        let port = |index: usize| tuple.ports.map(|ports| ports[index]);
        Ends { src_ip, src_port: port(0), dest_ip, dest_port: port(1) }
    }
}

#[derive(Serialize)]
pub(super) struct Totals {
    pkts_toserver: u64,
    pkts_toclient: u64,
    bytes_toserver: u64,
    bytes_toclient: u64,
    start: Timestamp,
}

impl Totals {
    pub(super) fn new(flow: &Flow) -> Totals {
        let (client, server) = (flow.client.index(), flow.client.other().index());
        Totals {
            pkts_toserver: flow.packets[client],
            pkts_toclient: flow.packets[server],
            bytes_toserver: flow.bytes[client],
            bytes_toclient: flow.bytes[server],
            start: Timestamp(flow.started),
        }
    }
}

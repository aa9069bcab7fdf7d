//! What the sensor logs: EVE records, with Suricata's field names, and `fast.log` lines.

mod alert;
mod community;
mod records;

use std::net::SocketAddr;

use weir_packet::{Time, protocol};
use weir_protocols::Json;
use weir_rules::Direction;

pub(crate) use alert::Evidence;
pub use records::stats_record;

use crate::Records;
use crate::flow::Facts;
use crate::tuple::Tuple;

/// A batch of log output. Both logs hold whole lines.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Events {
    /// For `eve.json`.
    pub eve: Vec<u8>,
    /// For `fast.log`.
    pub fast: Vec<u8>,
    /// The alerts among them.
    pub alerts: Vec<Alert>,
}

/// An alert in brief.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alert {
    /// The time of the packet that raised it.
    pub time: Time,
    /// The rule's generator.
    pub gid: u32,
    /// The rule's number.
    pub sid: u32,
    /// The rule's priority, of which 1 is the highest.
    pub priority: u8,
    /// The rule's message, as the rule has it.
    pub msg: String,
    /// Who sent what matched. The port is 0 in a protocol without ports.
    pub source: SocketAddr,
    /// To whom.
    pub destination: SocketAddr,
}

impl Alert {
    /// Its time, as EVE writes it.
    pub fn timestamp(&self) -> String {
        timestamp(self.time)
    }
}

impl Events {
    pub(crate) fn len(&self) -> usize {
        self.eve.len() + self.fast.len()
    }

    pub(crate) fn clear(&mut self) {
        self.eve.clear();
        self.fast.clear();
        self.alerts.clear();
    }
}

/// The members that every record about traffic opens with.
struct Head<'a> {
    event_type: &'a str,
    time: Time,
    tuple: &'a Tuple,
    flow: Option<&'a Facts>,
}

impl Head<'_> {
    /// Writes a record, in which `body` appends more members, each with a leading comma.
    fn write(&self, out: &mut Vec<u8>, records: &Records, body: impl FnOnce(&mut Vec<u8>)) {
        record(out, self.time, |out| {
            let mut json = Json::continuing(out);
            json.number("flow_id", self.flow.map(Facts::id));
            json.text("event_type", self.event_type);
            if let Some(flow) = self.flow.filter(|flow| flow.vlans != [0; 2]) {
                let ids = flow.vlans.iter().take(if flow.vlans[1] == 0 { 1 } else { 2 });
                json.array("vlan", |json| ids.for_each(|&id| json.number("", u64::from(id))));
            }
            write_tuple(&mut json, self.tuple);
            json.text("proto", &*protocol_name(self.tuple.protocol));
            if let Some(flow) = self.flow {
                json.text(
                    "community_id",
                    community::id(&flow.tuple(Direction::ToServer), flow.icmp, records.community_id_seed),
                );
            }
            body(out);
        });
    }
}

fn record(out: &mut Vec<u8>, time: Time, members: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(b"{\"timestamp\":\"");
    out.extend_from_slice(timestamp(time).as_bytes());
    out.push(b'"');
    members(out);
    out.extend_from_slice(b"}\n");
}

fn write_tuple(json: &mut Json<'_>, tuple: &Tuple) {
    for (index, [ip, port]) in [["src_ip", "src_port"], ["dest_ip", "dest_port"]].into_iter().enumerate() {
        json.text(ip, address(tuple, index));
        json.number(port, tuple.ports.map(|ports| ports[index].into()));
    }
}

/// IPv6 addresses are written in full, as Suricata writes them, so that searches on the text go on working.
fn address(tuple: &Tuple, index: usize) -> String {
    let address = tuple.addresses[index];
    if !tuple.ipv6 {
        return address.to_string();
    }
    std::net::Ipv6Addr::from_bits(address.0).segments().map(|group| format!("{group:04x}")).join(":")
}

/// As in `2025-06-15T15:06:40.000123+0000`.
fn timestamp(time: Time) -> String {
    let mut text = humantime::format_rfc3339_micros(time.into()).to_string();
    text.pop();
    text + "+0000"
}

fn protocol_name(number: u8) -> std::borrow::Cow<'static, str> {
    match number {
        protocol::ICMP => "ICMP",
        2 => "IGMP",
        protocol::IPV4 => "IP-in-IP",
        protocol::TCP => "TCP",
        protocol::UDP => "UDP",
        protocol::IPV6 => "IPv6",
        protocol::GRE => "GRE",
        50 => "ESP",
        51 => "AH",
        protocol::ICMPV6 => "IPv6-ICMP",
        protocol::SCTP => "SCTP",
        _ => return format!("{number:03}").into(),
    }
    .into()
}

fn direction_name(direction: Direction) -> &'static str {
    if direction == Direction::ToServer { "to_server" } else { "to_client" }
}

fn write_flow_counts(json: &mut Json<'_>, flow: &Facts) {
    let (client, server) = (flow.client.index(), flow.client.other().index());
    json.number("pkts_toserver", flow.packets[client]);
    json.number("pkts_toclient", flow.packets[server]);
    json.number("bytes_toserver", flow.bytes[client]);
    json.number("bytes_toclient", flow.bytes[server]);
    json.text("start", timestamp(flow.started));
}

//! An alert, in both logs.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use weir_packet::{Packet, Time};
use weir_protocols::{Json, Transaction};
use weir_rules::{Direction, Info, Printable, Rule, Side};

use super::{Alert, Events, Head, address, direction_name, protocol_name, timestamp, write_flow_counts, write_tuple};
use crate::flow::Facts;
use crate::tuple::Tuple;
use crate::{RecordType, Records};

/// What a rule matched.
#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a> {
    pub(crate) time: Time,
    pub(crate) tuple: &'a Tuple,
    pub(crate) direction: Direction,
    pub(crate) flow: Option<&'a Facts>,
    pub(crate) packet: Option<&'a Packet<'a>>,
    pub(crate) transaction: Option<&'a Transaction>,
    /// The stream's bytes, if it was not the packet's that matched.
    pub(crate) stream: Option<&'a [u8]>,
}

impl Events {
    pub(crate) fn alert(&mut self, rule: &Rule, evidence: &Evidence<'_>, records: &Records) {
        let (Evidence { time, tuple, flow, .. }, info) = (*evidence, &rule.info);
        if records.wants(RecordType::Alert) {
            let head = Head { event_type: "alert", time, tuple, flow };
            head.write(&mut self.eve, records, |out| write_body(out, info, evidence, records));
        }
        write_fast(&mut self.fast, info, evidence);
        let (gid, sid, priority, msg) = (info.gid, info.sid, info.priority, info.msg.to_string());
        self.alerts.push(Alert { time, gid, sid, priority, msg, source: tuple.end(0), destination: tuple.end(1) });
    }
}

fn write_body(out: &mut Vec<u8>, info: &Info, evidence: &Evidence<'_>, records: &Records) {
    let mut json = Json::continuing(out);
    if let Some(icmp) = evidence.packet.and_then(Packet::icmp) {
        json.number("icmp_type", u64::from(icmp.kind));
        json.number("icmp_code", u64::from(icmp.code));
    }
    json.number("tx_id", evidence.transaction.map(Transaction::id));
    json.object("alert", |json| write_rule(json, info, evidence.tuple));
    if let Some(packet) = evidence.packet.filter(|packet| packet.tunnel_depth() > 0) {
        let outer = Tuple::of_packet(&packet.at_depth(0));
        json.object("tunnel", |json| {
            write_tuple(json, &outer);
            json.text("proto", &*protocol_name(outer.protocol));
            json.number("depth", u64::from(packet.tunnel_depth()));
        });
    }
    if let Some(flow) = evidence.flow {
        json.maybe("app_proto", flow.app.map(|app| app.name()));
        json.text("direction", direction_name(evidence.direction));
        json.object("flow", |json| {
            write_flow_counts(json, flow);
            write_tuple(json, &flow.tuple(Direction::ToServer));
        });
    }
    if records.payload {
        let payload = evidence.stream.or(evidence.packet.map(Packet::payload)).unwrap_or_default();
        let printable = |&byte: &u8| if matches!(byte, b' '..=b'~' | b'\r' | b'\n') { byte } else { b'.' };
        json.text("payload", BASE64_STANDARD.encode(payload));
        json.text("payload_printable", payload.iter().map(printable).collect::<Vec<u8>>());
        json.number("stream", u64::from(evidence.stream.is_some()));
    }
    if let Some(transaction) = evidence.transaction {
        transaction.write_context(out);
    }
}

fn write_rule(json: &mut Json<'_>, info: &Info, tuple: &Tuple) {
    json.text("action", "allowed");
    json.number("gid", u64::from(info.gid));
    json.number("signature_id", u64::from(info.sid));
    json.number("rev", u64::from(info.rev));
    json.text("signature", &*info.msg);
    json.text("category", &*info.category);
    json.number("severity", u64::from(info.priority));
    if let Some(target) = info.target {
        let target = usize::from(target == Side::Destination);
        for (name, index) in [("source", 1 - target), ("target", target)] {
            json.object(name, |json| {
                json.text("ip", address(tuple, index));
                json.number("port", tuple.ports.map(|ports| ports[index].into()));
            });
        }
    }
    // The writer trusts names, and a rule's keys are anybody's text.
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
    let mut metadata: Vec<_> =
        info.metadata.iter().filter(|(key, _)| !key.is_empty() && key.bytes().all(is_plain)).collect();
    metadata.sort_by_key(|pair| pair.0);
    if !metadata.is_empty() {
        json.object("metadata", |json| {
            for pairs in metadata.chunk_by(|a, b| a.0 == b.0) {
                json.texts(pairs[0].0, pairs.iter().map(|pair| pair.1));
            }
        });
    }
}

fn write_fast(out: &mut Vec<u8>, info: &Info, evidence: &Evidence<'_>) {
    let (tuple, stamp) = (evidence.tuple, timestamp(evidence.time));
    let icmp = evidence.packet.and_then(Packet::icmp).map(|icmp| [icmp.kind.into(), icmp.code.into()]);
    let [source_port, destination_port] = tuple.ports.or(icmp).unwrap_or_default();
    // Writing to a vector cannot fail.
    _ = writeln!(
        out,
        "{}/{}/{}-{}  [**] [{}:{}:{}] {} [**] [Classification: {}] [Priority: {}] {{{}}} {}:{source_port} -> {}:{destination_port}",
        &stamp[5..7],
        &stamp[8..10],
        &stamp[..4],
        &stamp[11..26],
        info.gid,
        info.sid,
        info.rev,
        Printable(&info.msg),
        Printable(if info.category.is_empty() { "(null)" } else { &info.category }),
        info.priority,
        protocol_name(tuple.protocol),
        address(tuple, 0),
        address(tuple, 1),
    );
}

//! The `alert` record.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use weir_packet::Packet;
use weir_protocols::{Record, Transaction};
use weir_rules::{Direction, Info, Side};

use super::common::{Ends, Totals};
use crate::event::Alert;
use crate::flow::Flow;
use crate::tuple::Tuple;

#[derive(Serialize)]
pub(crate) struct AlertBody<'a> {
    #[serde(flatten)]
    icmp: Option<Icmp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tx_id: Option<u64>,
    alert: Signature<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tunnel: Option<Tunnel>,
    #[serde(flatten)]
    flow: Option<InFlow>,
    #[serde(flatten)]
    payload: Option<Payload>,
    #[serde(flatten)]
    transaction: Option<Record<'a>>,
}

impl<'a> AlertBody<'a> {
    pub(crate) fn new(alert: &Alert<'a>, with_payload: bool) -> AlertBody<'a> {
        AlertBody {
            icmp: alert.packet.and_then(Packet::icmp).map(|icmp| Icmp { icmp_type: icmp.kind, icmp_code: icmp.code }),
            tx_id: alert.transaction.map(Transaction::id),
            alert: Signature::new(alert.rule, &alert.tuple),
            tunnel: alert.packet.filter(|packet| packet.tunnel_depth() > 0).map(Tunnel::new),
            flow: alert.flow.map(|(flow, direction)| InFlow::new(flow, direction)),
            payload: with_payload.then(|| Payload::new(alert)),
            transaction: alert.transaction.map(Transaction::alert_record),
        }
    }
}

#[derive(Serialize)]
struct Icmp {
    icmp_type: u8,
    icmp_code: u8,
}

#[derive(Serialize)]
struct Signature<'a> {
    action: &'static str,
    gid: u32,
    signature_id: u32,
    rev: u32,
    signature: &'a str,
    category: &'a str,
    severity: u8,
    #[serde(flatten)]
    roles: Option<Roles>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> Signature<'a> {
    fn new(rule: &'a Info, tuple: &Tuple) -> Signature<'a> {
        // Log stores make a field of each key, so a key that is no plain word is left out.
        let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
        let mut metadata = BTreeMap::<_, Vec<_>>::new();
        for (key, value) in rule.metadata.iter().filter(|(key, _)| !key.is_empty() && key.bytes().all(is_plain)) {
            metadata.entry(key).or_default().push(value);
        }
        Signature {
            action: "allowed",
            gid: rule.gid,
            signature_id: rule.sid,
            rev: rule.rev,
            signature: &rule.msg,
            category: &rule.category,
            severity: rule.priority,
            roles: rule.target.map(|target| Roles::new(target, tuple)),
            metadata,
        }
    }
}

/// The attacker and the victim, by the rule's `target` option.
#[derive(Serialize)]
struct Roles {
    source: Host,
    target: Host,
}

#[derive(Serialize)]
struct Host {
    ip: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
}

impl Roles {
    fn new(target: Side, tuple: &Tuple) -> Roles {
        let [sender, receiver] = tuple.address_texts();
        let sender = Host { ip: sender, port: tuple.ports.map(|ports| ports[0]) };
        let receiver = Host { ip: receiver, port: tuple.ports.map(|ports| ports[1]) };
        match target {
            Side::Destination => Roles { source: sender, target: receiver },
            Side::Source => Roles { source: receiver, target: sender },
        }
    }
}

/// The outermost IP packet.
#[derive(Serialize)]
struct Tunnel {
    #[serde(flatten)]
    ends: Ends,
    proto: Cow<'static, str>,
    depth: u8,
}

impl Tunnel {
    fn new(packet: &Packet<'_>) -> Tunnel {
        let outer = Tuple::of_packet(&packet.at_depth(0));
        Tunnel { ends: Ends::new(&outer), proto: outer.protocol_name(), depth: packet.tunnel_depth() }
    }
}

#[derive(Serialize)]
struct InFlow {
    #[serde(skip_serializing_if = "Option::is_none")]
    app_proto: Option<&'static str>,
    direction: &'static str,
    flow: FlowSoFar,
}

#[derive(Serialize)]
struct FlowSoFar {
    #[serde(flatten)]
    totals: Totals,
    #[serde(flatten)]
    ends: Ends,
}

impl InFlow {
    fn new(flow: &Flow, direction: Direction) -> InFlow {
        InFlow {
            app_proto: flow.app_proto,
            direction: if direction == Direction::ToServer { "to_server" } else { "to_client" },
            flow: FlowSoFar { totals: Totals::new(flow), ends: Ends::new(&flow.tuple()) },
        }
    }
}

#[derive(Serialize)]
struct Payload {
    payload: String,
    payload_printable: String,
    stream: u8,
}

impl Payload {
    fn new(alert: &Alert<'_>) -> Payload {
        let bytes = alert.stream.or(alert.packet.map(Packet::payload)).unwrap_or_default();
        let printable = |&byte: &u8| if matches!(byte, b' '..=b'~' | b'\r' | b'\n') { char::from(byte) } else { '.' };
        Payload {
            payload: BASE64_STANDARD.encode(bytes),
            payload_printable: bytes.iter().map(printable).collect(),
            stream: alert.stream.is_some().into(),
        }
    }
}

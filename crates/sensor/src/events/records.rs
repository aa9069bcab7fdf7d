//! The optional EVE records: `flow`, `http`, `dns`, `tls`, `packet` and `stats`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use weir_packet::{Packet, TcpFlags, Time, protocol};
use weir_protocols::{Json, Transaction};
use weir_rules::Direction;

use super::{Events, Head, record, timestamp, write_flow_counts};
use crate::flow::Facts;
use crate::{RecordType, Records};

/// An EVE `stats` record, as one line.
pub fn stats_record(time: Time, stats: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let (stats, mut line) = (serde_json::to_vec(stats)?, Vec::new());
    record(&mut line, time, |out| {
        out.extend_from_slice(br#","event_type":"stats","stats":"#);
        out.extend_from_slice(&stats);
    });
    Ok(line)
}

impl Events {
    #[inline]
    pub(crate) fn transaction(&mut self, transaction: &Transaction, flow: &Facts, time: Time, records: &Records) {
        if let Some(event_type) = transaction.log_type().filter(|kind| records.wants_transaction(kind)) {
            let head = Head { event_type, time, tuple: &flow.tuple(Direction::ToServer), flow: Some(flow) };
            head.write(&mut self.eve, records, |out| {
                Json::continuing(out).number("tx_id", transaction.id());
                transaction.write_record(out);
            });
        }
    }

    pub(crate) fn flow(&mut self, flow: &Facts, reason: &str, records: &Records) {
        if !records.wants(RecordType::Flow) {
            return;
        }
        let [client, server] = [flow.client, flow.client.other()].map(|side| TcpFlags(flow.tcp_flags[side.index()]));
        let both = client | server;
        let state = if both.contains(TcpFlags::RST) || client.contains(TcpFlags::FIN) && server.contains(TcpFlags::FIN)
        {
            "closed"
        } else if flow.is_established() {
            "established"
        } else {
            "new"
        };
        let head =
            Head { event_type: "flow", time: flow.latest, tuple: &flow.tuple(Direction::ToServer), flow: Some(flow) };
        head.write(&mut self.eve, records, |out| {
            let mut json = Json::continuing(out);
            json.maybe("app_proto", flow.app.map(|app| app.name()));
            json.object("flow", |json| {
                write_flow_counts(json, flow);
                json.text("end", timestamp(flow.latest));
                json.number("age", flow.latest.as_secs().saturating_sub(flow.started.as_secs()));
                json.text("state", state);
                json.text("reason", reason);
                json.boolean("alerted", flow.alerted);
            });
            if flow.key.protocol == protocol::TCP {
                json.object("tcp", |json| {
                    for (name, flags) in [("tcp_flags", both), ("tcp_flags_ts", client), ("tcp_flags_tc", server)] {
                        json.text(name, format!("{:02x}", flags.0));
                    }
                    for (bit, name) in ["fin", "syn", "rst", "psh", "ack", "urg", "ecn", "cwr"].into_iter().enumerate()
                    {
                        json.flag(name, both.0 >> bit & 1 != 0);
                    }
                    json.text("state", state);
                });
            }
        });
    }

    pub(crate) fn packet(&mut self, packet: &Packet<'_>, flow: &Facts, direction: Direction, records: &Records) {
        let head = Head { event_type: "packet", time: packet.time(), tuple: &flow.tuple(direction), flow: Some(flow) };
        head.write(&mut self.eve, records, |out| {
            let mut json = Json::continuing(out);
            json.text("packet", BASE64_STANDARD.encode(packet.frame.data));
            json.object("packet_info", |json| json.number("linktype", u64::from(packet.frame.link.0)));
        });
    }
}

//! `eve.json`: one line of JSON for each event.

use serde::Serialize;
use weir_packet::Time;
use weir_rules::Direction;

use crate::event::Event;
use crate::json::write_line;
use crate::records::{AlertBody, FlowBody, PacketBody, Record, StatsRecord, TransactionBody};
use crate::tuple::Tuple;

/// The settings that shape EVE records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Format {
    /// Whether alerts carry the bytes that matched, in base64 and as printable text.
    pub payload: bool,
    /// The seed of `community_id`.
    pub community_id_seed: u16,
}

impl Format {
    /// Appends `event`'s record as one line. A transaction of a protocol that has no record of its own gives none.
    pub fn write_eve(&self, out: &mut Vec<u8>, event: &Event<'_>) {
        let seed = self.community_id_seed;
        let written = match *event {
            Event::Alert(alert) => {
                let (flow, body) = (alert.flow.map(|flow| flow.0), AlertBody::new(alert, self.payload));
                write_line(out, &Record::new("alert", alert.time, &alert.tuple, flow, seed, body))
            }
            Event::Transaction(flow, transaction, time) => {
                let Some(kind) = transaction.log_type() else { return };
                let body = TransactionBody::new(transaction);
                write_line(out, &Record::new(kind, time, &flow.tuple(), Some(flow), seed, body))
            }
            Event::Flow(flow, reason) => {
                let body = FlowBody::new(flow, reason);
                write_line(out, &Record::new("flow", flow.latest, &flow.tuple(), Some(flow), seed, body))
            }
            Event::Packet(flow, packet, direction) => {
                let sender = if direction == Direction::ToServer { flow.client } else { flow.client.other() };
                let tuple = Tuple::of_flow(&flow.key, sender);
                write_line(
                    out,
                    &Record::new("packet", packet.time(), &tuple, Some(flow), seed, PacketBody::new(packet)),
                )
            }
        };
        debug_assert!(written.is_ok(), "a record's keys are all text, and a vector takes any bytes");
    }
}

/// Appends a `stats` record that holds `stats`, as one line.
pub fn write_stats(out: &mut Vec<u8>, time: Time, stats: &impl Serialize) -> serde_json::Result<()> {
    write_line(out, &StatsRecord::new(time, stats))
}

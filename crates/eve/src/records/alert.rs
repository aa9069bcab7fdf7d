//! The `alert` record.

use weir_packet::Packet;
use weir_protocols::{Members, Transaction};
use weir_rules::{Buffer, Direction, Info, Side};

use super::Record;
use super::common::{self, Subject};
use crate::event::Alert;
use crate::tuple::Tuple;

impl Record<'_> {
    pub(super) fn alert(&mut self, alert: &Alert<'_>) {
        let (options, is_suricata) = (self.layout.alert, self.layout.is_suricata());
        let (flow, packet) = (alert.flow.map(|flow| flow.0), alert.packet.or(self.scene.packet));
        let tuple = Some(alert.tuple).filter(|_| packet.is_none_or(Packet::is_ip));
        self.begin("alert", Subject { time: alert.time, tuple, flow, transaction: alert.transaction });
        let transaction =
            alert.transaction.filter(|_| !is_suricata || !alert.is_transaction_guessed || alert.shows_guess);
        let client = self.forwarded_for(alert.transaction);
        self.m.maybe_number("tx_id", transaction.map(|it| self.layout.tx_id(it)));
        self.m.flag("tx_guessed", is_suricata && transaction.is_some() && alert.is_transaction_guessed);
        self.m.object("alert", |m| {
            signature(m, alert.rule, &alert.tuple, options.rule_metadata);
            m.maybe("rule", alert.rule_text.filter(|_| options.rule_text));
            if let Some(client) = client {
                m.display("xff", client);
            }
            if let Some(context) = alert.context {
                m.section("context", |m| m.append(context));
            }
        });
        if let Some(packet) = packet.filter(|packet| packet.tunnel_depth() > 0) {
            let outer = Tuple::of_packet(&packet.at_depth(0));
            self.m.object("tunnel", |m| {
                common::ends(m, &outer);
                m.text("proto", &*outer.protocol_name());
                m.number("depth", packet.tunnel_depth());
            });
        }
        if let Some((flow, direction)) = alert.flow {
            self.protocols(flow);
            self.m.text("direction", if direction == Direction::ToServer { "to_server" } else { "to_client" });
            if options.flow {
                self.m.object("flow", |m| {
                    common::totals(m, flow);
                    common::ends(m, &flow.tuple());
                });
            }
        }
        let limit = options.payload_limit.map_or(usize::MAX, |limit| limit.0 as usize);
        let bytes = alert
            .stream
            .map(|stream| &stream[..stream.len().min(limit)])
            .or(packet.map(Packet::payload))
            .unwrap_or_default();
        if options.payload {
            self.m.base64("payload", bytes);
        }
        if options.payload_printable {
            self.m.printable("payload_printable", bytes);
        }
        if options.payload_length {
            self.m.number("payload_length", bytes.len() as u64);
        }
        if options.payload || options.payload_printable {
            self.m.number("stream", alert.stream.is_some());
        }
        if let Some(packet) = packet.filter(|_| options.packet) {
            common::frame_bytes(self.m, packet, usize::MAX);
        }
        if let Some(frame) = alert.frame {
            common::frame(self.m, frame, limit.min(4095));
        }
        if let Some(transaction) = transaction.filter(|_| options.app_layer) {
            self.alerted(alert, transaction);
        }
        self.m.maybe("capture_file", alert.capture_file.map(str::as_bytes));
        self.m.flag("capture_lacks_beginning", alert.capture_lacks_beginning);
        // Weir blocks nothing.
        if options.verdict {
            self.m.object("verdict", |m| m.text("action", "alert"));
        }
        self.finish();
    }

    fn alerted(&mut self, alert: &Alert<'_>, transaction: &Transaction) {
        let (options, before) = (self.layout.alert, self.m.size());
        self.embed(transaction, alert.flow.map(|flow| flow.0), false);
        let bodies = [
            (Buffer::HttpRequestBody, Direction::ToServer, ["http_request_body", "http_request_body_printable"]),
            (Buffer::FileData, Direction::ToClient, ["http_response_body", "http_response_body_printable"]),
        ];
        for (buffer, direction, [encoded, printable]) in bodies {
            let body = transaction
                .bodies()
                .iter()
                .find(|body| body.buffer == buffer && body.direction == direction && !body.data.is_empty());
            let Some(body) = body.filter(|_| transaction.protocol_name().starts_with("http")) else { continue };
            self.m.reopen(before, |m| {
                if options.http_body {
                    m.base64(encoded, &body.data);
                }
                if options.http_body_printable {
                    m.printable(printable, &body.data);
                }
            });
        }
        let files = transaction.files().iter().filter(|file| alert.flow.is_some_and(|flow| flow.1 == file.direction));
        self.m.objects("files", files, |m, file| common::file(m, transaction, file, false));
    }
}

fn signature(m: &mut Members, rule: &Info, tuple: &Tuple, with_metadata: bool) {
    m.text("action", "allowed");
    m.number("gid", rule.gid);
    m.number("signature_id", rule.sid);
    m.number("rev", rule.rev);
    m.text("signature", &rule.msg);
    m.text("category", &*rule.category);
    m.number("severity", rule.priority);
    // The attacker and the victim, by the rule's `target` option.
    if let Some(victim) = rule.target.map(|target| usize::from(target == Side::Destination)) {
        for (name, index) in [("source", 1 - victim), ("target", victim)] {
            m.object(name, |m| {
                m.written("ip", |out| tuple.push_address(out, index));
                m.maybe_number("port", tuple.ports.map(|ports| ports[index]));
            });
        }
    }
    // Log stores make a field of each key, so a key that is no plain word is left out.
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\\';
    let mut metadata = Vec::with_capacity(16);
    metadata
        .extend(rule.metadata.iter().filter(|(key, _)| with_metadata && !key.is_empty() && key.bytes().all(is_plain)));
    metadata.sort_by_key(|entry| entry.0);
    m.section("metadata", |m| {
        for entries in metadata.chunk_by(|a, b| a.0 == b.0) {
            m.named(entries[0].0).texts("", entries.iter().map(|entry| entry.1));
        }
    });
}

//! The records of transactions, files, oddities, frames and single packets.

use std::net::Ipv4Addr;

use weir_packet::{Packet, Time};
use weir_protocols::{Frame, Source, Transaction};
use weir_rules::Direction;

use super::Record;
use super::common::{self, Subject};
use crate::event::{Anomaly, FileInfo};
use crate::flow::Flow;

impl Record<'_> {
    pub(super) fn transaction(&mut self, flow: &Flow, transaction: &Transaction, time: Time) {
        let Some(log) = transaction.log().filter(|log| self.layout.has(log.event_type)) else { return };
        if self.layout.without_protocols.iter().any(|name| name == transaction.protocol_name()) {
            return;
        }
        let direction = match log.source {
            _ if !self.layout.is_suricata() || self.layout.view(log.event_type, None).options.version == Some(2) => {
                Direction::ToServer
            }
            Source::Client => Direction::ToServer,
            Source::Sender => transaction.sender(),
            Source::Packet => self.scene.direction.unwrap_or(transaction.sender()),
        };
        self.begin(
            log.event_type,
            Subject { transaction: Some(transaction), ..Subject::in_flow(flow, direction, time) },
        );
        if log.is_numbered || !self.layout.is_suricata() {
            self.m.number("tx_id", self.layout.tx_id(transaction));
        }
        let before = self.m.size();
        transaction.describe(&self.layout.view(log.event_type, Some(flow)), self.m);
        if self.m.size() > before {
            self.finish();
        }
    }

    pub(super) fn file(&mut self, &FileInfo { flow, transaction, file, time, stored, .. }: &FileInfo<'_>) {
        self.begin(
            "fileinfo",
            Subject { transaction: Some(transaction), ..Subject::in_flow(flow, file.direction, time) },
        );
        self.embed(transaction, Some(flow), file.direction == Direction::ToServer);
        self.m.text(
            "app_proto",
            flow.detail.findings.flow.name().filter(|&name| name == "doh2").unwrap_or(transaction.protocol_name()),
        );
        self.m.object("fileinfo", |m| {
            common::file(m, transaction, file, stored.is_some());
            m.maybe_number("file_id", stored.map(|stored| stored.0));
            m.list("sid", stored.map_or(&[][..], |stored| stored.1), |m, &sid| m.number("", sid));
        });
        self.finish();
    }

    pub(super) fn anomaly(&mut self, &Anomaly { event, time, tuple, flow, transaction }: &Anomaly<'_>) {
        let options = self.layout.anomaly;
        let (kind, is_wanted) = match event {
            _ if transaction.is_some() || event.starts_with("applayer_") => ("applayer", options.applayer),
            _ if event.starts_with("stream.") => ("stream", options.stream),
            _ => ("decode", options.decode),
        };
        if !is_wanted {
            return;
        }
        self.begin("anomaly", Subject { time, tuple, flow, transaction: None });
        self.m.maybe_number("tx_id", transaction.map(|it| self.layout.tx_id(it)));
        self.m.object("anomaly", |m| {
            let protocol = transaction.map(Transaction::protocol_name).or(flow.and_then(|flow| flow.app_proto));
            m.maybe("app_proto", protocol.filter(|_| kind == "applayer"));
            m.text("type", kind);
            match (kind, event.split_once('.')) {
                ("decode", _) => m.display("event", format_args!("decoder.{event}")),
                ("stream", _) => m.text("event", event),
                (_, Some(("http" | "tls" | "smtp" | "dnp3", name))) => m.text("event", name.to_ascii_uppercase()),
                (_, Some((_, name))) => m.text("event", name),
                (_, None) => m.text("event", event.to_ascii_uppercase()),
            }
            if kind == "applayer" {
                m.text("layer", if transaction.is_some() { "proto_parser" } else { "proto_detect" });
            }
        });
        if let Some(packet) = self.scene.packet.filter(|_| options.packet_header && kind != "applayer") {
            common::frame_bytes(self.m, packet, 32);
        }
        self.finish();
    }

    pub(super) fn frame(&mut self, flow: &Flow, frame: &Frame, time: Time) {
        self.begin("frame", Subject::in_flow(flow, frame.direction, time));
        self.m.maybe("app_proto", flow.app_proto);
        common::frame(self.m, frame, 256);
        self.finish();
    }

    pub(super) fn packet(&mut self, flow: &Flow, packet: &Packet<'_>, direction: Direction) {
        self.begin("packet", Subject::in_flow(flow, direction, packet.time()));
        common::frame_bytes(self.m, packet, usize::MAX);
        self.finish();
    }

    /// RFC 826, for IPv4 over Ethernet.
    pub(super) fn arp(&mut self, packet: &Packet<'_>, message: &[u8]) {
        let Some(&[0, 1, 8, 0, 6, 4, 0, operation @ 1..=4, ref hosts @ ..]) = message.first_chunk::<28>() else {
            return;
        };
        self.begin("arp", Subject { time: packet.time(), tuple: None, flow: None, transaction: None });
        self.m.object("arp", |m| {
            m.text("hw_type", "ethernet");
            m.text("proto_type", "ipv4");
            m.text("opcode", ["request", "reply", "request_reverse", "reply_reverse"][usize::from(operation - 1)]);
            for (host, [mac, ip]) in hosts.chunks(10).zip([["src_mac", "src_ip"], ["dest_mac", "dest_ip"]]) {
                m.hex(mac, &host[..6], ":");
                m.display(ip, Ipv4Addr::new(host[6], host[7], host[8], host[9]));
            }
        });
        self.finish();
    }
}

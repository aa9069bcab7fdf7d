//! The shapes of EVE's records.

mod alert;
mod common;
mod flow;
mod others;

use weir_protocols::Members;

use crate::event::Event;
use crate::json::write_members;
use crate::layout::Layout;
use crate::scene::Scene;

/// One event on its way into one log.
struct Record<'a> {
    layout: &'a Layout,
    scene: &'a Scene<'a>,
    m: &'a mut Members,
    out: &'a mut Vec<u8>,
}

impl Record<'_> {
    fn finish(&mut self) {
        let written = write_members(self.out, self.m);
        debug_assert!(written.is_ok(), "a record's keys are all text, and a vector takes any bytes");
    }
}

impl Layout {
    /// Appends the lines that this log has for `event`, which may be none. `members` is room to work in.
    pub fn write(&self, out: &mut Vec<u8>, members: &mut Members, event: &Event<'_>, scene: &Scene<'_>) {
        let mut record = Record { layout: self, scene, m: members, out };
        match *event {
            Event::Alert(alert) if self.has("alert") => record.alert(alert),
            Event::Transaction(flow, transaction, time) => record.transaction(flow, transaction, time),
            Event::Flow(flow, reason) => record.flow(flow, reason),
            Event::Packet(flow, packet, direction) if self.has("packet") => record.packet(flow, packet, direction),
            Event::File(file) if self.has("fileinfo") => record.file(file),
            Event::Anomaly(anomaly) if self.has("anomaly") => record.anomaly(anomaly),
            Event::Frame(flow, frame, time) if self.has("frame") => record.frame(flow, frame, time),
            Event::Arp(packet, message) if self.has("arp") => record.arp(packet, message),
            _ => {}
        }
    }
}

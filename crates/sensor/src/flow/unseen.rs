//! The packets of a finished flow, which reach no worker.

use weir_packet::kernel_shunt::Report;
use weir_packet::{Packet, Side, Time};

/// Their totals by side, and the time of the latest.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Unseen<N = u64> {
    pub(super) packets: [N; 2],
    pub(super) bytes: [N; 2],
    pub(super) latest: Time,
}

impl Unseen<u32> {
    /// Counts `packet`, unless a total would overflow.
    #[inline]
    pub(crate) fn add(&mut self, sender: Side, packet: &Packet<'_>) -> bool {
        let side = sender.index();
        let totals = self.packets[side].checked_add(1).zip(self.bytes[side].checked_add(packet.frame.wire_len));
        let Some((packets, bytes)) = totals else { return false };
        self.packets[side] = packets;
        self.bytes[side] = bytes;
        self.latest = self.latest.max(packet.time());
        true
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.packets == [0; 2]
    }

    pub(crate) fn take(&mut self) -> Unseen {
        let Unseen { packets, bytes, latest } = std::mem::take(self);
        Unseen { packets: packets.map(u64::from), bytes: bytes.map(u64::from), latest }
    }
}

impl From<&Report> for Unseen {
    fn from(report: &Report) -> Unseen {
        let sides = report.sides;
        Unseen { packets: sides.map(|side| side.packets), bytes: sides.map(|side| side.bytes), latest: report.last }
    }
}

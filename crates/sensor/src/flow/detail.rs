//! What is kept of a flow only if a log or a rule asks for it.

use weir_eve::FlowDetail;
use weir_packet::{Packet, Side};
use weir_stream::{Monitor, TcpState};

use super::{Held, Mark};

#[derive(Default)]
pub(crate) struct Detail {
    pub(crate) logged: FlowDetail,
    pub(crate) monitor: Monitor,
    pub(crate) held: Held,
    /// The transaction whose record has been written before it was done.
    pub(crate) logged_early: Option<u64>,
    /// The end of the bytes that told its protocol, if findings wait for acknowledgements.
    pub(crate) recognised: Option<Mark>,
}

impl Detail {
    /// Notes the MAC addresses and the time to live of a packet.
    pub(crate) fn note_link(&mut self, sender: Side, packet: &Packet<'_>) {
        let [least, most] = &mut self.logged.ttls[sender.index()];
        *least = if *most == 0 { packet.ttl() } else { packet.ttl().min(*least) };
        *most = packet.ttl().max(*most);
        let header = packet.ethernet_offset().and_then(|at| packet.frame.data.get(at..at + 12)).unwrap_or_default();
        for (&mac, side) in header.as_chunks::<6>().0.iter().zip([sender.other(), sender]) {
            if let Some(slot) =
                self.logged.macs[side.index()].iter_mut().find(|slot| slot.is_none_or(|known| known == mac))
            {
                *slot = Some(mac);
            }
        }
    }

    pub(crate) fn summary(&self) -> FlowDetail {
        let (mut summary, state) = (self.logged, self.monitor.state());
        summary.tcp_state = (state != TcpState::None).then(|| state.name());
        summary.tcp_flags = self.monitor.flags();
        summary.regions = self.monitor.has_leapt().map(|has_leapt| 1 + u8::from(has_leapt));
        summary
    }

    #[inline]
    pub(super) fn memory(&self) -> usize {
        size_of::<Detail>() + self.held.memory()
    }
}

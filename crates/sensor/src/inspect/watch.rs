//! What is looked at in every packet, if events or logs ask for it: its checksums, its headers and TCP's state.

use weir_eve::{Anomaly, Event};
use weir_packet::{Packet, Side, protocol};
use weir_stream::{Admission, Pickup};

use super::context::Context;
use super::input::{Input, PacketInput};
use crate::config::Checksums;
use crate::detector::BAD_CHECKSUM;
use crate::flow::FlowState;
use crate::verdict::Doubt;

/// With [`Checksums::Adaptive`], they are trusted if a tenth of this many first packets have a wrong one.
const SAMPLE: u64 = 1000;
const ESP: u8 = 50;

#[derive(Default)]
pub(super) struct Watch {
    seen: u64,
    is_trusting: bool,
}

impl Watch {
    /// Whether a packet may join its stream, as far as its checksums go.
    #[inline]
    pub(super) fn is_intact(&mut self, cx: &mut Context<'_>, flow: &mut FlowState, current: &PacketInput<'_>) -> bool {
        let (mode, packet) = (cx.config.stream.checksums, current.packet);
        if mode == Checksums::Adaptive {
            self.seen += 1;
            self.is_trusting |= self.seen == SAMPLE && cx.stats.bad_checksums * 10 > SAMPLE;
        }
        let is_tested = current.verify_checksums && (mode == Checksums::All || packet.is_tcp());
        if self.is_trusting || mode == Checksums::Trusted || !is_tested && !cx.detector.events.of_checksums {
            return true;
        }
        if packet.checksums_ok() {
            return true;
        }
        cx.events.push(BAD_CHECKSUM);
        let is_damaged = is_tested && (mode == Checksums::All || !packet.transport_checksum_ok());
        if is_damaged {
            cx.stats.bad_checksums += 1;
            cx.doubt(flow, Doubt::BadChecksum);
        }
        !is_damaged
    }

    /// The same for a packet without a flow, which only rules ask about.
    pub(super) fn flowless(&self, cx: &mut Context<'_>, packet: &Packet<'_>) {
        if cx.needs.oddities {
            packet.oddities(|event| cx.events.push(event));
        }
        let is_tested =
            cx.detector.events.of_checksums && !self.is_trusting && cx.config.stream.checksums != Checksums::Trusted;
        if is_tested && !packet.ip_checksum_ok() {
            cx.events.push(BAD_CHECKSUM);
        }
    }
}

/// Notes a packet of a flow, and answers whether its connection is followed.
#[inline]
pub(super) fn packet(
    cx: &mut Context<'_>,
    flow: &mut FlowState,
    sender: Side,
    packet: &Packet<'_>,
    is_intact: bool,
) -> bool {
    if cx.needs.oddities && !cx.is_outside {
        packet.oddities(|event| cx.events.push(event));
        // Sensors differ on how far they read into a tunnel whose inside is wrong.
        if cx.config.verdicts && packet.may_hide_flow() {
            cx.doubt(flow, Doubt::Irregular);
        }
    }
    if !cx.needs.detail {
        return true;
    }
    let (end, detail) = (flow.direction(sender) as usize, flow.detail.get_or_insert_default());
    if cx.needs.link {
        detail.note_link(sender, packet);
    }
    let Some(tcp) = packet.tcp() else {
        if let Some(icmp) = packet.icmp().filter(|_| end == 1) {
            detail.logged.icmp_answer.get_or_insert([icmp.kind, icmp.code]);
        }
        if let Some(&spi) = packet.payload().first_chunk().filter(|_| packet.protocol() == ESP) {
            detail.logged.spi.get_or_insert(u32::from_be_bytes(spi));
        }
        return true;
    };
    if !cx.needs.tcp_states || !is_intact {
        return true;
    }
    let pickup = Pickup { midstream: cx.config.stream.midstream, one_sided: cx.config.stream.one_sided };
    detail.logged.is_midstream |=
        detail.monitor.state() == weir_stream::TcpState::None && tcp.flags().0 & 0x17 != weir_packet::TcpFlags::SYN.0;
    // Sequence numbers wrap, so a mark is forgotten once it has been passed.
    detail.recognised.take_if(|mark| mark.is_acknowledged(&detail.monitor));
    let before = (detail.monitor.state(), detail.monitor.sent(1 - end));
    let admission = detail.monitor.handle_segment(
        end,
        &tcp,
        packet.payload_len(),
        pickup,
        || cx.config.stream.os_of(packet.dst()),
        &mut |event| cx.events.push(event),
    );
    if cx.config.verdicts {
        super::doubts::after_monitor(cx, flow, (sender, &tcp), before, admission);
    }
    let is_followed = admission != Admission::Unfollowed || pickup.midstream;
    if !is_followed {
        cx.stats.packets_not_picked_up += 1;
    }
    is_followed
}

/// Logs the oddities of the packet in hand.
pub(super) fn log_events(cx: &mut Context<'_>, input: &Input<'_>, flow: &FlowState) {
    let (summary, events) = (flow.summary(), cx.events.clone());
    for event in events.into_iter().filter(|&event| event != BAD_CHECKSUM) {
        let mut anomaly =
            Anomaly::new(event, cx.now, Some(input.tuple).filter(|_| input.packet().is_none_or(Packet::is_ip)));
        anomaly.flow = input.in_flow.then_some(&summary);
        cx.report(&Event::Anomaly(&anomaly), flow);
    }
}

/// The ARP message in a frame, also behind VLAN tags or in GRE.
pub(super) fn arp_message<'a>(packet: &Packet<'a>) -> Option<&'a [u8]> {
    const ARP: [u8; 2] = [8, 6];
    if packet.protocol() == protocol::GRE {
        return packet.payload().strip_prefix(&[0, 0])?.strip_prefix(&ARP);
    }
    packet.frame.data.get(12 + 4 * packet.vlans().len()..).filter(|_| !packet.is_ip())?.strip_prefix(&ARP)
}

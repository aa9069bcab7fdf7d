//! Watching a flow that began like an encrypted protocol.

use weir_flow::tcp::Segment;
use weir_packet::{Packet, Side};

use super::quic::Quic;
use super::records::{Progress, Records};
use crate::config::Encrypted;
use crate::counters::Filtered;

#[derive(Default)]
pub(super) enum Watch {
    #[default]
    None,
    Records(Records),
    Quic(Quic),
}

impl Watch {
    /// A watch for the one of `protocols` that a flow's first payload, from `side`, begins like.
    pub(super) fn begin(protocols: &[Encrypted], side: Side, packet: &Packet<'_>) -> Option<Watch> {
        let (protocol, watch) = match packet.payload() {
            [22, 3, ..] if packet.is_tcp() => (Encrypted::Tls, Watch::Records(Records::tls(side))),
            [b'S', b'S', b'H', b'-', ..] if packet.is_tcp() => (Encrypted::Ssh, Watch::Records(Records::ssh(side))),
            payload if packet.is_udp() => (Encrypted::Quic, Watch::Quic(Quic::begin(side, payload)?)),
            _ => return None,
        };
        protocols.contains(&protocol).then_some(watch)
    }

    /// What the protocol makes of a packet from `side`, and the reason that its shunt would have.
    #[inline]
    pub(super) fn advance(
        &mut self,
        side: Side,
        packet: &Packet<'_>,
        segment: Option<&Segment>,
    ) -> Option<(Progress, Filtered)> {
        match (self, segment) {
            (Watch::Records(records), Some(segment)) => {
                Some((records.advance(segment, packet.payload()), records.reason()))
            }
            (Watch::Quic(quic), None) => Some((quic.advance(side, packet), Filtered::ShuntQuic)),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn records(&self) -> Option<Records> {
        match self {
            Watch::Records(records) => Some(*records),
            _ => None,
        }
    }
}

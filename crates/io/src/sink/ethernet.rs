//! Packets of any link type as Ethernet frames.

use weir_packet::{LinkType, Packet};

use crate::net::MacAddr;

pub(super) const HEADER_LEN: usize = 14;

/// Locally administered addresses, for packets that came without any.
const MADE_UP_ADDRESSES: [u8; 12] = [2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1];

/// The change that makes a packet an Ethernet frame: its first `replaced` bytes give way to [`prefix`](Self::prefix).
pub(super) struct Framing {
    header: [u8; HEADER_LEN],
    length: usize,
    pub(super) replaced: usize,
}

impl Framing {
    /// Nothing if the packet is neither Ethernet nor IP.
    #[inline]
    pub(super) fn of(packet: &Packet<'_>, destination: Option<MacAddr>) -> Option<Self> {
        let mut framing = match packet.frame.link {
            LinkType::ETHERNET if packet.frame.data.len() < HEADER_LEN => return None,
            LinkType::ETHERNET => Self { header: [0; HEADER_LEN], length: 0, replaced: 0 },
            _ => Self::before_ip(packet, &MADE_UP_ADDRESSES)?,
        };
        if let Some(MacAddr(address)) = destination {
            framing.header[..6].copy_from_slice(&address);
            framing.length = framing.length.max(address.len());
            framing.replaced = if packet.frame.link == LinkType::ETHERNET { address.len() } else { framing.replaced };
        }
        Some(framing)
    }

    /// Replaces all that comes before the outermost IP header with a plain Ethernet header.
    pub(super) fn before_ip(packet: &Packet<'_>, addresses: &[u8; 12]) -> Option<Self> {
        let ip = packet.outer_ip_offset();
        let version = packet.frame.data.get(ip).filter(|_| packet.is_ip())? >> 4;
        let ethertype = if version == 6 { libc::ETH_P_IPV6 } else { libc::ETH_P_IP } as u16;
        let mut header = [0; HEADER_LEN];
        header[..12].copy_from_slice(addresses);
        header[12..].copy_from_slice(&ethertype.to_be_bytes());
        Some(Self { header, length: HEADER_LEN, replaced: ip })
    }

    #[inline]
    pub(super) fn prefix(&self) -> &[u8] {
        &self.header[..self.length]
    }
}

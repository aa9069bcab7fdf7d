//! The header that a link type puts first, by tcpdump.org's list of link-layer header types.

use super::layer::{Layer, Step, snap, typed, word};
use super::link::PPPOE;
use super::wifi;
use crate::{Fault, LinkType, be32, bytes_at};

/// Stops an NFLOG frame of nothing but attributes. Linux defines about twenty.
const MAX_ATTRIBUTES: usize = 64;

/// The first layer of a frame that is not particular to its `link` type.
pub(super) fn layer(link: LinkType, data: &[u8]) -> Step {
    match link {
        LinkType::ETHERNET => Ok((Layer::Ethernet, 0)),
        // Old files carry the operating system's own number for raw IP.
        LinkType::RAW | LinkType::IPV4 | LinkType::IPV6 | LinkType(12 | 14) => Ok((Layer::Ip, 0)),
        LinkType::LINUX_SLL => typed(data, 14, 16),
        LinkType::LINUX_SLL2 => typed(data, 0, 20),
        LinkType::NULL | LinkType::LOOP => loopback(data),
        LinkType::C_HDLC => typed(data, 2, 4),
        LinkType::PPP | LinkType::PPP_HDLC if matches!(data.first(), Some(0x0f | 0x8f)) => typed(data, 2, 4),
        LinkType::PPP | LinkType::PPP_HDLC => Ok((Layer::Ppp, 0)),
        LinkType::PPP_ETHER => Ok((Layer::EtherType(PPPOE), 0)),
        LinkType::FDDI => snap(data, 13),
        LinkType::IEEE802_11 => wifi::data_frame(data),
        LinkType::RADIOTAP => behind_metadata(LinkType::IEEE802_11, data),
        LinkType::PPI => ppi(data),
        LinkType::NFLOG => nflog(data),
        _ => Err(Fault::UnknownLink),
    }
}

fn loopback(data: &[u8]) -> Step {
    let family = be32(data, 0).ok_or(Fault::BadLink)?;
    // AF_INET, then AF_INET6 as Linux, Windows and three BSDs number it, in either byte order.
    match family.min(family.swap_bytes()) {
        2 | 10 | 23 | 24 | 28 | 30 => Ok((Layer::Ip, 4)),
        _ => Err(Fault::NotIp),
    }
}

/// A frame of type `link` behind a radiotap or PPI header. Both begin with a version, a byte and their own length.
fn behind_metadata(link: LinkType, data: &[u8]) -> Step {
    let len = usize::from(word(data, 2)?.swap_bytes());
    let frame = data.get(len..).filter(|_| data[0] == 0 && len >= 8).ok_or(Fault::BadLink)?;
    layer(link, frame).map(|(layer, at)| (layer, len + at))
}

fn ppi(data: &[u8]) -> Step {
    let link = u32::from_le_bytes(*bytes_at(data, 4).ok_or(Fault::BadLink)?);
    match u16::try_from(link).map(LinkType) {
        Ok(LinkType::PPI) => Err(Fault::TooDeep),
        Ok(link) => behind_metadata(link, data),
        Err(_) => Err(Fault::UnknownLink),
    }
}

/// An address family, then attributes that each begin with a length and a type. The packet is one of them.
fn nflog(data: &[u8]) -> Step {
    const PACKET_HEADER: u16 = 1;
    const PAYLOAD: u16 = 9;
    let mut layer = matches!(data.first(), Some(2 | 10)).then_some(Layer::Ip);
    let mut at = 4;
    // Attributes are in the capturing host's byte order. The first one's type is small, which shows that order.
    let first_type = word(data, at + 2)?;
    let field = |at| word(data, at).map(|field| if first_type > 0xff { field.swap_bytes() } else { field });
    for _ in 0..MAX_ATTRIBUTES {
        if at >= data.len() {
            return Err(Fault::NotIp);
        }
        match (field(at)?, field(at + 2)?) {
            (..4, _) => return Err(Fault::BadLink),
            (_, PAYLOAD) => return layer.map(|layer| (layer, at + 4)).ok_or(Fault::NotIp),
            (len, kind) => {
                // A bridge logs frames of any EtherType under a family of its own.
                if kind == PACKET_HEADER && layer.is_none() {
                    layer = Some(Layer::EtherType(word(data, at + 4)?));
                }
                at += usize::from(len).next_multiple_of(4);
            }
        }
    }
    Err(Fault::TooDeep)
}

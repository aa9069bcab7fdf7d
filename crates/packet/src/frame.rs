//! Bytes as captured.

use crate::Time;

/// What a frame starts with: a number from tcpdump.org's list of `LINKTYPE_` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkType(pub u16);

impl LinkType {
    /// BSD loopback, with the address family in host order.
    pub const NULL: LinkType = LinkType(0);
    /// Ethernet.
    pub const ETHERNET: LinkType = LinkType(1);
    /// PPP.
    pub const PPP: LinkType = LinkType(9);
    /// FDDI.
    pub const FDDI: LinkType = LinkType(10);
    /// PPP or Cisco HDLC in HDLC framing.
    pub const PPP_HDLC: LinkType = LinkType(50);
    /// PPPoE without its Ethernet header.
    pub const PPP_ETHER: LinkType = LinkType(51);
    /// IPv4 or IPv6 with no link header.
    pub const RAW: LinkType = LinkType(101);
    /// Cisco HDLC.
    pub const C_HDLC: LinkType = LinkType(104);
    /// 802.11 wireless LAN.
    pub const IEEE802_11: LinkType = LinkType(105);
    /// OpenBSD loopback, with the address family in network order.
    pub const LOOP: LinkType = LinkType(108);
    /// Linux cooked capture, version 1.
    pub const LINUX_SLL: LinkType = LinkType(113);
    /// 802.11 behind a radiotap header.
    pub const RADIOTAP: LinkType = LinkType(127);
    /// Another link type behind a Per-Packet Information header.
    pub const PPI: LinkType = LinkType(192);
    /// IPv4 with no link header.
    pub const IPV4: LinkType = LinkType(228);
    /// IPv6 with no link header.
    pub const IPV6: LinkType = LinkType(229);
    /// Packets that Linux's netfilter logged.
    pub const NFLOG: LinkType = LinkType(239);
    /// Linux cooked capture, version 2.
    pub const LINUX_SLL2: LinkType = LinkType(276);
}

/// One captured frame, lent by its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// The captured bytes.
    pub data: &'a [u8],
    /// When it was captured.
    pub time: Time,
    /// Its length on the wire, which exceeds `data.len()` if the capture cut it.
    pub wire_len: u32,
    /// What `data` starts with.
    pub link: LinkType,
}

impl<'a> Frame<'a> {
    /// A frame that was captured whole.
    #[inline]
    pub fn new(link: LinkType, data: &'a [u8], time: Time) -> Frame<'a> {
        Frame { data, time, wire_len: u32::try_from(data.len()).unwrap_or(u32::MAX), link }
    }

    /// An Ethernet frame that was captured whole.
    #[inline]
    pub fn ethernet(data: &'a [u8], time: Time) -> Frame<'a> {
        Frame::new(LinkType::ETHERNET, data, time)
    }
}

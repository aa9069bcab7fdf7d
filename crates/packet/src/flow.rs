//! Addresses, and the key that both directions of a flow share.

use std::fmt;
use std::hint::select_unpredictable;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// An IP address as one number. IPv4 is mapped into `::ffff:0:0/96`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u128);

impl Address {
    /// The mapped form of an IPv4 address.
    #[inline]
    pub const fn v4(bits: u32) -> Address {
        Address(0xffff << 32 | bits as u128)
    }

    /// The IPv4 address that this maps, if it does.
    #[inline]
    pub const fn as_v4(self) -> Option<u32> {
        if self.0 >> 32 == 0xffff { Some(self.0 as u32) } else { None }
    }

    /// As the standard library's type. A mapped address becomes IPv4.
    #[inline]
    pub fn ip(self) -> IpAddr {
        Ipv6Addr::from_bits(self.0).to_canonical()
    }
}

impl From<IpAddr> for Address {
    #[inline]
    fn from(ip: IpAddr) -> Address {
        match ip {
            IpAddr::V4(ip) => ip.into(),
            IpAddr::V6(ip) => ip.into(),
        }
    }
}

impl From<Ipv4Addr> for Address {
    #[inline]
    fn from(ip: Ipv4Addr) -> Address {
        Address::v4(ip.to_bits())
    }
}

impl From<Ipv6Addr> for Address {
    #[inline]
    fn from(ip: Ipv6Addr) -> Address {
        Address(ip.to_bits())
    }
}

impl From<Address> for IpAddr {
    #[inline]
    fn from(address: Address) -> IpAddr {
        address.ip()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.ip(), f)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One end of a flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    /// Its address.
    pub address: Address,
    /// Its port, or 0 in a protocol without ports.
    pub port: u16,
}

impl From<Endpoint> for SocketAddr {
    fn from(end: Endpoint) -> SocketAddr {
        SocketAddr::new(end.address.ip(), end.port)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&SocketAddr::from(*self), f)
    }
}

/// Which end of a [`FlowKey`]. It says nothing about who is the client.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// The end that sorts first by address, then port.
    #[default]
    Low = 0,
    /// The other end.
    High = 1,
}

impl Side {
    /// The opposite end.
    #[inline]
    pub const fn other(self) -> Side {
        match self {
            Side::Low => Side::High,
            Side::High => Side::Low,
        }
    }

    /// 0 or 1, for arrays with an element per side.
    #[inline]
    pub const fn index(self) -> usize {
        self as usize
    }
}

/// The five-tuple with its ends in order. Tags and tunnels are no part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowKey {
    /// The addresses, by [`Side::index`].
    pub addresses: [Address; 2],
    /// The ports, by [`Side::index`].
    pub ports: [u16; 2],
    /// The IP protocol number.
    pub protocol: u8,
    /// Keeps IPv6 packets with mapped addresses out of the IPv4 flow that they imitate.
    pub ipv6: bool,
}

impl FlowKey {
    /// The key of a packet from `src` to `dst`, and the side that `src` is.
    #[inline]
    pub fn new(src: Endpoint, dst: Endpoint, protocol: u8, ipv6: bool) -> (FlowKey, Side) {
        let (low, high, sender) = if src <= dst { (src, dst, Side::Low) } else { (dst, src, Side::High) };
        (FlowKey { addresses: [low.address, high.address], ports: [low.port, high.port], protocol, ipv6 }, sender)
    }

    /// The same for the source and destination of an IPv4 header. A packet's direction cannot be predicted, so this
    /// orders the ends without a branch.
    #[inline(always)]
    pub(crate) fn of_v4(addresses: [u8; 8], ports: [u16; 2], protocol: u8) -> (FlowKey, Side) {
        let addresses = u64::from_be_bytes(addresses);
        let (src, dst) = (addresses >> 32 << 32 | u64::from(ports[0]), addresses << 32 | u64::from(ports[1]));
        let (low, high) = (select_unpredictable(src <= dst, src, dst), select_unpredictable(src <= dst, dst, src));
        let addresses = [Address::v4((low >> 32) as u32), Address::v4((high >> 32) as u32)];
        let key = FlowKey { addresses, ports: [low as u16, high as u16], protocol, ipv6: false };
        (key, select_unpredictable(src <= dst, Side::Low, Side::High))
    }

    /// The end on `side`.
    #[inline]
    pub fn end(&self, side: Side) -> Endpoint {
        Endpoint { address: self.addresses[side.index()], port: self.ports[side.index()] }
    }
}

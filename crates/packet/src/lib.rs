//! A frame's layers, tunnels and flow key, borrowed.
//!
//! From the wire inwards:
//!
//! - A [`Frame`] is bytes that a source lends, with their [`Time`] and [`LinkType`].
//! - [`Headers::decode`] walks link headers, tags and tunnels to the innermost IP packet. It checks every length
//!   once and never fails: what stopped it is a [`Fault`].
//! - A [`Packet`] is the two together. Its accessors cannot fail, and its [`FlowKey`] is the same in both directions.
//! - A [`Burst`] keeps packets, headers included, so that nothing is decoded twice. It copies them, unless they lie in a
//!   [`Chunk`] that their source shares.
//!
//! The [`build`] module goes the other way, and makes frames for tests, demos and experiments.

pub mod build;
mod burst;
pub mod checksum;
mod chunk;
mod decode;
mod flow;
mod frame;
mod headers;
pub mod kernel_shunt;
mod oddities;
mod packet;
mod segments;
mod tcp;
pub mod text;
mod time;

pub use burst::{Burst, BurstPool};
pub use chunk::{Chunk, Origin, Reread};
pub use decode::MAX_TUNNELS;
pub use flow::{Address, Endpoint, FlowKey, Side};
pub use frame::{Frame, LinkType};
pub use headers::{Fault, Headers, Tunnel};
pub use packet::{Fragment, Icmp, Packet};
pub use segments::TcpSegments;
pub use tcp::{Tcp, TcpFlags};
pub use time::Time;

/// The bytes that a processor fetches at a time.
pub const CACHE_LINE: usize = 64;

/// IP protocol numbers.
pub mod protocol {
    /// ICMP for IPv4.
    pub const ICMP: u8 = 1;
    /// IPv4 inside IP.
    pub const IPV4: u8 = 4;
    /// TCP.
    pub const TCP: u8 = 6;
    /// UDP.
    pub const UDP: u8 = 17;
    /// IPv6 inside IP.
    pub const IPV6: u8 = 41;
    /// Generic Routing Encapsulation.
    pub const GRE: u8 = 47;
    /// ICMP for IPv6.
    pub const ICMPV6: u8 = 58;
    /// SCTP.
    pub const SCTP: u8 = 132;
}

/// The numbers by which tunnels over UDP are known.
pub mod tunnels {
    /// RFC 7348 §5.
    pub const VXLAN_PORT: u16 = 4789;
    /// RFC 8926 §3.3.
    pub const GENEVE_PORT: u16 = 6081;
    /// 3GPP TS 29.281 §4.4.2.
    pub const GTP_PORT: u16 = 2152;
    /// RFC 4380 §2.7.
    pub const TEREDO_PORT: u16 = 3544;
    /// The first 32 bits of a Teredo address (RFC 4380 §2.6).
    pub const TEREDO_PREFIX: u32 = 0x2001_0000;
}

/// The `N` bytes at `at`, if they are all there.
#[inline(always)]
fn bytes_at<const N: usize>(data: &[u8], at: usize) -> Option<&[u8; N]> {
    data.get(at..)?.first_chunk()
}

#[inline(always)]
fn be16(data: &[u8], at: usize) -> Option<u16> {
    bytes_at(data, at).map(|bytes| u16::from_be_bytes(*bytes))
}

#[inline(always)]
fn be32(data: &[u8], at: usize) -> Option<u32> {
    bytes_at(data, at).map(|bytes| u32::from_be_bytes(*bytes))
}

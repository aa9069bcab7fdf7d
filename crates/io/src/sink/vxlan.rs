//! The sink that sends to another machine in VXLAN (RFC 7348).

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};

use weir_packet::{Burst, Packet};

use super::kind::{OpenRequest, SinkAddress, SinkKind, split_host_port};
use super::outbox::{Outbox, Route};
use super::traits::{Sink, SinkStats};
use crate::error::{Context, Error, Result};
use crate::mark;
use crate::net::MacAddr;
use crate::socket::{self, Buffer};
use crate::stop::WhenFull;

pub(super) const KIND: SinkKind = SinkKind {
    parse,
    keys: &["vni", "segment"],
    ..SinkKind::new("vxlan", SinkAddress::Host, "one sensor on another machine", open)
};

/// RFC 7348 §5.
const DEFAULT_PORT: u16 = 4789;

fn parse(argument: &str, _index: usize) -> Result<OsString, String> {
    let readings = [argument.to_owned(), format!("{argument}:{DEFAULT_PORT}")];
    let address = readings.into_iter().find(|address| split_host_port(address).is_some());
    address.map(Into::into).ok_or_else(|| format!("`{argument}` is not HOST:PORT; an IPv6 address goes in brackets"))
}

fn open(request: &OpenRequest<'_>) -> Result<Box<dyn Sink>> {
    let to = request.socket_address.ok_or_else(|| Error::Invalid(format!("{} was not looked up", request.spec)))?;
    let sink = VxlanSink::open(to, request.settings.vni, request.when_full.clone())?;
    Ok(Box::new(sink.segmenting(request.settings.segment)))
}

/// Source ports, each with a socket: enough to spread over a receiver's threads, and needing no privileges.
const LANES: usize = 32;
const SEND_BUFFER: usize = 1 << 20;
/// TCP frames above jumbo size come from receive offload. Whole, one would be lost with any of its 45 fragments.
const SEGMENT_ABOVE: usize = 9216;
/// What a UDP datagram holds after the VXLAN header.
const LONGEST_FRAME: usize = 65_507 - 8;

/// Sends each frame in a VXLAN datagram, whose source port follows from the frame's flow in either direction (§5).
///
/// A datagram above the path's MTU is fragmented, so the frames arrive unchanged.
pub struct VxlanSink {
    tunnel: Tunnel,
    outbox: Outbox,
}

struct Tunnel {
    sockets: Vec<UdpSocket>,
    header: [u8; 8],
    address: Vec<u8>,
}

impl VxlanSink {
    /// Opens sockets towards `to`. The network identifier `vni` has 24 bits.
    pub fn open(to: SocketAddr, vni: u32, when_full: WhenFull) -> Result<Self> {
        let [0, high, middle, low] = vni.to_be_bytes() else {
            return Err(Error::Invalid(format!("the VXLAN network identifier {vni} is above 16777215")));
        };
        let sockets = (0..LANES).map(|_| open_socket(to)).collect::<io::Result<_>>();
        let tunnel = Tunnel {
            sockets: sockets.context(format_args!("cannot send VXLAN to {to}"))?,
            header: [0x08, 0, 0, 0, high, middle, low, 0],
            address: sockaddr(to),
        };
        Ok(Self { tunnel, outbox: Outbox::new(format!("vxlan:{to}"), when_full) })
    }

    /// Turns the cutting of long TCP packets into segments on, as it is at first, or off.
    pub fn segmenting(mut self, on: bool) -> Self {
        self.outbox.may_segment = on;
        self
    }
}

/// The socket is not connected, so it follows a change of route or address.
fn open_socket(to: SocketAddr) -> io::Result<UdpSocket> {
    let any: IpAddr = if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    if to.is_ipv4() {
        // Routers on the way may fragment too.
        socket::set(&socket, libc::IPPROTO_IP, libc::IP_MTU_DISCOVER, &libc::IP_PMTUDISC_DONT)?;
    }
    // Without this a full device queue loses a datagram silently. The reports that it also queues are never read.
    let (level, option) =
        if to.is_ipv4() { (libc::IPPROTO_IP, libc::IP_RECVERR) } else { (libc::IPPROTO_IPV6, libc::IPV6_RECVERR) };
    socket::set(&socket, level, option, &1)?;
    socket::grow(&socket, Buffer::Receive, 0)?;
    socket::grow(&socket, Buffer::Send, SEND_BUFFER)?;
    mark::apply(&socket, mark::VXLAN);
    Ok(socket)
}

/// The bytes of a `sockaddr_in` or `sockaddr_in6`.
fn sockaddr(address: SocketAddr) -> Vec<u8> {
    let (family, rest) = match address {
        SocketAddr::V4(v4) => (libc::AF_INET, [&v4.ip().octets()[..], &[0; 8]].concat()),
        SocketAddr::V6(v6) => (libc::AF_INET6, [&[0; 4][..], &v6.ip().octets(), &v6.scope_id().to_ne_bytes()].concat()),
    };
    [&(family as u16).to_ne_bytes()[..], &address.port().to_be_bytes(), &rest].concat()
}

impl Sink for VxlanSink {
    fn send(&mut self, burst: &Burst) -> Result<()> {
        self.outbox.send(&self.tunnel, burst);
        Ok(())
    }

    fn stats(&self) -> SinkStats {
        self.outbox.stats
    }
}

impl Route for Tunnel {
    fn header(&self) -> &[u8] {
        &self.header
    }

    fn destination_mac(&self) -> Option<MacAddr> {
        None
    }

    fn address(&self) -> &[u8] {
        &self.address
    }

    fn preferred_limit(&self, _: &Packet<'_>) -> usize {
        SEGMENT_ABOVE
    }

    fn hard_limit(&self) -> usize {
        LONGEST_FRAME
    }

    /// The same on every machine. An ICMP error goes with the flow that it quotes; fragments have addresses alone.
    #[inline]
    fn lane(&self, packet: &Packet<'_>) -> usize {
        let packet = packet.quoted().unwrap_or(*packet);
        let ports = u128::from(packet.src_port()) + u128::from(packet.dst_port());
        let sum = packet.src().0.wrapping_add(packet.dst().0).wrapping_add(ports << 16);
        ((sum as u64 ^ (sum >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - LANES.ilog2())) as usize
    }

    fn socket(&self, lane: usize) -> BorrowedFd<'_> {
        self.sockets[lane].as_fd()
    }
}

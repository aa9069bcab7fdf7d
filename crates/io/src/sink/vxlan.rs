//! The sink that sends to another machine in VXLAN (RFC 7348).

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use weir_packet::tunnels::VXLAN_PORT;
use weir_packet::{Burst, LinkType, Packet};

use super::ethernet::Framing;
use super::frame_sender::{FrameSender, Route};
use super::kind::{OpenRequest, SinkAddress, SinkKind, split_host_port};
use super::qdisc_watch::QdiscWatch;
use super::traits::{Sink, SinkStats};
use crate::error::{Context, Error, Result};
use crate::mark;
use crate::net::Egress;
use crate::process::Capability;
use crate::socket::{self, Buffer};
use crate::stop::WhenFull;

pub(super) const KIND: SinkKind = SinkKind {
    parse,
    keys: &["vni", "segment"],
    ..SinkKind::new("vxlan", SinkAddress::Host, "one sensor on another machine", open)
};

fn parse(argument: &str, _index: usize) -> Result<OsString, String> {
    let readings = [argument.to_owned(), format!("{argument}:{VXLAN_PORT}")];
    let address = readings.into_iter().find(|address| split_host_port(address).is_some());
    address.map(Into::into).ok_or_else(|| format!("`{argument}` is not HOST:PORT; an IPv6 address goes in brackets"))
}

fn open(request: &OpenRequest<'_>) -> Result<Box<dyn Sink>> {
    let to = request.socket_address.ok_or_else(|| Error::Invalid(format!("{} was not looked up", request.spec)))?;
    let sink = VxlanSink::open(to, request.settings.vni, request.when_full.clone())?;
    Ok(Box::new(sink.segmenting(request.settings.segment)))
}

/// Source ports, each with a socket: enough to spread over a receiver's threads, and needing no privileges.
const SOCKETS: usize = 32;
const SEND_BUFFER: usize = 1 << 20;
/// The longest packet that Suricata takes from an interface once the kernel has put its fragments together.
const SENSOR_SNAP_LENGTH: usize = 9216;
/// Ethernet with two VLAN tags, IPv6, UDP and VXLAN.
const OUTER_HEADERS: usize = 22 + 40 + 8 + 8;
/// Longer TCP frames come from receive offload. A jumbo frame with 9,000 bytes of payload is shorter.
const SEGMENT_ABOVE: usize = SENSOR_SNAP_LENGTH - OUTER_HEADERS;
/// The types of inner frame that Suricata decodes in VXLAN: IPv4, IPv6, ARP and the three of VLAN tags.
const DECODED_TYPES: [u16; 6] = [0x0800, 0x86dd, 0x0806, 0x8100, 0x88a8, 0x9100];
/// What a UDP datagram holds after the VXLAN header.
const LONGEST_FRAME: usize = 65_507 - 8;

/// Sends each frame in a VXLAN datagram, whose source port follows from the frame's flow in either direction (§5).
///
/// A datagram above the path's MTU is fragmented. An IP packet whose Ethernet header is followed by MPLS, PPPoE or the
/// like is sent without those headers, which Suricata would not look past.
pub struct VxlanSink {
    tunnel: Tunnel,
    sender: FrameSender,
}

struct Tunnel {
    sockets: Vec<UdpSocket>,
    header: [u8; 8],
    address: Vec<u8>,
    to: SocketAddr,
    stripped: AtomicU64,
    uncut: AtomicU64,
}

impl VxlanSink {
    /// Opens sockets towards `to`. The network identifier `vni` has 24 bits.
    pub fn open(to: SocketAddr, vni: u32, when_full: WhenFull) -> Result<Self> {
        let [0, high, middle, low] = vni.to_be_bytes() else {
            return Err(Error::Invalid(format!("the VXLAN network identifier {vni} is above 16777215")));
        };
        let (name, what) = (format!("vxlan:{to}"), format!("cannot send VXLAN to {to}"));
        let sockets: Vec<_> = (0..SOCKETS).map(|_| open_socket(to)).collect::<io::Result<_>>().context(&what)?;
        for socket in &sockets {
            mark::apply(socket, mark::VXLAN, &name)?;
        }
        let qdisc = QdiscWatch::open(Egress::Route(to.ip(), mark::VXLAN)).context(what)?;
        let header = [0x08, 0, 0, 0, high, middle, low, 0];
        let (stripped, uncut) = Default::default();
        let tunnel = Tunnel { sockets, header, address: sockaddr(to), to, stripped, uncut };
        Ok(Self { tunnel, sender: FrameSender::new(name, when_full, qdisc) })
    }

    /// What opening one takes on this kernel in a process that captures outgoing frames, which must be able to tell
    /// the sink's from the rest. Without it, [`open`](Self::open) fails there. Elsewhere it needs no privileges.
    pub fn capability() -> Capability {
        mark::capability()
    }

    /// Turns the cutting of long TCP packets into segments on, as it is at first, or off.
    pub fn segmenting(mut self, on: bool) -> Self {
        self.sender.may_segment = on;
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
    // Without this a full device queue loses a datagram silently.
    let (level, option) =
        if to.is_ipv4() { (libc::IPPROTO_IP, libc::IP_RECVERR) } else { (libc::IPPROTO_IPV6, libc::IPV6_RECVERR) };
    socket::set(&socket, level, option, &1)?;
    socket::grow(&socket, Buffer::Receive, 0)?;
    socket::grow(&socket, Buffer::Send, SEND_BUFFER)?;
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
        self.sender.send(&self.tunnel, burst);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.sender.flush(&self.tunnel);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.sender.finish(&self.tunnel);
        Ok(())
    }

    fn stats(&self) -> SinkStats {
        self.sender.stats
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let counters = [("vxlan_stripped", &self.tunnel.stripped), ("vxlan_over_snap_length", &self.tunnel.uncut)];
        counters.map(|(name, count)| (name, count.load(Ordering::Relaxed))).into()
    }
}

impl Route for Tunnel {
    fn header(&self) -> &[u8] {
        &self.header
    }

    #[inline]
    fn framing(&self, packet: &Packet<'_>) -> Option<Framing> {
        if packet.frame.link == LinkType::ETHERNET
            && let Some((addresses, &[high, low, ..])) = packet.frame.data.split_first_chunk()
            && !DECODED_TYPES.contains(&u16::from_be_bytes([high, low]))
            && let Some(framing) = Framing::before_ip(packet, addresses)
        {
            if self.stripped.fetch_add(1, Ordering::Relaxed) == 0 {
                let why = "since Suricata does not decode them inside VXLAN";
                tracing::warn!("vxlan:{}: MPLS, PPPoE and similar headers are taken off IP packets, {why}", self.to);
            }
            return Some(framing);
        }
        Framing::of(packet, None)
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

    #[cold]
    fn note_uncut(&self, length: usize) {
        if self.uncut.fetch_add(1, Ordering::Relaxed) == 0 {
            tracing::warn!(
                "vxlan:{}: a frame of {length} bytes is not TCP that may be cut, and with VXLAN's headers may exceed \
                 Suricata's snap length of {SENSOR_SNAP_LENGTH}; such frames are sent whole and counted",
                self.to
            );
        }
    }

    /// The same on every machine. An ICMP error goes with the flow that it quotes; fragments have addresses alone.
    #[inline]
    fn socket_index(&self, packet: &Packet<'_>) -> usize {
        let packet = packet.quoted().unwrap_or(*packet);
        let ports = u128::from(packet.src_port()) + u128::from(packet.dst_port());
        let sum = packet.src().0.wrapping_add(packet.dst().0).wrapping_add(ports << 16);
        ((sum as u64 ^ (sum >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SOCKETS.ilog2()))
            as usize
    }

    fn socket(&self, index: usize) -> BorrowedFd<'_> {
        self.sockets[index].as_fd()
    }

    fn socket_count(&self) -> usize {
        SOCKETS
    }
}

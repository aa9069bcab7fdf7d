//! The sink that sends on an interface.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use weir_packet::{Burst, LinkType, Packet};

use super::ethernet::{self, Framing};
use super::frame_sender::{FrameSender, Route};
use super::kind::{OpenRequest, SinkAddress, SinkKind};
use super::qdisc_watch::QdiscWatch;
use super::traits::{DropReason, Sink, SinkStats};
use crate::error::{Context, Error, Result};
use crate::mark;
use crate::net::{Egress, Interface, MacAddr};
use crate::process::Capability;
use crate::socket::{self, Buffer};
use crate::stop::WhenFull;

pub(super) const KIND: SinkKind = SinkKind {
    keys: &["segment"],
    capabilities: &[Capability::NetRaw],
    ..SinkKind::new("iface", SinkAddress::Interface, "one sensor behind a raw socket; repeat --to for more", open)
};

fn open(request: &OpenRequest<'_>) -> Result<Box<dyn Sink>> {
    let sink = IfaceSink::open(&request.spec.address(), request.spec.mac(), request.when_full.clone())?;
    Ok(Box::new(sink.segmenting(request.settings.segment)))
}

/// How stale the link's state and MTU may be. Without a carrier the kernel discards frames and reports success.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
const SEND_BUFFER: usize = 4 << 20;

/// Sends frames on an Ethernet interface through a raw socket.
///
/// TCP that is too long for the link is cut into segments, and any other such frame is dropped. IP packets from
/// other kinds of link get an Ethernet header. The interface may go down, or be deleted and made again.
pub struct IfaceSink {
    interface: Interface,
    port: Port,
    index: u32,
    is_up: bool,
    checked: Instant,
    sender: FrameSender,
}

struct Port {
    socket: OwnedFd,
    destination: Option<MacAddr>,
    mtu: u32,
}

impl IfaceSink {
    /// Opens the interface. With a `destination`, that address replaces each frame's own.
    pub fn open(name: &str, destination: Option<MacAddr>, when_full: WhenFull) -> Result<Self> {
        let (interface, what) = (Interface::open(name)?, format!("cannot send on {name}"));
        if ![libc::ARPHRD_ETHER, libc::ARPHRD_LOOPBACK].contains(&interface.hardware()?) {
            return Err(Error::Invalid(format!("{what}: it is not an Ethernet interface")));
        }
        let socket = socket::open(libc::AF_PACKET, libc::SOCK_RAW, 0).needs("CAP_NET_RAW", &what)?;
        let index = interface.index()?;
        socket::bind_link(&socket, index, 0)
            .and_then(|()| socket::grow(&socket, Buffer::Send, SEND_BUFFER))
            .context(&what)?;
        // Only kernels before 5.17 refuse a mark to a process that may open this socket.
        if let Err(error) = mark::apply(&socket, mark::raw(), &format!("iface:{name}")) {
            tracing::warn!("{error}; do not capture outgoing frames on {name}");
        }
        let qdisc = QdiscWatch::open(Egress::Interface(name.into())).context(what)?;
        let port = Port { socket, destination, mtu: interface.mtu()? };
        let sender = FrameSender::new(format!("iface:{name}"), when_full, qdisc);
        Ok(Self { is_up: interface.is_up(), interface, port, index, checked: Instant::now(), sender })
    }

    /// Turns the cutting of long TCP packets into segments on, as it is at first, or off.
    pub fn segmenting(mut self, on: bool) -> Self {
        self.sender.may_segment = on;
        self
    }

    /// The link's MTU.
    pub fn mtu(&self) -> u32 {
        self.port.mtu
    }

    fn check_link(&mut self) {
        self.checked = Instant::now();
        self.is_up = false;
        // One question, since each takes the kernel's lock on all network settings.
        let Ok(link) = self.interface.link() else { return };
        self.is_up = link.is_up();
        self.port.mtu = link.mtu();
        if link.index() != self.index && socket::bind_link(&self.port.socket, link.index(), 0).is_ok() {
            self.index = link.index();
        }
    }
}

impl Sink for IfaceSink {
    fn send(&mut self, burst: &Burst) -> Result<()> {
        if self.is_up() {
            self.sender.send(&self.port, burst);
        } else {
            self.sender.drop_packets(DropReason::LinkDown, burst.len(), "the link is down");
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.sender.flush(&self.port);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.sender.finish(&self.port);
        Ok(())
    }

    fn stats(&self) -> SinkStats {
        self.sender.stats
    }

    fn is_up(&mut self) -> bool {
        if !self.is_up || self.checked.elapsed() >= CHECK_INTERVAL {
            self.check_link();
        }
        self.is_up
    }
}

impl Route for Port {
    fn header(&self) -> &[u8] {
        &[]
    }

    #[inline]
    fn framing(&self, packet: &Packet<'_>) -> Option<Framing> {
        Framing::of(packet, self.destination)
    }

    fn address(&self) -> &[u8] {
        &[]
    }

    #[inline]
    fn preferred_limit(&self, packet: &Packet<'_>) -> usize {
        // The kernel allows for one 802.1Q tag on top of the MTU.
        let is_tagged = packet.frame.link == LinkType::ETHERNET && packet.frame.data.get(12..14) == Some(&[0x81, 0]);
        self.mtu as usize + ethernet::HEADER_LEN + if is_tagged { 4 } else { 0 }
    }

    fn hard_limit(&self) -> usize {
        0
    }

    fn socket_index(&self, _: &Packet<'_>) -> usize {
        0
    }

    fn socket(&self, _: usize) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    fn socket_count(&self) -> usize {
        1
    }
}

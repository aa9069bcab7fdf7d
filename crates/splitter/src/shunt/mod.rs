//! Shunting: forwarding no more of a flow that sensors have no more use for.

mod quic;
mod ssh;
mod stream;
mod tls;
mod totals;

use quic::Quic;
use stream::Stream;
pub use totals::ShuntedFlow;
pub(crate) use totals::Totals;
use weir_packet::{Frame, Packet, Side, TcpFlags};

use crate::flows::{Flow, FlowId, PerFlow};
use crate::{Encrypted, Filtered, ShuntConfig};

/// Says whether a frame's flow is to be shunted: the compiled form of `shunt.bpf`.
pub type ShuntFilter = Box<dyn FnMut(&Frame<'_>) -> bool + Send>;

/// How far a flow is on its way to being shunted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shunt {
    /// It has carried no payload yet.
    Undecided,
    /// It began like an encrypted protocol, and has a [`Watch`].
    Watched,
    /// It is not an encrypted protocol.
    Clear,
    Shunted(Filtered),
}

impl Shunt {
    pub(crate) fn reason(self) -> Option<Filtered> {
        match self {
            Shunt::Shunted(reason) => Some(reason),
            _ => None,
        }
    }
}

/// What a protocol makes of a packet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// The handshake is under way, or this packet is part of it.
    Handshake,
    /// The handshake is over, and the sensor needs this packet, unmerged, to finish inspecting it.
    Settling,
    /// It is ciphertext, or acknowledges that.
    Opaque,
    /// It breaks the protocol.
    Violation,
    /// It begins a new connection.
    Restart,
}

#[derive(Default)]
enum Watch {
    #[default]
    None,
    Stream(Stream),
    Quic(Quic),
}

/// What becomes of a packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Forward,
    /// Forward it even if it is a bare ACK.
    ForwardNow,
    Filter(Filtered),
}

pub(crate) struct Shunter {
    protocols: Vec<Encrypted>,
    after: u64,
    pub(crate) filter: Option<ShuntFilter>,
    watches: PerFlow<Watch>,
}

impl Shunter {
    pub(crate) fn new(config: &ShuntConfig) -> Shunter {
        let mut shunter = Shunter { protocols: Vec::new(), after: u64::MAX, filter: None, watches: PerFlow::default() };
        shunter.configure(config);
        shunter
    }

    pub(crate) fn configure(&mut self, config: &ShuntConfig) {
        self.protocols = if config.encrypted { config.protocols.clone() } else { Vec::new() };
        self.after = config.after.map_or(u64::MAX, |after| after.as_u64());
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        !self.protocols.is_empty() || self.after != u64::MAX || self.filter.is_some()
    }

    /// Whether a flow that is shunted for `reason` would be under the present settings too. A filter is asked again.
    pub(crate) fn upholds(&self, reason: Filtered, bytes: u64) -> bool {
        match reason {
            Filtered::ShuntTls => self.protocols.contains(&Encrypted::Tls),
            Filtered::ShuntQuic => self.protocols.contains(&Encrypted::Quic),
            Filtered::ShuntSsh => self.protocols.contains(&Encrypted::Ssh),
            Filtered::ShuntSize => bytes >= self.after,
            _ => false,
        }
    }

    /// Judges a packet from `side` that follows `bytes` of its flow.
    pub(crate) fn judge(
        &mut self,
        id: FlowId,
        flow: &mut Flow,
        side: Side,
        packet: &Packet<'_>,
        bytes: u64,
    ) -> Verdict {
        let verdict = match flow.shunt {
            Shunt::Shunted(reason @ (Filtered::ShuntSize | Filtered::ShuntBpf)) => Verdict::Filter(reason),
            _ if bytes >= self.after => shunt(flow, Filtered::ShuntSize),
            _ if self.filter.as_mut().is_some_and(|filter| filter(&packet.frame)) => shunt(flow, Filtered::ShuntBpf),
            Shunt::Clear => Verdict::Forward,
            _ => self.watch(id, flow, side, packet),
        };
        let control = TcpFlags::SYN | TcpFlags::FIN | TcpFlags::RST;
        if packet.tcp().is_some_and(|tcp| tcp.flags().intersects(control)) { Verdict::Forward } else { verdict }
    }

    fn watch(&mut self, id: FlowId, flow: &mut Flow, side: Side, packet: &Packet<'_>) -> Verdict {
        if flow.shunt == Shunt::Undecided {
            if packet.payload_len() == 0 {
                return Verdict::Forward;
            }
            let Some(watch) = self.recognise(side, packet) else {
                flow.shunt = Shunt::Clear;
                return Verdict::Forward;
            };
            (*self.watches.get(id), flow.shunt) = (watch, Shunt::Watched);
        }
        let (progress, reason) = match (self.watches.get(id), packet.tcp()) {
            (Watch::Stream(stream), Some(tcp)) => (stream.advance(side, packet, &tcp), stream.reason()),
            (Watch::Quic(quic), None) => (quic.advance(side, packet), Filtered::ShuntQuic),
            _ => return Verdict::Forward,
        };
        match progress {
            Progress::Handshake => {}
            Progress::Settling => return Verdict::ForwardNow,
            Progress::Opaque if self.upholds(reason, 0) => return shunt(flow, reason),
            Progress::Opaque => {}
            Progress::Violation => flow.shunt = Shunt::Clear,
            Progress::Restart => flow.shunt = Shunt::Watched,
        }
        Verdict::Forward
    }

    /// A watch for the protocol that a flow's first payload begins like.
    fn recognise(&self, side: Side, packet: &Packet<'_>) -> Option<Watch> {
        let (protocol, watch) = match packet.payload() {
            [22, 3, ..] if packet.is_tcp() => (Encrypted::Tls, Watch::Stream(Stream::new(stream::Protocol::Tls, side))),
            [b'S', b'S', b'H', b'-', ..] if packet.is_tcp() => {
                (Encrypted::Ssh, Watch::Stream(Stream::new(stream::Protocol::Ssh, side)))
            }
            payload if packet.is_udp() => (Encrypted::Quic, Watch::Quic(Quic::begin(side, payload)?)),
            _ => return None,
        };
        self.protocols.contains(&protocol).then_some(watch)
    }
}

fn shunt(flow: &mut Flow, reason: Filtered) -> Verdict {
    flow.shunt = Shunt::Shunted(reason);
    Verdict::Filter(reason)
}

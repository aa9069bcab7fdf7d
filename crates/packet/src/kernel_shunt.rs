//! What the owner of a flow, a splitter or a sensor, and the kernel's shunt say to each other.
//!
//! The owner offers a flow with a [`Request`]. From some later packet on, the kernel may drop the flow's packets, and
//! the owner learns of them from [`Report`]s. Packets of the flow can arrive at any time all the same: those captured
//! before the kernel had the flow, those that it leaves to user space, and all of them if it has no room.
//!
//! The kernel never drops a SYN, FIN, RST or QUIC long header, nor a packet that follows one which the owner had not
//! seen when it made the request. The owner gets a report before any packet that followed those reported. It gets it
//! after those that preceded them, but for some whose time is just before [`Report::last`].

use crate::{FlowKey, Time};

/// A flow outside any tunnel, as the kernel tells it from others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FlowTuple {
    /// Its addresses, ports and protocol, which is TCP or UDP.
    pub key: FlowKey,
    /// By [`Side::index`](crate::Side::index), the first two VLAN ids in that side's frames, with 0 for none.
    pub vlans: [[u16; 2]; 2],
}

/// Which of a flow's packets the kernel may drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Any, whatever they carry.
    All,
    /// TCP segments, until one carries plain text, or else QUIC packets with a short header.
    Ciphertext,
}

/// What the owner of a flow asks of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request {
    /// The flow may be shunted in the kernel. Ask again only after a report that has `ended`, or after `Withdraw`.
    Offer(Offer),
    /// The owner needs the flow's packets again, or has forgotten the flow. A last report may follow.
    Withdraw(FlowTuple),
}

/// A flow that may be shunted in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// Which flow.
    pub flow: FlowTuple,
    /// Which of its packets.
    pub scope: Scope,
    /// The capture time of the flow's newest packet that the owner has seen.
    pub seen: Time,
    /// For TCP, each side's next sequence number. A segment over 16 MiB from it ends the kernel's shunt.
    pub next_seq: [u32; 2],
    /// To have a TCP segment that a sensor might reject end the kernel's shunt: by how much each side shifts its windows.
    /// Such a segment lies beyond a window, or has an acknowledgment or a timestamp that goes back.
    pub window_scales: Option<[u8; 2]>,
    /// Any number, which comes back in the reports: the reason for the shunt, say.
    pub cookie: u32,
}

impl Offer {
    /// An offer with the cookie 0, and no check of windows.
    pub fn new(flow: FlowTuple, scope: Scope, seen: Time, next_seq: [u32; 2]) -> Self {
        Self { flow, scope, seen, next_seq, window_scales: None, cookie: 0 }
    }
}

/// What the kernel has dropped of one flow since the report before. It must be counted even if the flow is forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Which flow.
    pub flow: FlowTuple,
    /// The offer's cookie.
    pub cookie: u32,
    /// By [`Side::index`](crate::Side::index) of the sender.
    pub sides: [Dropped; 2],
    /// When the newest packet came that was dropped under this offer, if any was.
    pub last: Time,
    /// Whether the kernel has let go of the flow, which may then be offered again.
    pub ended: bool,
    /// Whether it let go because a segment of a [`Scope::Ciphertext`] flow carried plain text.
    pub saw_plain_text: bool,
}

/// The packets of one side in a [`Report`]. The TCP fields mean something only if there are any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    /// How many.
    pub packets: u64,
    /// Their bytes on the wire.
    pub bytes: u64,
    /// The sequence number after the furthest byte sent.
    pub next_seq: u32,
    /// The newest segment's acknowledgment number.
    pub ack: u32,
    /// Its window, not scaled. If windows are checked, one that reaches as far as any before it.
    pub window: u16,
    /// If windows are checked, the timestamp of the newest segment without data, or else 0.
    pub bare_timestamp: u32,
}

impl Report {
    /// The packets of both sides.
    pub fn packets(&self) -> u64 {
        self.sides[0].packets + self.sides[1].packets
    }

    /// Their bytes on the wire.
    pub fn bytes(&self) -> u64 {
        self.sides[0].bytes + self.sides[1].bytes
    }
}

//! What the tracker knows of one flow.

use weir_eve::EndReason;
use weir_flow::tcp::{Connection, Segment, State};
use weir_flow::{Tick, ticks};
use weir_packet::{FlowKey, Packet, Side, protocol};

use super::cell::FlowCell;
use super::round::Assignment;
use crate::config::FlowConfig;
use crate::flow::Flow;

/// How many packets a flow must bring after the sensor is finished with it to be worth the kernel's shunt. Most flows
/// end sooner.
const PACKETS_BEFORE_OFFER: u8 = 8;

/// Where a flow stands with the kernel's shunt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Offer {
    /// It is offered after this many more packets that the sensor has no use for.
    After(u8),
    Made,
}

impl Default for Offer {
    fn default() -> Self {
        Offer::After(PACKETS_BEFORE_OFFER)
    }
}

/// How long a flow in each state may be silent.
pub(super) struct Timeouts {
    new: Tick,
    other_new: Tick,
    tcp: Tick,
    other: Tick,
    closed: Tick,
}

impl Timeouts {
    pub(super) fn new(config: &FlowConfig) -> Timeouts {
        Timeouts {
            new: ticks(config.new_timeout),
            other_new: ticks(config.udp_new_timeout.unwrap_or(config.new_timeout)),
            tcp: ticks(config.tcp_timeout),
            other: ticks(config.udp_timeout),
            closed: ticks(config.closed_timeout),
        }
    }
}

pub(super) struct Entry {
    pub(super) assignment: Assignment,
    /// The flow time of its latest packet.
    pub(super) latest: Tick,
    pub(super) tcp: Connection,
    /// Tells it from earlier flows with its tuple, in the kernel's reports.
    pub(super) serial: u32,
    /// The number of its latest packet among those of all flows, which wraps.
    pub(super) latest_packet: u32,
    pub(super) offer: Offer,
    /// Whether it has had stream data since its checks were last settled.
    pub(super) unsettled: bool,
    is_tcp: bool,
    /// By side.
    heard: [bool; 2],
}

impl Entry {
    /// The entry of the flow that `packet` begins.
    pub(super) fn new(key: FlowKey, sender: Side, packet: &Packet<'_>, serial: u32) -> Entry {
        Entry {
            assignment: Assignment::new(&key, FlowCell::new(Flow::new(key, sender, packet))),
            latest: 0,
            tcp: Connection::default(),
            serial,
            latest_packet: 0,
            offer: Offer::default(),
            unsettled: false,
            is_tcp: key.protocol == protocol::TCP,
            heard: [false; 2],
        }
    }

    #[inline(always)]
    pub(super) fn handle_packet(&mut self, sender: Side, segment: Option<&Segment>, now: Tick) {
        self.latest = self.latest.max(now);
        self.heard[sender.index()] = true;
        if let Some(segment) = segment {
            self.tcp.handle_segment(segment);
            self.unsettled |= segment.len > 0;
        }
    }

    #[inline]
    pub(super) fn state(&self) -> State {
        match self.heard {
            _ if self.is_tcp => self.tcp.state(),
            [true, true] => State::Open,
            _ => State::New,
        }
    }

    #[inline]
    pub(super) fn has_expired(&self, timeouts: &Timeouts, now: Tick) -> bool {
        let timeout = match self.state() {
            State::New if self.is_tcp => timeouts.new,
            State::New => timeouts.other_new,
            State::Closed => timeouts.closed,
            State::Open if self.is_tcp => timeouts.tcp,
            State::Open => timeouts.other,
        };
        now.saturating_sub(self.latest) > timeout
    }

    /// Why a packet at `now` begins another flow with the same tuple, if it does. An open connection is left to the
    /// sweep however late the packet is: its sequence numbers show whether the packet is its own.
    #[inline(always)]
    pub(super) fn ended_by(&self, segment: Option<&Segment>, timeouts: &Timeouts, now: Tick) -> Option<EndReason> {
        if !(self.is_tcp && self.state() == State::Open) && self.has_expired(timeouts, now) {
            return Some(EndReason::Timeout);
        }
        segment.is_some_and(|segment| self.tcp.is_replaced_by(segment)).then_some(EndReason::Reused)
    }
}

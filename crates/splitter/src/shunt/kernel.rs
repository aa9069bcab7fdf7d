//! Offering shunted flows to the kernel, which can drop their packets before they are captured.

use std::collections::VecDeque;

use weir_packet::Time;
use weir_packet::kernel_shunt::{FlowTuple, Offer, Report, Request};

use crate::counters::{Filtered, Reason};

/// A flow is offered once this many of its packets have been shunted here. Most flows end sooner, and for them the
/// offer and its report would cost more than they save.
const OFFER_AFTER: u8 = 8;
/// Stops offers from piling up if nobody collects them. A flow that finds no room is offered later.
const MAX_REQUESTS: usize = 1 << 16;
/// A cookie is an offer's serial number, above this many bits that give the reason for the shunt.
const REASON_BITS: u32 = 4;

/// One shunted flow's dealings with the kernel.
#[derive(Default)]
pub(super) struct Offers {
    /// The packets shunted since the last offer.
    shunted: u8,
    /// The flow as the kernel has it now.
    standing: Option<FlowTuple>,
    /// The cookie of the flow's first offer. Later offers have the same serial number.
    cookie: Option<u32>,
    /// When the newest packet came that the kernel has reported.
    last_dropped: Option<Time>,
}

impl Offers {
    /// Whether a report may have overtaken the packet that came at `time`, whose numbers may then seem too old.
    #[inline]
    pub(super) fn has_overtaken(&self, time: Time) -> bool {
        self.last_dropped.is_some_and(|last| time <= last)
    }

    /// Counts a shunted packet, and tells whether it is time for an offer.
    #[inline]
    pub(super) fn is_due(&mut self) -> bool {
        self.shunted = self.shunted.saturating_add(1);
        self.standing.is_none() && self.shunted >= OFFER_AFTER
    }

    /// Whether `report` is about this flow, and not an earlier one with its ports. If so, takes note of it.
    pub(super) fn handle_report(&mut self, report: &Report) -> bool {
        let is_own = self.cookie.is_some_and(|cookie| cookie >> REASON_BITS == report.cookie >> REASON_BITS);
        if is_own && report.packets() > 0 {
            self.last_dropped = Some(report.last);
        }
        if is_own && report.ended && self.standing.take().is_some() {
            self.shunted = 0;
        }
        is_own
    }
}

#[derive(Default)]
pub(super) struct Kernel {
    pub(super) is_on: bool,
    serial: u32,
    requests: VecDeque<Request>,
}

impl Kernel {
    pub(super) fn offer(&mut self, offers: &mut Offers, mut offer: Offer, reason: Filtered) {
        if self.requests.len() >= MAX_REQUESTS {
            return;
        }
        self.serial = self.serial.wrapping_add(1);
        let serial = offers.cookie.map_or(self.serial, |cookie| cookie >> REASON_BITS);
        offer.cookie = serial << REASON_BITS | reason.index() as u32;
        *offers = Offers { shunted: 0, standing: Some(offer.flow), cookie: Some(offer.cookie), ..*offers };
        self.requests.push_back(Request::Offer(offer));
    }

    pub(super) fn withdraw(&mut self, offers: &mut Offers) {
        if let Some(flow) = offers.standing.take() {
            offers.shunted = 0;
            self.requests.push_back(Request::Withdraw(flow));
        }
    }

    pub(super) fn poll(&mut self) -> Option<Request> {
        self.requests.pop_front()
    }
}

/// Why the packets in `report` were shunted.
pub(super) fn reason_of(report: &Report) -> Filtered {
    let index = report.cookie & ((1 << REASON_BITS) - 1);
    let shunts = &Filtered::ALL[Filtered::ShuntTls.index()..];
    shunts.iter().copied().find(|reason| reason.index() as u32 == index).unwrap_or(Filtered::ShuntTls)
}

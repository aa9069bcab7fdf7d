//! A flow of which packets have been shunted.

use weir_flow::Tick;
use weir_packet::Side;

use super::kernel::Offers;
use super::records::Records;
use super::splice::Splice;
use crate::counters::Filtered;
use crate::rewrite::Edit;
use crate::subject::Subject;

/// The sensor gets a packet of a busy flow this often, so that it does not time the flow out and then take its end
/// for a stray. Suricata's shortest timeout for an established flow is 100 seconds.
const KEEP_ALIVE: Tick = 30_000_000_000;

/// What becomes of a packet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Forward,
    /// Forward it even if it is a bare ACK.
    ForwardNow,
    /// Forward it at once, renumbered.
    Rewrite(Edit),
    Filter(Filtered),
}

impl Verdict {
    /// Why the packet is filtered, if it is.
    pub(crate) fn reason(self) -> Option<Filtered> {
        if let Verdict::Filter(reason) = self { Some(reason) } else { None }
    }
}

pub(super) struct Cut {
    pub(super) reason: Filtered,
    pub(super) splice: Option<Splice>,
    pub(super) offers: Offers,
    /// When the sensor last got a packet of the flow.
    forwarded: Tick,
}

impl Cut {
    /// Cuts a flow before `subject`. If it has `records`, each direction goes on to the end of its present one.
    pub(super) fn new(subject: &Subject<'_>, reason: Filtered, records: Option<Records>) -> Cut {
        let splice = subject.tcp.map(|(real, review)| {
            let cut = |side: Side| {
                let unseen = if side == subject.side { review.segment.seq } else { review.segment.ack };
                let next = real.sender(side).next().unwrap_or(unseen);
                records.map_or(next, |records| records.cut(side, next))
            };
            Splice::new(real, [cut(Side::Low), cut(Side::High)])
        });
        Cut { reason, splice, offers: Offers::default(), forwarded: subject.now }
    }

    /// Whether the sensor needs a packet to keep the flow. It has not seen all the datagram flows that a filter shunts.
    #[inline]
    pub(super) fn needs_keep_alive(&self, now: Tick) -> bool {
        now >= self.forwarded.saturating_add(KEEP_ALIVE) && (self.splice.is_some() || self.reason != Filtered::ShuntBpf)
    }

    /// Judges a packet. `is_wanted` is asked about one that would otherwise be filtered.
    #[inline]
    pub(super) fn judge(
        &mut self,
        subject: &Subject<'_>,
        is_strict: bool,
        is_wanted: impl FnOnce() -> bool,
    ) -> Verdict {
        let is_past_window = || subject.tcp.is_some_and(|(real, review)| real.is_past_window(&review.segment));
        let is_strict = is_strict && (!self.offers.has_overtaken(subject.packet.time()) || is_past_window());
        let is_needed = match (&mut self.splice, subject.tcp) {
            (Some(splice), Some((real, review))) => splice.needs(real, review, is_strict),
            _ => false,
        };
        if !(is_needed || self.needs_keep_alive(subject.now) || is_wanted()) {
            return Verdict::Filter(self.reason);
        }
        self.forwarded = subject.now;
        match (&mut self.splice, subject.tcp) {
            (Some(splice), Some((real, review))) => Verdict::Rewrite(splice.translate(real, review, is_strict)),
            _ => Verdict::ForwardNow,
        }
    }
}

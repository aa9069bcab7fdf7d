//! What few flows need, which is mostly what rules leave on them.

use std::ops::Range;
use std::sync::Arc;

use weir_eve::Members;
use weir_packet::Side;
use weir_rules::Direction;

use crate::detector::{Detector, Name, RuleKey};
use crate::tag::Tag;

/// How many requests to store a flow's files are remembered. The oldest makes room.
const MAX_ORDERS: usize = 64;

/// No list but `orders` is longer than the rule set has names or rules.
#[derive(Default)]
pub(crate) struct Variables {
    pub(crate) bits: Vec<Name>,
    pub(crate) ints: Vec<(Name, u32)>,
    pub(crate) tag: Option<Tag>,
    pub(crate) texts: Vec<Text>,
    /// By buffer, the entropy that was last measured.
    pub(crate) entropies: Vec<(Arc<str>, f64)>,
    /// How often each rule with a backoff has matched.
    pub(crate) matches: Vec<(RuleKey, u32)>,
    orders: Vec<Order>,
    /// By side, the offset after its latest gap that was no doubt, or 0.
    pub(crate) plain_gap_ends: [u64; 2],
    /// By side, from the start of its first gap to the end of its latest.
    gaps: [Range<u64>; 2],
}

/// A group that a `pcre` has captured.
pub(crate) struct Text {
    pub(crate) name: Arc<str>,
    pub(crate) value: Vec<u8>,
    /// If it belongs to one packet, how many the flow had by then.
    pub(crate) packet: Option<u64>,
}

/// A rule's request to store something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Order {
    pub(crate) sid: u32,
    /// Without one, it goes for the rest of the flow.
    pub(crate) transaction: Option<u64>,
    /// The files that travel this way. Without one, the certificates.
    pub(crate) direction: Option<Direction>,
}

impl Variables {
    pub(crate) fn add_gap(&mut self, side: Side, gap: Range<u64>) {
        let known = &mut self.gaps[side.index()];
        *known = if known.is_empty() { gap } else { known.start..gap.end };
    }

    /// Whether some of these bytes of `side` may have been given up before they came.
    pub(crate) fn may_be_in_gap(&self, side: Side, bytes: Range<u64>) -> bool {
        let gaps = &self.gaps[side.index()];
        bytes.start < gaps.end && gaps.start < bytes.end
    }

    pub(crate) fn order(&mut self, order: Order) {
        if !self.orders.contains(&order) {
            self.orders.drain(..usize::from(self.orders.len() == MAX_ORDERS));
            self.orders.push(order);
        }
    }

    /// The rules that ask to store a transaction's files of one direction, or its certificates.
    pub(crate) fn ordering(&self, transaction: u64, direction: Option<Direction>) -> impl Iterator<Item = u32> {
        self.orders
            .iter()
            .filter(move |it| it.direction == direction && it.transaction.is_none_or(|id| id == transaction))
            .map(|it| it.sid)
    }

    /// Adds them to a record's `metadata`. A name that the rules no longer have is left out.
    pub(crate) fn describe(&self, detector: &Detector, m: &mut Members) {
        m.texts("flowbits", self.bits.iter().filter_map(|name| Some(detector.names.get(name)?.as_bytes())));
        m.section("flowints", |m| {
            for (name, value) in &self.ints {
                if let Some(name) = detector.names.get(name) {
                    m.named(&**name).number("", *value);
                }
            }
        });
        m.objects("flowvars", self.texts.iter().filter(|text| text.packet.is_none()), |m, text| {
            m.named(&*text.name).printable("", &text.value)
        });
        m.section("entropy", |m| {
            for (buffer, entropy) in &self.entropies {
                m.named(&**buffer).float("", *entropy);
            }
        });
    }

    pub(super) fn memory(&self) -> usize {
        let texts: usize = self.texts.iter().map(|text| size_of::<Text>() + text.value.capacity()).sum();
        let pairs =
            self.ints.capacity() + self.matches.capacity() + 2 * (self.entropies.capacity() + self.orders.capacity());
        size_of::<Variables>() + self.bits.capacity() * size_of::<Name>() + pairs * size_of::<(Name, u32)>() + texts
    }
}

//! The rules worth checking against the input in hand.

use crate::detector::RuleId;

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) rule: RuleId,
    /// Whether to check it against the packet.
    pub(super) on_packet: bool,
    /// If not 0, it is checked against the stream, now and until the stream reaches this offset.
    pub(super) until: u64,
}

/// A sparse set: adding is constant time however often a literal hits, and clearing is free.
#[derive(Default)]
pub(super) struct Candidates {
    list: Vec<Candidate>,
    /// Where each rule is in `list`, if it is there.
    places: Vec<u32>,
}

impl Candidates {
    pub(super) fn new(rules: usize) -> Candidates {
        Candidates { list: Vec::new(), places: vec![0; rules] }
    }

    #[inline]
    pub(super) fn entry(&mut self, rule: RuleId) -> &mut Candidate {
        let place = &mut self.places[rule as usize];
        if self.list.get(*place as usize).is_none_or(|candidate| candidate.rule != rule) {
            *place = self.list.len() as u32;
            self.list.push(Candidate { rule, on_packet: false, until: 0 });
        }
        &mut self.list[*place as usize]
    }

    #[inline]
    pub(super) fn add_for_stream(&mut self, rule: RuleId, until: u64) {
        let candidate = self.entry(rule);
        candidate.until = candidate.until.max(until);
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    /// Readies them to be taken. Nothing is added until they all have been.
    #[inline]
    pub(super) fn sort(&mut self) {
        self.list.sort_unstable_by_key(|candidate| std::cmp::Reverse(candidate.rule));
    }

    /// After [`sort`](Self::sort), the last in rule order is at index 0.
    #[inline]
    pub(super) fn get(&self, index: usize) -> Candidate {
        self.list[index]
    }

    /// Takes the first in rule order.
    #[inline]
    pub(super) fn take(&mut self) -> Option<Candidate> {
        self.list.pop()
    }

    /// The rules added after the first `count`.
    pub(super) fn since(&self, count: usize) -> impl Iterator<Item = RuleId> {
        self.list[count..].iter().map(|candidate| candidate.rule)
    }
}

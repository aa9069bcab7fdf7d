//! When the kernel's shunt is worth what it costs every packet.

/// The packets on the link between two decisions.
const PERIOD: u64 = 20_000;
/// Looking a packet up costs a good part of what dropping one saves, so it must drop one in this many.
const LEAST_SHARE: u64 = 5;
/// The most periods in one rest. Each trial that fails doubles them.
const LONGEST_REST: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Change {
    Rest,
    Resume,
}

#[derive(Default)]
pub(super) struct Duty {
    read: u64,
    dropped: u64,
    /// The periods of the latest rest, and those that are left of it.
    rest: u32,
    left: u32,
}

impl Duty {
    pub(super) fn count(&mut self, read: u64, dropped: u64) {
        self.read += read;
        self.dropped += dropped;
    }

    pub(super) fn decide(&mut self) -> Option<Change> {
        let all = self.read + self.dropped;
        if all < PERIOD {
            return None;
        }
        let pays = self.dropped * LEAST_SHARE >= all;
        self.read = 0;
        self.dropped = 0;
        if self.left > 0 {
            self.left -= 1;
            return (self.left == 0).then_some(Change::Resume);
        }
        self.rest = if pays { 0 } else { (2 * self.rest).clamp(1, LONGEST_REST) };
        self.left = self.rest;
        (!pays).then_some(Change::Rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rests_grow_while_little_is_dropped_and_end_when_much_is() {
        let mut duty = Duty::default();
        let mut period = |dropped| {
            duty.count(PERIOD, dropped);
            duty.decide()
        };
        let (rest, resume) = (Some(Change::Rest), Some(Change::Resume));
        assert_eq!([100; 5].map(&mut period), [rest, resume, rest, None, resume]);
        assert_eq!([PERIOD, PERIOD, 0, 0].map(&mut period), [None, None, rest, resume]);
    }
}

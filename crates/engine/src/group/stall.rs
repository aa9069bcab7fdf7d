//! Notices a sensor that has stopped taking packets, as a ring's reader does on SIGSTOP, or a recorder on a hung disk.

use std::time::{Duration, Instant};

use weir_io::DropReason;

use crate::output::Delivered;

/// A sensor that takes none of its waiting packets for this long is stalled.
const STALLED_AFTER: Duration = Duration::from_secs(5);
/// A longer time between two ticks means that Weir itself did not run, which says nothing of the sensor.
const LONGEST_TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct StallWatch {
    /// The packets that the sink had dealt with at the last tick, and when that was.
    latest: Option<(u64, Instant)>,
    waited: Duration,
}

impl StallWatch {
    /// `has_queue` says that bursts wait for the sink's thread.
    pub(super) fn tick(&mut self, delivered: &Delivered, has_queue: bool, now: Instant) {
        let Delivered { sink, unsent, link_down, is_failing, .. } = delivered;
        let taken = sink.packets + unsent + sink.dropped.total() - sink.dropped[DropReason::Full];
        let is_waiting = (has_queue || sink.queued > 0) && !link_down && !is_failing;
        self.waited = match self.latest.replace((taken, now)) {
            Some((before, at)) if is_waiting && before == taken => self.waited + (now - at).min(LONGEST_TICK),
            _ => Duration::ZERO,
        };
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.waited >= STALLED_AFTER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_packets_that_wait_without_progress_make_a_stall() {
        let start = Instant::now();
        let mut watch = StallWatch::default();
        let mut is_stalled_after = |seconds: std::ops::Range<u64>, packets, queued| {
            let mut delivered = Delivered::default();
            delivered.sink.packets = packets;
            delivered.sink.queued = queued;
            for second in seconds {
                delivered.sink.dropped[DropReason::Full] = second;
                watch.tick(&delivered, false, start + Duration::from_secs(second));
            }
            watch.is_stalled()
        };
        assert!(!is_stalled_after(0..10, 0, 0), "a silent link");
        assert!(!is_stalled_after(100..101, 0, 9), "Weir itself was stopped");
        assert!(is_stalled_after(101..105, 0, 9));
        assert!(!is_stalled_after(105..106, 1, 8));
    }
}

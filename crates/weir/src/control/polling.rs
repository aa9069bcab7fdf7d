//! The pace of the control plane's timers, which slows down while a link is idle.
//!
//! A wake-up costs some 50 µs of CPU time, so timers alone decide what an idle Weir uses.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use weir_engine::TICK;

/// A link with fewer packets a second than this is idle. Even an unused port carries some, such as spanning tree.
const IDLE_BELOW_RATE: f64 = 20.0;
/// How long the rate must have been that low.
const IDLE_AFTER: Duration = Duration::from_secs(2);
/// The time between ticks on an idle link. It bounds how late new traffic, or a sensor's lost link, is noticed.
const IDLE_TICK: Duration = Duration::from_millis(500);
/// The time between readings of a sensor's counters on an idle link, where they stand still.
const IDLE_POLL: Duration = Duration::from_secs(2);

/// Tells from the count of packets whether the link is idle.
pub(super) struct Activity {
    packets: u64,
    counted_at: Instant,
    busy_at: Instant,
    is_idle: watch::Sender<bool>,
}

impl Activity {
    pub(super) fn new(now: Instant) -> Self {
        Self { packets: 0, counted_at: now, busy_at: now, is_idle: watch::Sender::new(false) }
    }

    /// Takes the total of packets read.
    pub(super) fn update(&mut self, packets: u64, now: Instant) {
        let seconds = (now - self.counted_at).as_secs_f64();
        if packets.saturating_sub(self.packets) as f64 > IDLE_BELOW_RATE * seconds {
            self.busy_at = now;
        }
        self.packets = packets;
        self.counted_at = now;
        self.is_idle.send_replace(now - self.busy_at >= IDLE_AFTER);
    }

    pub(super) fn is_idle(&self) -> bool {
        *self.is_idle.borrow()
    }

    /// The time until the engine's next tick.
    pub(super) fn tick(&self) -> Duration {
        if self.is_idle() { IDLE_TICK } else { TICK }
    }

    pub(super) fn polling(&self) -> Polling {
        Polling(self.is_idle.subscribe())
    }
}

/// Paces a task that reads a sensor's counters.
#[derive(Clone)]
pub(super) struct Polling(watch::Receiver<bool>);

impl Polling {
    /// Waits for `interval`, or longer while the link is idle. The task then wakes with the controller, and has no
    /// timer of its own.
    pub(super) async fn pause(&mut self, interval: Duration) {
        let start = Instant::now();
        drop(self.0.wait_for(|is_idle| !is_idle || start.elapsed() >= IDLE_POLL).await);
        if let Some(left) = interval.checked_sub(start.elapsed()) {
            tokio::time::sleep(left).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trickle_is_idle_after_a_while_and_traffic_ends_that_at_once() {
        let start = Instant::now();
        let mut activity = Activity::new(start);
        let mut tick_at = |second, packets| {
            activity.update(packets, start + Duration::from_secs(second));
            activity.tick()
        };
        assert_eq!([tick_at(1, 1000), tick_at(2, 1002), tick_at(3, 1004)], [TICK, TICK, IDLE_TICK]);
        assert_eq!([tick_at(4, 1006), tick_at(5, 2000)], [IDLE_TICK, TICK]);
    }
}

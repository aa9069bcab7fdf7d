//! A clock that only runs forwards, driven by timestamps that may not.

use std::time::Duration;

use weir_packet::Time;

/// A step back of more than this is a new timeline, such as the next file's, rather than a late packet.
const MAX_LATENESS: u64 = 1_000_000_000;
/// Longer than any useful timeout, and short enough that wild timestamps take a million steps to exhaust the clock.
const MAX_STEP: u64 = 4 * 3600 * 1_000_000_000;

/// Nanoseconds on a [`Clock`].
pub(crate) type Tick = u64;
/// The deadline of a timer that is not set.
pub(crate) const NEVER: Tick = Tick::MAX;

pub(crate) fn ticks(duration: Duration) -> Tick {
    (Time::ZERO + duration).as_nanos()
}

pub(crate) struct Clock {
    now: Tick,
    /// The timestamp that `now` stands for.
    latest: Option<u64>,
}

impl Default for Clock {
    fn default() -> Self {
        Clock { now: MAX_LATENESS, latest: None }
    }
}

impl Clock {
    #[inline]
    pub(crate) fn now(&self) -> Tick {
        self.now
    }

    /// Takes note of `time`, and returns it as a tick, which is before [`now`](Self::now) if it is late.
    #[inline]
    pub(crate) fn advance(&mut self, time: Time) -> Tick {
        let time = time.as_nanos();
        let latest = self.latest.unwrap_or(time);
        if time < latest && latest - time <= MAX_LATENESS {
            return self.now - (latest - time);
        }
        let mut step = time.saturating_sub(latest);
        if step > MAX_LATENESS {
            // With half of its range gone the clock stops honouring long steps, so that it never reaches the end.
            step = step.min(if self.now < NEVER / 2 { MAX_STEP } else { MAX_LATENESS });
        }
        self.now = self.now.saturating_add(step).min(NEVER - MAX_STEP);
        self.latest = Some(time);
        self.now
    }

    /// The timestamp at which `tick` will have come.
    pub(crate) fn time_of(&self, tick: Tick) -> Time {
        Time::from_nanos(self.latest.unwrap_or(0).saturating_add(tick.saturating_sub(self.now)))
    }
}

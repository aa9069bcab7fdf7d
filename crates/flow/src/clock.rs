//! The packet clock.

use std::time::Duration;

use weir_packet::Time;

/// A step of more than this, either way, is a leap: a pause, the next file or a wild timestamp, and no late packet.
const LEAP: u64 = 1_000_000_000;
/// Longer than any useful timeout, and short enough that wild timestamps take a million steps to exhaust the clock.
const MAX_STEP: u64 = 4 * 3600 * 1_000_000_000;

/// Nanoseconds on a [`Clock`].
pub type Tick = u64;
/// The deadline of a timer that is not set.
pub const NEVER: Tick = Tick::MAX;

/// `duration` in ticks.
#[inline]
pub fn ticks(duration: Duration) -> Tick {
    (Time::ZERO + duration).as_nanos()
}

/// Time that only runs forwards, driven by timestamps that may not.
///
/// It has two readings. [`now`](Self::now) follows every leap forwards at once, and is for packets that are held: to
/// let one go early does no harm. [`flow_time`](Self::flow_time) is for the age of flows, and counts a leap only when
/// the next packet bears it out, so that one wild timestamp ends no flow.
#[derive(Clone, Debug)]
pub struct Clock {
    now: Tick,
    /// The timestamp that `now` stands for.
    latest: Option<u64>,
    /// The ticks of `now` that are no part of the flow time.
    discounted: Tick,
    /// What the flow time gains if the next packet bears out the last one's leap.
    unconfirmed: Option<Tick>,
    /// Where timestamps were before they last leapt back. A return there is no time passing.
    furthest: u64,
}

impl Default for Clock {
    fn default() -> Self {
        Clock { now: LEAP, latest: None, discounted: 0, unconfirmed: None, furthest: 0 }
    }
}

impl Clock {
    /// The present, for timers.
    #[inline]
    pub fn now(&self) -> Tick {
        self.now
    }

    /// The present, for expiring flows.
    #[inline]
    pub fn flow_time(&self) -> Tick {
        self.now - self.discounted
    }

    /// The flow time of the latest packet itself, with its leap if it made one. Stamp that packet's flow with this.
    #[inline]
    pub fn arrival(&self) -> Tick {
        self.flow_time() + self.unconfirmed.unwrap_or(0)
    }

    /// Takes note of a packet's `time`, and returns it as a tick, which is before [`now`](Self::now) if it is late.
    #[inline]
    pub fn advance(&mut self, time: Time) -> Tick {
        let time = time.as_nanos();
        let latest = *self.latest.get_or_insert(time);
        if time.abs_diff(latest) > LEAP || self.unconfirmed.is_some() {
            return self.advance_round_leap(time, latest);
        }
        self.step(time, latest)
    }

    /// Takes note that it is `time` on a silent link. No packet needs to bear that out.
    pub fn advance_idle(&mut self, time: Time) {
        self.advance(time);
        self.discounted -= self.unconfirmed.take().unwrap_or(0);
    }

    /// The timestamp at which `tick`, on the scale of [`now`](Self::now), will have come.
    pub fn time_of(&self, tick: Tick) -> Time {
        Time::from_nanos(self.latest.unwrap_or(0).saturating_add(tick.saturating_sub(self.now)))
    }

    #[inline]
    fn step(&mut self, time: u64, latest: u64) -> Tick {
        if time < latest {
            return self.now - (latest - time);
        }
        self.now = (self.now + (time - latest)).min(NEVER - MAX_STEP);
        self.latest = Some(time);
        self.now
    }

    /// Handles a packet that leaps, or that follows one that did.
    #[cold]
    fn advance_round_leap(&mut self, time: u64, latest: u64) -> Tick {
        let unconfirmed = self.unconfirmed.take();
        if time.saturating_add(LEAP) < latest {
            if unconfirmed.is_none() {
                self.furthest = latest;
            }
            self.latest = Some(time);
            return self.now;
        }
        self.discounted -= unconfirmed.unwrap_or(0);
        if time.abs_diff(latest) <= LEAP {
            return self.step(time, latest);
        }
        // With half of its range gone the clock stops honouring long steps, so that it never reaches the end.
        let longest = if self.now < NEVER / 2 { MAX_STEP } else { LEAP };
        let step = (time - latest).min(longest).min(NEVER - MAX_STEP - self.now);
        let origin = if time.saturating_add(LEAP) >= self.furthest { latest.max(self.furthest) } else { latest };
        self.now += step;
        self.discounted += step;
        self.unconfirmed = Some(time.saturating_sub(origin).min(step));
        self.latest = Some(time);
        self.now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of flow time that packets at `seconds` make pass.
    fn flow_seconds(seconds: &[u64]) -> u64 {
        let mut clock = Clock::default();
        let began = clock.flow_time();
        for &second in seconds {
            clock.advance(Time::new(second, 0));
        }
        (clock.flow_time() - began) / 1_000_000_000
    }

    #[test]
    fn a_pause_counts_once_the_next_packet_bears_it_out() {
        assert_eq!(flow_seconds(&[1000, 1001, 1500]), 1);
        assert_eq!(flow_seconds(&[1000, 1001, 1500, 1500]), 500);
        assert_eq!(flow_seconds(&[1000, 1100, 1200, 1300]), 200);
    }

    #[test]
    fn one_wild_timestamp_either_way_ages_no_flow() {
        assert_eq!(flow_seconds(&[1000, 9000, 1000, 1001]), 1);
        assert_eq!(flow_seconds(&[1000, 0, 1001, 1001]), 1);
    }

    #[test]
    fn two_timelines_in_turn_count_their_distance_once() {
        assert_eq!(flow_seconds(&[10, 10, 5000, 5000, 10, 10, 5000, 5000, 10, 10, 5000, 5000]), 4990);
    }

    #[test]
    fn silence_needs_no_packet_to_bear_it_out() {
        let mut clock = Clock::default();
        clock.advance(Time::new(10, 0));
        let began = clock.flow_time();
        clock.advance_idle(Time::new(70, 0));
        assert_eq!(clock.flow_time() - began, ticks(Duration::from_secs(60)));
    }

    #[test]
    fn neither_reading_runs_back_or_reaches_the_end() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut clock = Clock { now: NEVER - 1000 * MAX_STEP, ..Clock::default() };
        for _ in 0..100_000 {
            let before = (clock.now(), clock.flow_time());
            let at = clock.advance(Time::from_nanos(rng.u64(..) >> rng.u32(..40)));
            assert!(clock.now() >= before.0 && clock.flow_time() >= before.1);
            assert!(at <= clock.now() && clock.arrival() <= clock.now() && clock.now() < NEVER);
        }
    }
}

//! eBPF programs read the monotonic clock, and frames bear the time of day.

use std::time::{Duration, SystemTime};

use nix::time::ClockId;
use weir_packet::Time;

/// Both clocks at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Clocks {
    pub(crate) monotonic: u64,
    /// The time of day when the monotonic clock read zero.
    origin: u64,
}

impl Clocks {
    pub(crate) fn read() -> Self {
        let monotonic = ClockId::CLOCK_MONOTONIC.now().map_or(0, |now| Duration::from(now).as_nanos() as u64);
        Self { monotonic, origin: Time::from(SystemTime::now()).as_nanos().wrapping_sub(monotonic) }
    }

    #[inline]
    pub(crate) fn time_of_day(self, monotonic: u64) -> Time {
        Time::from_nanos(self.origin.wrapping_add(monotonic))
    }

    pub(crate) fn monotonic_of(self, time: Time) -> u64 {
        time.as_nanos().saturating_sub(self.origin)
    }
}

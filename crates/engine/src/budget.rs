//! Holds the threads of a run to a share of a processor, by making them sleep off what they use.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use weir_io::Stop;

use crate::config::CpuShare;
use crate::threads::{TICK, lock};

/// How much idle time counts towards later work, so that a short burst is not slowed.
const CREDIT: Duration = Duration::from_millis(100);
/// A capture thread sleeps only when the run is this far over. Until then workers do, their queue fills, and traffic
/// is shed on purpose rather than dropped by the kernel.
const CAPTURE_SLACK: Duration = Duration::from_millis(200);

thread_local! {
    /// The calling thread's CPU time when it was last charged.
    static CHARGED: Cell<Option<Duration>> = const { Cell::new(None) };
}

pub(crate) struct Budget {
    share: CpuShare,
    /// When the CPU time used so far will have been earned.
    earned_at: Mutex<Instant>,
    stop: Stop,
}

impl Budget {
    /// Once `stop` is requested nobody sleeps, so that a run ends promptly.
    pub(crate) fn new(share: CpuShare, stop: &Stop) -> Self {
        Self { share, earned_at: Mutex::new(Instant::now()), stop: stop.clone() }
    }

    /// Charges what the calling thread has used since it last called, and returns how far over the run is.
    pub(crate) fn charge(&self) -> Duration {
        let total = weir_io::process::thread_cpu_time();
        self.spend(CHARGED.replace(Some(total)).map_or(Duration::ZERO, |before| total - before), Instant::now())
    }

    fn spend(&self, cpu: Duration, now: Instant) -> Duration {
        let mut earned_at = lock(&self.earned_at);
        *earned_at = (*earned_at).max(now.checked_sub(CREDIT).unwrap_or(now)) + cpu.div_f64(self.share.0);
        earned_at.saturating_duration_since(now)
    }

    pub(crate) fn pace_worker(&self) {
        self.sleep(self.charge());
    }

    pub(crate) fn pace_capture(&self) {
        self.sleep(self.charge().saturating_sub(CAPTURE_SLACK));
    }

    fn sleep(&self, mut left: Duration) {
        while !left.is_zero() && !self.stop.is_requested() {
            std::thread::sleep(left.min(TICK));
            left = left.saturating_sub(TICK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_sleeps_as_told_keeps_to_the_share_and_saves_up_little() {
        let budget = Budget::new("25%".to_owned().try_into().unwrap(), &Stop::default());
        let (start, work) = (Instant::now() + Duration::from_secs(3600), Duration::from_millis(10));
        let end = (0..100).fold(start, |now, _| now + work + budget.spend(work, now + work));
        assert_eq!(end - start, 400 * work - CREDIT + work);
    }

    #[test]
    fn a_share_needs_its_percent_sign() {
        assert_eq!(CpuShare::try_from("150 %".to_owned()), Ok(CpuShare(1.5)));
        assert!(["0.25", "25", "0%", "NaN%", "-5%"].iter().all(|bad| CpuShare::try_from(bad.to_string()).is_err()));
    }
}

//! Drives one sink: accounts for what it is offered, leaves it alone while it fails, and tries it again.

use std::time::{Duration, Instant};

use weir_io::health::{Alarm, Condition};
use weir_io::{Sink, SinkStats};
use weir_packet::Burst;

use crate::mode::Mode;

/// How long a service leaves a failed sink alone at first. The wait doubles with each relapse.
const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The longest such wait. A failure this soon after a recovery is a relapse.
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// What became of the packets given to an output. The rest are still on their way.
#[derive(Debug, Clone, Default)]
pub(crate) struct Delivered {
    pub(crate) sink: SinkStats,
    /// The sink's own counters.
    pub(crate) counters: Vec<(&'static str, u64)>,
    pub(crate) queue_full: u64,
    /// Packets that were not offered to a sink that had failed.
    pub(crate) unsent: u64,
    pub(crate) link_down: bool,
    /// Whether the sink of a service is failing. A job ends instead.
    pub(crate) is_failing: bool,
}

pub(super) struct SinkDriver {
    sink: Box<dyn Sink>,
    /// The sensor's `GROUP/NAME`.
    name: String,
    mode: Mode,
    offered: u64,
    failure: Option<weir_io::Error>,
    /// When the sink last failed, or was last tried again.
    tried_at: Option<Instant>,
    retry_after: Duration,
    alarm: Alarm,
}

impl SinkDriver {
    pub(super) fn new(sink: Box<dyn Sink>, name: String, mode: Mode) -> Self {
        let alarm = Alarm::new(Condition::SinkFailing, &name);
        Self { sink, name, mode, offered: 0, failure: None, tried_at: None, retry_after: FIRST_RETRY, alarm }
    }

    pub(super) fn send(&mut self, burst: &Burst) {
        self.offered += burst.len() as u64;
        if self.failure.is_none() {
            let result = self.sink.send(burst);
            self.note(result, Instant::now);
        }
    }

    /// Flushes the sink. One that has failed counts as working again only once a flush has succeeded.
    pub(super) fn flush(&mut self, now: Instant) {
        if self.failure.is_none() {
            let result = self.sink.flush();
            self.note(result, || now);
        } else if self.mode == Mode::Service && self.tried_at.is_some_and(|at| now - at >= self.retry_after) {
            self.failure = self.sink.flush().err();
            self.tried_at = Some(now);
        }
        let trouble = self.service_failure().map(ToString::to_string).or_else(|| self.sink.problem());
        match trouble {
            Some(trouble) => self.alarm.raise(format_args!("sensor {}: {trouble}", self.name)),
            None => self.alarm.clear(),
        }
    }

    fn note(&mut self, result: weir_io::Result<()>, now: impl FnOnce() -> Instant) {
        let Err(error) = result else { return };
        let now = now();
        let is_relapse = self.tried_at.replace(now).is_some_and(|recovered| now - recovered < LONGEST_RETRY);
        self.retry_after = if is_relapse { (2 * self.retry_after).min(LONGEST_RETRY) } else { FIRST_RETRY };
        self.failure = Some(error);
    }

    /// Ends the output. A service only logs a failure, and only if the sink still fails.
    pub(super) fn finish(&mut self) -> weir_io::Result<()> {
        let finished = self.sink.finish();
        if self.mode == Mode::Job {
            return self.failure.take().map_or(finished, Err);
        }
        if let Err(error) = finished {
            tracing::error!("sensor {}: {error}", self.name);
        }
        Ok(())
    }

    /// The packets given to [`Self::send`] so far.
    pub(super) fn offered(&self) -> u64 {
        self.offered
    }

    pub(super) fn room(&mut self) -> Option<usize> {
        self.sink.room()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    fn service_failure(&self) -> Option<&weir_io::Error> {
        self.failure.as_ref().filter(|_| self.mode == Mode::Service)
    }

    /// Brings the packet counts up to date. Whatever the sink was offered and does not account for is lost.
    pub(super) fn count(&self, delivered: &mut Delivered) {
        delivered.sink = self.sink.stats();
        delivered.unsent = self.unsettled(&delivered.sink).saturating_sub(delivered.sink.queued);
    }

    /// The last count of a sink that has finished, with its own counters. What it still has queued is lost too.
    pub(super) fn count_finally(&self, delivered: &mut Delivered) {
        delivered.sink = self.sink.stats();
        delivered.unsent = self.unsettled(&delivered.sink);
        delivered.counters = self.sink.counters();
    }

    /// The packets that the sink was offered, and has neither delivered nor dropped.
    fn unsettled(&self, sink: &SinkStats) -> u64 {
        self.offered.saturating_sub(sink.packets + sink.dropped.total())
    }

    /// Brings the rest up to date, which may cost a system call.
    pub(super) fn describe(&mut self, delivered: &mut Delivered) {
        delivered.link_down = !self.sink.is_up();
        delivered.counters = self.sink.counters();
        delivered.is_failing = self.service_failure().is_some();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;

    /// Fails while its flag is set.
    struct Disk(Arc<AtomicBool>);

    impl Sink for Disk {
        fn send(&mut self, _: &Burst) -> weir_io::Result<()> {
            self.flush()
        }

        fn flush(&mut self) -> weir_io::Result<()> {
            if self.0.load(Relaxed) { Err(weir_io::Error::Invalid("full".into())) } else { Ok(()) }
        }

        fn stats(&self) -> SinkStats {
            SinkStats::default()
        }
    }

    #[test]
    fn a_sink_that_keeps_relapsing_is_tried_less_and_less_often() {
        let is_full = Arc::new(AtomicBool::new(false));
        let mut driver = SinkDriver::new(Box::new(Disk(is_full.clone())), "relapsing".into(), Mode::Service);
        let start = Instant::now();
        let mut recoveries = Vec::new();
        for second in 0..100 {
            let had_failed = driver.has_failed();
            is_full.store(!had_failed, Relaxed);
            driver.flush(start + Duration::from_secs(second));
            assert_eq!(driver.alarm.is_raised(), driver.has_failed());
            recoveries.extend((had_failed && !driver.has_failed()).then_some(second));
        }
        assert_eq!(recoveries, [1, 4, 9, 18, 35, 66, 97]);
    }
}

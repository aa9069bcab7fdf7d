//! Ending a live source on request.

use std::time::{Duration, Instant};

use weir_packet::Time;

use crate::error::Result;
use crate::source::{Read, Source, SourceStats};
use crate::stop::Stop;

/// Ends a live source on request, once it has lent what was captured before the request.
pub(super) struct UntilStopped {
    source: Box<dyn Source>,
    stop: Stop,
    /// The longest that the kernel keeps a frame to itself.
    delay: Duration,
    /// When the request was noticed, by both clocks.
    stopped: Option<(Instant, Time)>,
    drained: bool,
}

/// The time between looks at the request while no frame comes. Each is a wake-up, which an idle run pays for.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
/// Bounds the draining of a source whose frames do not bear the time of day, and never pause.
const DRAIN_LIMIT: Duration = Duration::from_secs(3);

impl UntilStopped {
    pub(super) fn new(source: Box<dyn Source>, stop: &Stop, delay: Duration) -> Self {
        Self { source, stop: stop.clone(), delay, stopped: None, drained: false }
    }
}

impl Source for UntilStopped {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        if !self.stop.is_requested() {
            return self.source.read(timeout.min(LONGEST_WAIT));
        }
        let (instant, time) = *self.stopped.get_or_insert_with(|| (Instant::now(), crate::now()));
        let waited = instant.elapsed();
        if self.drained || !self.source.is_live() || waited > DRAIN_LIMIT {
            return Ok(Read::End);
        }
        let read = self.source.read(timeout.min(self.delay))?;
        self.drained = match read {
            Read::Frames(frames) => frames.first().is_some_and(|frame| frame.time > time + self.delay),
            _ => waited > self.delay,
        };
        Ok(read)
    }

    fn stats(&mut self) -> SourceStats {
        self.source.stats()
    }

    fn is_live(&self) -> bool {
        self.source.is_live()
    }
}

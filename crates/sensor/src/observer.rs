//! Where a worker's findings go.

use weir_eve::{Event, Scene};

use crate::verdict::Verdict;

/// Receives what a [`Worker`](crate::Worker) finds, as it finds it.
pub trait Observer {
    /// Takes an alert, or an event of one of the other [`Records::types`](crate::Records::types).
    fn on_event(&mut self, event: &Event<'_>);

    /// Takes the same with its circumstances. This is what a worker calls.
    fn on_event_in(&mut self, event: &Event<'_>, _scene: &Scene<'_>) {
        self.on_event(event);
    }

    /// Takes a verdict. There are none unless [`Config::verdicts`](crate::Config::verdicts) is set.
    fn on_verdict(&mut self, _verdict: &Verdict) {}
}

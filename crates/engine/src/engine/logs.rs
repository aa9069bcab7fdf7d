//! The event logs of a run, which the engine's own thread never waits for.

use weir_io::EventLog;

use super::Engine;
use crate::error::Result;
use crate::shunt_log::ShuntLog;

impl Engine {
    /// Every open event log.
    pub fn logs(&self) -> Vec<EventLog> {
        let mut logs = Vec::from_iter(self.bundled.iter().flat_map(|bundled| bundled.logs.all()).cloned());
        for log in self.shunt_log.iter().flat_map(ShuntLog::all) {
            if logs.iter().all(|known| known.target() != log.target()) {
                logs.push(log.clone());
            }
        }
        logs
    }

    /// Makes each log open its file afresh, as log rotation needs.
    pub fn reopen_logs(&self) {
        for log in self.logs() {
            log.reopen();
        }
    }

    /// Queues the last lines, and returns the work of waiting until they are written. That lasts for as long as a
    /// reader stalls, unless a stop is requested.
    pub(super) fn close_logs(&self) -> impl FnOnce() -> Result<()> + Send + use<> {
        if let Some(bundled) = &self.bundled {
            bundled.flush_logs(true, || self.summary());
        }
        let (logs, folders) =
            (self.logs(), self.bundled.as_ref().map(|bundled| bundled.folders.clone()).unwrap_or_default());
        let evidence = self.bundled.as_ref().and_then(|bundled| bundled.evidence.clone());
        move || {
            if let Some(evidence) = evidence {
                evidence.finish();
            }
            for folder in folders {
                folder.finish();
            }
            Ok(logs.iter().map(EventLog::finish).fold(Ok(()), weir_io::Result::and)?)
        }
    }
}

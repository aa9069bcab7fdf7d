//! A transaction as a log record.

use crate::log::{Log, Members, RecordOptions, View};
use crate::protocols;
use crate::transaction::{TOLD, Transaction};

impl Transaction {
    /// Whether its record is complete, though it is not done.
    pub fn is_told(&self) -> bool {
        self.is_logged && self.noted(TOLD).is_some()
    }

    /// How it is logged by itself, if it deserves a record of its own.
    pub fn log(&self) -> Option<Log> {
        if self.notes.is_empty() { None } else { protocols::find(self.protocol)?.log }
    }

    /// Whether it deserves an `http`, `dns` or `tls` record, and which. [`log`](Self::log) knows the other types too.
    pub fn log_type(&self) -> Option<&'static str> {
        self.log().map(|log| log.event_type).filter(|&name| matches!(name, "http" | "dns" | "tls"))
    }

    /// Whether it has a [`log_type`](Self::log_type).
    pub fn is_loggable(&self) -> bool {
        self.log_type().is_some()
    }

    /// Adds its top-level members, such as `http`, to a record. It may add none. Nothing is decoded until now.
    pub fn describe(&self, view: &View, members: &mut Members) {
        if let Some(protocol) = protocols::find(self.protocol) {
            let before = members.size();
            (protocol.describe)(self, view, members);
            if members.size() > before {
                protocols::describe_carrier(self, view, members);
            }
        }
    }

    /// Its members in Weir's own shape.
    pub(crate) fn members(&self, is_embedded: bool) -> Members {
        let mut members = Members::default();
        self.describe(&View { is_embedded, ..View::new(&RecordOptions::default()) }, &mut members);
        members
    }
}

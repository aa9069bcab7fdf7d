//! A transaction as a log record.

use serde::{Serialize, Serializer};

use crate::log::Placement;
use crate::protocols;
use crate::transaction::Transaction;

/// What a transaction adds to an EVE record. It serializes as a map of top-level members, such as
/// `{"http":{"url":"/"}}`, which is empty for a protocol that logs nothing. Nothing is decoded until then.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    transaction: &'a Transaction,
    placement: Placement,
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        protocols::serialize_record(self.transaction, self.placement, serializer)
    }
}

impl Transaction {
    /// Whether it deserves a record of its own, such as an `http` record, and which: the record's `event_type`.
    pub fn log_type(&self) -> Option<&'static str> {
        if self.notes.is_empty() { None } else { protocols::find(self.protocol)?.log_type }
    }

    /// Whether it has a [`log_type`](Self::log_type).
    pub fn is_loggable(&self) -> bool {
        self.log_type().is_some()
    }

    /// Its members in a record of its own, whose `event_type` is its [`log_type`](Self::log_type).
    pub fn record(&self) -> Record<'_> {
        Record { transaction: self, placement: Placement::Standalone }
    }

    /// Its members in an alert.
    pub fn alert_record(&self) -> Record<'_> {
        Record { transaction: self, placement: Placement::InAlert }
    }
}

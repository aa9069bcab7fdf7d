//! The parts that log records are built from.

mod members;
mod options;
mod text;

pub use members::Members;
pub use options::{HeaderDump, RecordOptions, View};
pub(crate) use text::Text;

/// How a protocol's transactions are logged by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Log {
    /// The `event_type` of its records.
    pub event_type: &'static str,
    /// Who counts as the source in Suricata's shape.
    pub source: Source,
    /// Whether Suricata's shape has `tx_id` at the top level.
    pub is_numbered: bool,
}

/// The end of a flow that a record names as `src_ip`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The client.
    Client,
    /// The side that began the transaction.
    Sender,
    /// The sender of the packet at which the record is written.
    Packet,
}

impl Log {
    pub(crate) const fn from(source: Source, event_type: &'static str) -> Option<Log> {
        Some(Log { event_type, source, is_numbered: false })
    }

    pub(crate) const fn numbered(event_type: &'static str) -> Option<Log> {
        Some(Log { event_type, source: Source::Client, is_numbered: true })
    }
}

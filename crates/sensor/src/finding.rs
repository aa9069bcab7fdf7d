//! A match of a rule that has yet to become an alert.

use weir_protocols::Frame;
use weir_rules::Direction;

use crate::detector::RuleId;
use crate::search::Notes;
use crate::tuple::Tuple;

/// What a rule matched.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Packet,
    /// The stream from this offset.
    Stream(u64),
    /// The transaction with this id.
    Transaction(u64),
    Frame,
}

/// A match that has yet to become an alert.
pub(crate) struct Match {
    pub(crate) rule: RuleId,
    pub(crate) tuple: Tuple,
    pub(crate) direction: Direction,
    pub(crate) source: Source,
    /// Whether it is of a TCP packet by itself, and so out of reach of a `pass` rule that matches the stream.
    pub(crate) is_early: bool,
    pub(crate) notes: Option<Box<Notes>>,
    pub(crate) frame: Option<Box<Frame>>,
}

impl Match {
    pub(crate) fn memory(&self) -> usize {
        self.frame.as_ref().map_or(0, |frame| frame.data.capacity())
    }
}

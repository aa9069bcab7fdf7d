//! One row of the table of protocols.

use super::{Parser, Probe, Recognition};
use crate::Carrier;
use crate::protocol_id::ProtocolId;

pub(crate) struct Protocol {
    pub(crate) id: ProtocolId,
    pub(crate) carriers: &'static [Carrier],
    pub(crate) recognise: fn(&Probe) -> Recognition,
    pub(crate) parser: fn() -> Box<dyn Parser>,
    /// The `event_type` of its transactions' own records. Without one, they appear in alerts only.
    pub(crate) log_type: Option<&'static str>,
    /// The names that its parser passes to [`Output::count`](super::Output::count). Each starts with its own.
    pub(crate) counters: &'static [&'static str],
}

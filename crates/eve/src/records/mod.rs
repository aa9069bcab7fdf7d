//! The shapes of EVE's records. Members are written in the order of their fields.

mod alert;
mod common;
mod flow;
mod others;

pub(crate) use alert::AlertBody;
pub(crate) use common::Record;
pub(crate) use flow::FlowBody;
pub(crate) use others::{PacketBody, StatsRecord, TransactionBody};

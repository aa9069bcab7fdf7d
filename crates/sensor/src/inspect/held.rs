//! Findings that wait for their bytes to be acknowledged, which is when Suricata makes them.
//!
//! Rules have matched, and have changed flowbits, by then. Only the report waits.

use weir_packet::protocol;
use weir_rules::Direction;

use super::context::Context;
use crate::config::Reporting;
use crate::flow::FlowState;
pub(super) use crate::flow::{HeldAlert, Mark};

/// Where the bytes in hand end, if what they lead to is to wait.
#[inline]
pub(super) fn mark(cx: &Context<'_>, flow: &FlowState, direction: Direction) -> Option<Mark> {
    let waits =
        cx.config.stream.reporting != Reporting::AtOnce && cx.packet.is_some() && flow.key.protocol == protocol::TCP;
    let monitor = &flow.detail.as_ref().filter(|_| waits)?.monitor;
    let sequence = monitor.sent(direction as usize);
    (!monitor.is_acknowledged(direction as usize, sequence)).then_some(Mark { direction, sequence })
}

//! `fast.log`: one line of text for each alert.

use std::io::Write;

use weir_packet::text::Printable;
use weir_packet::{Packet, Time};

use crate::event::Alert;
use crate::timestamp::Timestamp;

/// Appends an alert's line. An ICMP message has its type and code in the place of ports.
pub fn write_fast(out: &mut Vec<u8>, alert: &Alert<'_>) {
    let Alert { rule, tuple, .. } = alert;
    push_time(out, alert.time);
    // Writing to a vector cannot fail.
    _ = write!(
        out,
        "  [**] [{}:{}:{}] {} [**] [Classification: {}] [Priority: {}] {{{}}} ",
        rule.gid,
        rule.sid,
        rule.rev,
        Printable(&rule.msg),
        Printable(if rule.category.is_empty() { "(null)" } else { &rule.category }),
        rule.priority,
        tuple.protocol_name(),
    );
    let icmp = alert.packet.and_then(Packet::icmp).map(|icmp| [icmp.kind.into(), icmp.code.into()]);
    let ports = tuple.ports.or(icmp).unwrap_or_default();
    for (index, after) in [" -> ", "\n"].into_iter().enumerate() {
        tuple.push_address(out, index);
        _ = write!(out, ":{}{after}", ports[index]);
    }
}

/// Appends a time such as `06/15/2025-15:06:40.000123`.
fn push_time(out: &mut Vec<u8>, time: Time) {
    let mut stamp = Vec::with_capacity(32);
    Timestamp(time).push(&mut stamp);
    let (year, month, day, time) = (&stamp[..4], &stamp[5..7], &stamp[8..10], &stamp[11..26]);
    for part in [month, b"/", day, b"/", year, b"-", time] {
        out.extend_from_slice(part);
    }
}

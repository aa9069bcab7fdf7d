//! `fast.log`: one line of text for each alert.

use std::io::Write;

use weir_packet::Packet;
use weir_packet::text::Printable;

use crate::event::Alert;
use crate::timestamp::Timestamp;

/// Appends an alert's line. An ICMP message has its type and code in the place of ports.
pub fn write_fast(out: &mut Vec<u8>, alert: &Alert<'_>) {
    let Alert { rule, tuple, .. } = alert;
    let stamp = Timestamp(alert.time).to_string();
    let (year, month, day, time) = (&stamp[..4], &stamp[5..7], &stamp[8..10], &stamp[11..26]);
    let icmp = alert.packet.and_then(Packet::icmp).map(|icmp| [icmp.kind.into(), icmp.code.into()]);
    let [source_port, destination_port] = tuple.ports.or(icmp).unwrap_or_default();
    let [source, destination] = tuple.address_texts();
    // Writing to a vector cannot fail.
    _ = writeln!(
        out,
        "{month}/{day}/{year}-{time}  [**] [{}:{}:{}] {} [**] [Classification: {}] [Priority: {}] {{{}}} \
         {source}:{source_port} -> {destination}:{destination_port}",
        rule.gid,
        rule.sid,
        rule.rev,
        Printable(&rule.msg),
        Printable(if rule.category.is_empty() { "(null)" } else { &rule.category }),
        rule.priority,
        tuple.protocol_name(),
    );
}

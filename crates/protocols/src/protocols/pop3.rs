//! POP3 (RFC 1939), which is only recognised, and followed into TLS (RFC 2595).

use serde::Serialize;
use weir_rules::Direction::{ToClient, ToServer};

use super::starttls::LinesUntilTls;
use crate::log::{NO_RECORD, Placement};
use crate::parser::{Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::Named("pop3"),
    carriers: &[Carrier::Tcp],
    recognise,
    parser: || LinesUntilTls::boxed(|line| line.eq_ignore_ascii_case(b"STLS")),
    log_type: None,
    counters: &[],
};

const PORT: u16 = 110;

/// Redis answers with a bare `+OK` too, so off its port the greeting must have a text.
fn recognise(probe: &Probe) -> Recognition {
    let greeting: &[u8] = if probe.has_port(PORT) { b"+OK" } else { b"+OK " };
    probe.starts_with(&[greeting], ToClient).or(|| probe.starts_with(&[b"CAPA\r\n", b"STLS\r\n"], ToServer))
}

pub(super) fn record(_: &Transaction, _: Placement) -> impl Serialize {
    NO_RECORD
}

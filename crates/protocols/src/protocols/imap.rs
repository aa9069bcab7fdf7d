//! IMAP (RFC 9051), which is only recognised, and followed into TLS.

use serde::Serialize;
use weir_rules::AppProto;
use weir_rules::Direction::{ToClient, ToServer};

use super::starttls::LinesUntilTls;
use crate::formats::text::word;
use crate::log::{NO_RECORD, Placement};
use crate::parser::Protocol;
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Imap),
    carriers: &[Carrier::Tcp],
    recognise: |probe| probe.starts_with(&[b"1 capability"], ToServer).or(|| probe.starts_with(&[b"* OK "], ToClient)),
    parser: || LinesUntilTls::boxed(|line| word(line).1.eq_ignore_ascii_case(b"STARTTLS")),
    log_type: None,
    counters: &[],
};

pub(super) fn record(_: &Transaction, _: Placement) -> impl Serialize {
    NO_RECORD
}

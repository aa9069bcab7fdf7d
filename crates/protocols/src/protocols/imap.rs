//! IMAP (RFC 9051), which is only recognised.

use serde::Serialize;
use weir_rules::AppProto;
use weir_rules::Direction::{ToClient, ToServer};

use crate::log::{NO_RECORD, Placement};
use crate::parser::{Protocol, Unparsed};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Imap),
    carriers: &[Carrier::Tcp],
    recognise: |probe| probe.starts_with(&[b"1 capability"], ToServer).or(|| probe.starts_with(&[b"* OK "], ToClient)),
    parser: || Box::new(Unparsed),
    log_type: None,
};

pub(super) fn record(_: &Transaction, _: Placement) -> impl Serialize {
    NO_RECORD
}

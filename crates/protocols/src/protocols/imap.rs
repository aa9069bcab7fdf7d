//! IMAP (RFC 9051), which is only recognised.

use weir_rules::AppProto;
use weir_rules::Direction::{ToClient, ToServer};

use crate::Carrier;
use crate::parser::{Protocol, Unparsed};

pub(super) static PROTOCOL: Protocol = Protocol {
    proto: AppProto::Imap,
    carriers: &[Carrier::Tcp],
    recognise: |probe| probe.starts_with(&[b"1 capability"], ToServer).or(|| probe.starts_with(&[b"* OK "], ToClient)),
    parser: || Box::new(Unparsed),
    describe: |_, _| {},
};

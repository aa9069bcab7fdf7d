//! RDP (MS-RDPBCGR), which is only recognised.

use serde::Serialize;
use weir_rules::AppProto;
use weir_rules::Direction::ToServer;

use crate::log::{NO_RECORD, Placement};
use crate::parser::{Probe, Protocol, Recognition, Unparsed};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Rdp),
    carriers: &[Carrier::Tcp],
    recognise,
    parser: || Box::new(Unparsed),
    log_type: None,
    counters: &[],
};

const PORT: u16 = 3389;
/// TPKT's header and X.224's.
const HEADERS: usize = 11;

/// Other protocols open with an X.224 connection request too, so off its port it takes a cookie or a negotiation.
fn recognise(probe: &Probe) -> Recognition {
    match probe.data {
        [3, 0, _, _, _, 0xe0, ..] if probe.has_port(PORT) => Recognition::Yes(ToServer),
        [3, 0, _, _, _, 0xe0, ..] => {
            let rest = Probe { data: probe.data.get(HEADERS..).unwrap_or_default(), ..*probe };
            rest.starts_with(&[b"Cookie: msts", b"\x01\x00\x08\x00"], ToServer)
        }
        [3, ..] if probe.data.len() < 6 => Recognition::More,
        _ => Recognition::No,
    }
}

pub(super) fn record(_: &Transaction, _: Placement) -> impl Serialize {
    NO_RECORD
}

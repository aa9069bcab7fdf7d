//! DCE/RPC over TCP and UDP. A request with its response is a transaction.

pub(super) mod association;

use serde::Serialize;
use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer};

use self::association::{Association, Fields, Fragment, NOTES, REQUEST, RESPONSE, is_header, versioned};
use crate::formats::reader::{Reader, big_endian};
use crate::formats::text::push_hex;
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Input, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Dcerpc),
    carriers: &[Carrier::Tcp, Carrier::Udp],
    recognise,
    parser: || Box::<Association>::default(),
    log_type: None,
    counters: &[],
};

const DATAGRAM_HEADER: usize = 80;

fn recognise(probe: &Probe) -> Recognition {
    let sender = |kind| if matches!(kind, RESPONSE | 3 | 12 | 13 | 15) { ToClient } else { ToServer };
    match (probe.carrier, probe.data) {
        (Carrier::Tcp, [5, ..]) if probe.data.len() < 8 => Recognition::More,
        (Carrier::Tcp, [_, _, kind, ..]) => Recognition::when(is_header(probe.data), sender(*kind)),
        (Carrier::Udp, [4, kind @ (REQUEST | RESPONSE), _, 0..4, 0 | 0x10, 0..4, 0, ..]) => {
            Recognition::when(probe.data.len() >= DATAGRAM_HEADER, sender(*kind))
        }
        _ => Recognition::No,
    }
}

impl Parser for Association {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        Association::step(self, out, input)
    }

    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        match parse_datagram(data) {
            Some(fragment) if matches!(data[1], REQUEST | RESPONSE) => self.fragment(out, &fragment),
            Some(_) => {}
            None => out.cx.stats.malformed += 1,
        }
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        self.mark_gap(out.direction);
        true
    }

    fn end(&mut self, out: &mut Output, rest: &[u8]) {
        Association::end(self, out, rest);
    }

    fn memory(&self) -> usize {
        Association::memory(self)
    }
}

/// A connectionless PDU (C706, section 12.5), which names its interface itself.
fn parse_datagram(data: &[u8]) -> Option<Fragment<'_>> {
    let mut reader = Reader(data);
    let [4, kind, flags, _, order, ..] = reader.array::<24>()? else { return None };
    let mut fields = Fields { reader, is_little_endian: order & 0x10 != 0 };
    let (uuid, activity) = (fields.uuid()?, fields.uuid()?);
    let (_boot_time, version, sequence, opnum) = (fields.u32()?, fields.u32()?, fields.u32()?, fields.u16()?);
    let (_hints, length, _number, _serial) = (fields.u32()?, fields.u16()?, fields.u16()?, fields.u16()?);
    let (is_last, is_fragment) = (flags & 2 != 0, flags & 4 != 0);
    Some(Fragment {
        call: sequence ^ big_endian(&activity[..4]) as u32,
        is_request: kind == REQUEST,
        is_last: is_last || !is_fragment,
        is_little_endian: fields.is_little_endian,
        interface: Some(versioned(uuid, version as u16, true)),
        opnum,
        stub: fields.reader.take(length.into())?,
    })
}

records! {
    pub(super) struct CallRecord<'a> {
        request: Option<Text<'a>>,
        response: Option<Text<'a>>,
        req: Member<Option<u64>>,
        interfaces: Option<[Member<Text<'a>>; 1]>,
        call_id: u64,
    }
}

impl<'a> CallRecord<'a> {
    /// The call that a transaction is, whether it came over TCP, UDP or SMB.
    pub(super) fn of(transaction: &'a Transaction) -> Option<Self> {
        let uuid = |interface: &[u8]| {
            Text::written(|out| {
                for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
                    out.extend((group.start > 0).then_some(b'-'));
                    push_hex(out, &interface[group], b"");
                }
            })
        };
        let [request, response] = NOTES.map(|name| transaction.noted_text(name));
        Some(CallRecord {
            call_id: big_endian(transaction.noted("call_id")?),
            request,
            response,
            req: Member("opnum", transaction.first_number(Buffer::DceOpnum)),
            interfaces: transaction.first(Buffer::DceInterface).map(|interface| [Member("uuid", uuid(interface))]),
        })
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    Member("dcerpc", CallRecord::of(transaction))
}

//! DCE/RPC over TCP and UDP. A request with its response is a transaction.

pub(super) mod association;
pub(super) mod log;

use self::association::{Association, Fields, Fragment, REQUEST, RESPONSE, is_header, versioned};

use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    evidence: Evidence::BothSides,
    log: Log::from(Source::Client, "dcerpc"),
    describe: log::describe,
    frames: Some(frames),
    ..Protocol::new(App(AppProto::Dcerpc), TCP_AND_UDP, recognise, || Box::<Association>::default())
};

const DATAGRAM_HEADER: usize = 80;

fn recognise(probe: &Probe) -> Recognition {
    let sender = |kind| if matches!(kind, RESPONSE | 3 | 12 | 13 | 15) { ToClient } else { ToServer };
    match (probe.carrier, probe.data) {
        (Carrier::Tcp, [5, ..]) if probe.data.len() < 8 => Recognition::More,
        (Carrier::Tcp, [5, 0, ..]) if probe.data.len() < 16 && !is_header(probe.data) => Recognition::More,
        (Carrier::Tcp, [_, _, kind, ..]) => Recognition::when(is_header(probe.data), sender(*kind)),
        (Carrier::Udp, [4, kind @ (REQUEST | RESPONSE), _, 0..4, 0 | 0x10, 0..4, 0, ..]) => {
            Recognition::when(parse_datagram(probe.data).is_some(), sender(*kind))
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
        kind,
        activity: Some((activity, sequence)),
        counted_header: 0,
        minor: (version >> 16) as u16,
        is_last: is_last || !is_fragment,
        is_little_endian: fields.is_little_endian,
        interface: Some(versioned(uuid, version as u16, true)),
        opnum,
        stub: fields.reader.take(length.into())?,
    })
}

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let length = Fields { reader: Reader::at(data, 8)?, is_little_endian: data[4] != 0 }.u16()?;
    let (header, length) =
        if cut.carrier == Carrier::Udp { (DATAGRAM_HEADER, data.len()) } else { (16, length.into()) };
    cut.message(["dcerpc.pdu", "dcerpc.hdr", "dcerpc.data"], data, header, length)
}

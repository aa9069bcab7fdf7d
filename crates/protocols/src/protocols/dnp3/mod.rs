//! DNP3 over TCP (IEEE 1815). Each application fragment is a transaction.

mod log;
mod objects;

use serde::{Deserialize, Serialize};

use self::objects::split;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[20000],
    evidence: Evidence::Port,
    log: Log::from(Source::Client, "dnp3"),
    describe: log::describe,
    ..Protocol::new(Named("dnp3"), TCP, |probe| probe.starts_with(&[START], probe.direction), || Box::<Dnp3>::default())
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// More objects than this in a fragment are an oddity, and are not decoded.
    max_objects: usize,
    /// The same for the points of an object.
    max_points: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { max_objects: 2048, max_points: 16384 }
    }
}

const START: &[u8] = &[0x05, 0x64];
const HEADER: usize = 10;
/// Sixteen bytes of data and their checksum.
const BLOCK: usize = 18;
const FINAL: u8 = 0x80;
const FIRST: u8 = 0x40;
/// As much as the 63 segments that sequence numbers tell apart can carry.
const MAX_FRAGMENT: usize = 63 * 0xff;

/// The data of a block, if its CRC-16/DNP is right.
fn checked(block: &[u8]) -> Option<&[u8]> {
    let (data, sum) = block.split_last_chunk()?;
    let crc = data
        .iter()
        .fold(0u16, |crc, &byte| (0..8).fold(crc ^ u16::from(byte), |crc, _| (crc >> 1) ^ ((crc & 1) * 0xa6bc)));
    (!crc == u16::from_le_bytes(*sum)).then_some(data)
}

/// The fragment under way in each direction.
#[derive(Default)]
struct Dnp3([Vec<u8>; 2]);

impl Parser for Dnp3 {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if input.look(2)? != START {
            input.seek(2, |start| start == START)?;
        }
        let header: [u8; HEADER] = input.peek()?;
        let length =
            checked(&header).ok_or("dnp3.bad_link_crc").and(header[2].checked_sub(5).ok_or("dnp3.len_too_small"));
        let length = match length {
            Ok(length) => usize::from(length),
            Err(event) => {
                out.malformed(event);
                input.skip(2);
                return Some(());
            }
        };
        let blocks = &input.take(HEADER + length + 2 * length.div_ceil(BLOCK - 2))?[HEADER..];
        let Some(segment) = blocks.chunks(BLOCK).map(checked).collect::<Option<Vec<_>>>().map(|it| it.concat()) else {
            out.malformed("dnp3.bad_transport_crc");
            return Some(());
        };
        let Some((transport, data)) = segment.split_first() else { return Some(()) };
        let fragment = &mut self.0[out.index()];
        if transport & FIRST != 0 {
            fragment.clear();
        }
        fragment.extend_from_slice(data);
        if fragment.len() > MAX_FRAGMENT {
            out.malformed("dnp3.too_long_reassembly");
            *fragment = Vec::new();
        } else if transport & FINAL != 0 {
            let (settings, fragment) = (out.settings(), std::mem::take(fragment));
            out.message(|transaction, direction| _ = add(transaction, direction, &settings, &header, &fragment));
        }
        Some(())
    }

    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        true
    }

    fn memory(&self) -> usize {
        self.0.iter().map(Vec::capacity).sum()
    }
}

fn add(
    transaction: &mut Transaction,
    direction: Direction,
    settings: &Settings,
    header: &[u8],
    fragment: &[u8],
) -> Option<()> {
    let (_, function, indications, mut objects) = split(fragment)?;
    transaction.note("link", header);
    transaction.note("fragment", fragment);
    transaction.named("dnp3.data", direction, fragment);
    transaction.named_number("dnp3_func", direction, function);
    if let Some(indications) = indications {
        transaction.named_number("dnp3_ind", direction, indications);
    }
    for object in objects.by_ref().take(settings.max_objects) {
        transaction.named_number("dnp3_obj", direction, u16::from_be_bytes([object.group, object.variation]));
        transaction.event_if(object.count > settings.max_points, direction, "dnp3.too_many_points");
        transaction.event_if(object.layout.is_none(), direction, "dnp3.unknown_object");
    }
    transaction.event_if(objects.next().is_some(), direction, "dnp3.too_many_objects");
    Some(())
}

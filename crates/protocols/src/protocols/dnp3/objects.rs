//! The objects of a DNP3 fragment, and the layout of their points.

use crate::parser::prelude::*;

/// Fields by name and width in bits, from the lowest bit on.
pub(super) type Fields = &'static [(&'static str, u32)];

const FLAGS: Fields = &[("online", 1), ("restart", 1), ("comm_lost", 1), ("remote_forced", 1), ("local_forced", 1)];
const BINARY: Fields = &[("chatter_filter", 1), ("reserved", 1), ("state", 1)];
const DOUBLE: Fields = &[("chatter_filter", 1), ("state", 2)];
const OUTPUT: Fields = &[("reserved0", 1), ("reserved1", 1), ("state", 1)];
const COUNTER: Fields = &[("rollover", 1), ("discontinuity", 1), ("reserved0", 1)];
const ANALOG: Fields = &[("over_range", 1), ("reference_err", 1), ("reserved0", 1)];
const RELAY: Fields = &[
    ("op_type", 4),
    ("qu", 1),
    ("cr", 1),
    ("tcc", 2),
    ("count", 8),
    ("ontime", 32),
    ("offtime", 32),
    ("status_code", 7),
    ("reserved", 1),
];
const TIME: Fields = &[("timestamp", 48)];
const NONE: Fields = &[];

/// The parts of a point of this group and variation. A field named `real` is a floating-point value.
fn layout(group: u8, variation: u8) -> Option<[Fields; 4]> {
    const COUNTS: [Fields; 2] = [&[("count", 16)], &[("count", 32)]];
    const VALUES: [Fields; 4] = [&[("value", 32)], &[("value", 16)], &[("real", 32)], &[("real", 64)]];
    let timed = |is_timed| if is_timed { TIME } else { NONE };
    let (count, index) = (COUNTS[usize::from(variation % 2)], usize::from(variation.saturating_sub(1)));
    Some(match (group, variation) {
        (_, 0) | (60, _) => [NONE; 4],
        (1 | 10 | 80, 1) | (12, 3) => [&[("state", 1)], NONE, NONE, NONE],
        (3, 1) => [&[("state", 2)], NONE, NONE, NONE],
        (2, 1) => [&[("state", 8)], NONE, NONE, NONE],
        (1 | 2, 2) => [FLAGS, BINARY, timed(group == 2), NONE],
        (2 | 4, 3) => [FLAGS, if group == 2 { BINARY } else { DOUBLE }, &[("relative_time_ms", 16)], NONE],
        (3 | 4, 1 | 2) => [FLAGS, DOUBLE, timed(group == 4 && variation == 2), NONE],
        (10 | 11, 1 | 2) => [FLAGS, OUTPUT, timed(group == 11 && variation == 2), NONE],
        (12, 1 | 2) => [RELAY, NONE, NONE, NONE],
        (20, 5..=8) | (21, 9..=12) => [count, NONE, NONE, NONE],
        (20..=23, 1..=8) => [FLAGS, COUNTER, count, timed(variation > 4)],
        (30, 3 | 4) => [VALUES[index - 2], NONE, NONE, NONE],
        (30, 5 | 6) => [FLAGS, ANALOG, VALUES[index - 2], NONE],
        (30, 1 | 2) | (40, 1..=4) => [FLAGS, ANALOG, VALUES[index], NONE],
        (32 | 33 | 42, 1..=8) => [FLAGS, ANALOG, VALUES[index / 4 * 2 + index % 2], timed(index & 2 != 0)],
        (41, 1..=4) => [VALUES[index], &[("control_status", 8)], NONE, NONE],
        (50, 1 | 3) | (51, 1 | 2) => [TIME, NONE, NONE, NONE],
        (52, 1) => [&[("delay_secs", 16)], NONE, NONE, NONE],
        (52, 2) => [&[("delay_ms", 16)], NONE, NONE, NONE],
        _ => return None,
    })
}

pub(super) struct Object<'a> {
    pub(super) group: u8,
    pub(super) variation: u8,
    pub(super) qualifier: u8,
    pub(super) range: [u64; 2],
    pub(super) count: u64,
    /// `None` if it is not known, so that nothing after it can be read.
    pub(super) layout: Option<[Fields; 4]>,
    /// The bits that a point's prefix takes, and those that the whole point does.
    pub(super) bits: [u64; 2],
    pub(super) points: &'a [u8],
}

pub(super) struct Objects<'a> {
    reader: Reader<'a>,
    has_data: bool,
}

impl<'a> Objects<'a> {
    /// Requests to read, to freeze and to choose what is reported only name their points.
    pub(super) fn new(reader: Reader<'a>, function: u8) -> Self {
        Objects { reader, has_data: !matches!(function, 1 | 7..=10 | 20..=22) }
    }
}

impl<'a> Iterator for Objects<'a> {
    type Item = Object<'a>;

    fn next(&mut self) -> Option<Object<'a>> {
        let [group, variation, qualifier] = self.reader.array()?;
        let mut number = |width: usize| {
            Some(self.reader.take(width)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
        };
        let (range, count) = match qualifier & 0xf {
            code @ 0..=5 => {
                let range = [number(1 << (code % 3))?, number(1 << (code % 3))?];
                (range, (range[1] + 1).saturating_sub(range[0]))
            }
            code @ 7..=9 => ([0, 0], number(1 << (code - 7))?),
            11 => ([0, 0], number(1)?),
            _ => ([0, 0], 0),
        };
        let layout = if self.has_data { layout(group, variation) } else { Some([NONE; 4]) };
        let prefix = match qualifier >> 4 & 7 {
            code @ 1..=6 => 8 << ((code - 1) % 3),
            _ => 0,
        };
        let bits = prefix + layout.into_iter().flatten().flatten().map(|field| u64::from(field.1)).sum::<u64>();
        let points = layout.and_then(|_| self.reader.take(usize::try_from((bits * count).div_ceil(8)).ok()?));
        if points.is_none() {
            self.reader = Reader(&[]);
        }
        Some(Object {
            group,
            variation,
            qualifier,
            range,
            count,
            layout,
            bits: [prefix, bits],
            points: points.unwrap_or_default(),
        })
    }
}

/// A fragment's control byte, its function, a response's indications, and its objects.
pub(super) fn split(fragment: &[u8]) -> Option<(u8, u8, Option<u16>, Objects<'_>)> {
    let mut reader = Reader(fragment);
    let [control, function] = reader.array()?;
    let indications = if function >= 129 { Some(reader.be16()?) } else { None };
    Some((control, function, indications, Objects::new(reader, function)))
}

//! The triggers of a group of rules, arranged to be tested together.

use std::collections::BTreeMap;

use weir_matcher::{Backend, Literal, LiteralSet, Needle, Scratch};

use super::trigger::Chosen;
use super::{CompileError, Gate, Map, RuleId};

/// The longest literal. Scans of a stream overlap by one byte less.
pub(crate) const MAX_LITERAL: usize = 16;

/// A common literal that must start within this many bytes is looked for there, since a scan would meet it everywhere.
const NEAR: u32 = 128;

/// A rule that a literal stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hit {
    pub(crate) rule: RuleId,
    pub(crate) gate: Gate,
    /// The literal's length.
    pub(crate) len: u8,
    places: (u32, u32),
}

impl Hit {
    /// Whether a literal that ends at `end` is where its rule wants it, in a block that starts at `block`.
    #[inline]
    pub(crate) fn is_placed(&self, end: u64, block: u64) -> bool {
        let start = end.checked_sub(block + u64::from(self.len));
        start.is_some_and(|start| u64::from(self.places.0) <= start && start <= u64::from(self.places.1))
    }
}

/// A rule, with the literal to look for in a few places first.
struct Direct {
    hit: Hit,
    needle: Option<Needle>,
}

/// The rules whose literal has its rarest byte at one offset, by that byte.
struct Column {
    offset: usize,
    /// The rules of byte `b` are `rules[starts[b]..starts[b + 1]]`.
    starts: Box<[u32; 257]>,
    rules: Box<[Direct]>,
}

#[derive(Clone)]
pub(super) struct Member {
    pub(super) rule: RuleId,
    pub(super) gate: Gate,
    pub(super) literal: Option<Chosen>,
}

#[derive(Default)]
pub(crate) struct Prefilter {
    scanned: Option<(LiteralSet, Vec<Box<[Hit]>>)>,
    columns: Vec<Column>,
    others: Vec<Direct>,
}

impl Prefilter {
    pub(super) fn new(members: &[Member], backend: Backend) -> Result<Prefilter, CompileError> {
        let (mut literals, mut hits, mut known) =
            (Vec::new(), Vec::<Vec<Hit>>::new(), Map::<&Literal, usize>::default());
        let (mut columns, mut others) = (BTreeMap::<usize, Vec<(u8, Direct)>>::new(), Vec::new());
        for Member { rule, gate, literal } in members {
            let Some(Chosen { text, places, is_strong, .. }) = literal else {
                others.push(Direct { hit: Hit { rule: *rule, gate: *gate, len: 0, places: (0, 0) }, needle: None });
                continue;
            };
            let hit = Hit { rule: *rule, gate: *gate, len: text.bytes.len() as u8, places: *places };
            let direct = || Direct { hit, needle: Some(Needle::new(&text.bytes, text.nocase)) };
            if !is_strong && places.0 == places.1 {
                let rarest =
                    text.bytes.iter().enumerate().max_by_key(|&(at, &byte)| (byte != 0, std::cmp::Reverse(at)));
                let (at, &byte) = rarest.expect("a literal is not empty");
                let column = columns.entry(places.0 as usize + at).or_default();
                column.push((byte, direct()));
                if text.nocase && byte.is_ascii_lowercase() {
                    column.push((byte.to_ascii_uppercase(), direct()));
                }
            } else if !is_strong && places.1 <= NEAR {
                others.push(direct());
            } else {
                let index = *known.entry(text).or_insert_with(|| {
                    literals.push(text.clone());
                    hits.push(Vec::new());
                    literals.len() - 1
                });
                hits[index].push(hit);
            }
        }
        let set = (!literals.is_empty()).then(|| LiteralSet::new(&literals, backend)).transpose()?;
        Ok(Prefilter {
            scanned: set.map(|set| (set, hits.into_iter().map(Vec::into_boxed_slice).collect())),
            columns: columns.into_iter().map(|(offset, rules)| Column::new(offset, rules)).collect(),
            others,
        })
    }

    /// Calls `found` with each scanned literal in `data` and where it ends, wherever its rule wants it.
    #[inline]
    pub(crate) fn scan(&self, data: &[u8], scratch: &mut Scratch, mut found: impl FnMut(&Hit, usize)) {
        if let Some((set, hits)) = &self.scanned {
            set.scan(data, scratch, |index, end| hits[index as usize].iter().for_each(|hit| found(hit, end)));
        }
    }

    /// Calls `found` with each rule that is not scanned for, and that `block` triggers.
    #[inline]
    pub(crate) fn probe(&self, block: &[u8], mut found: impl FnMut(&Hit)) {
        let mut test = |Direct { hit, needle }: &Direct| {
            let end = block.len().min(hit.places.1 as usize + usize::from(hit.len));
            let region = block.get(hit.places.0 as usize..end).unwrap_or_default();
            let present = |needle: &Needle| {
                if hit.places.0 == hit.places.1 { needle.equals(region) } else { needle.find(region).is_some() }
            };
            if needle.as_ref().is_none_or(present) {
                found(hit);
            }
        };
        for column in &self.columns {
            let Some(&byte) = block.get(column.offset) else { break };
            let (from, to) = (column.starts[usize::from(byte)], column.starts[usize::from(byte) + 1]);
            column.rules[from as usize..to as usize].iter().for_each(&mut test);
        }
        self.others.iter().for_each(test);
    }

    /// Calls `found` with each rule that `block` triggers by itself, perhaps more than once.
    #[inline]
    pub(crate) fn search(&self, block: &[u8], scratch: &mut Scratch, mut found: impl FnMut(&Hit)) {
        self.scan(block, scratch, |hit, end| {
            if hit.is_placed(end as u64, 0) {
                found(hit);
            }
        });
        self.probe(block, found);
    }
}

impl Column {
    fn new(offset: usize, mut rules: Vec<(u8, Direct)>) -> Column {
        rules.sort_by_key(|rule| rule.0);
        let starts = std::array::from_fn(|byte| rules.partition_point(|rule| usize::from(rule.0) < byte) as u32);
        Column { offset, starts: Box::new(starts), rules: rules.into_iter().map(|rule| rule.1).collect() }
    }
}

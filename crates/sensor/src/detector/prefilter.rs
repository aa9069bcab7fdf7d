//! The triggers of a group of rules, arranged to be tested together.

use smallvec::SmallVec;
use weir_matcher::{Literal, LiteralSet, Needle, Scratch};

use super::columns::Columns;
use super::ids::{CompileError, Map, RuleId};
use super::signature::Gate;
use super::trigger::Chosen;

/// A common literal that must start within this many bytes is looked for there, since a scan would meet it everywhere.
const NEAR: u32 = 128;
/// If it has fewer places than this, each gets an entry in a column.
const FEW: u32 = 8;

/// Whether a literal is sought in a pass over all the bytes, and not only in its places.
pub(super) fn is_scanned(literal: &Chosen) -> bool {
    let (first, last) = literal.places;
    literal.is_strong || last.saturating_sub(first) >= FEW && last > NEAR
}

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

#[derive(Clone)]
pub(super) struct Member {
    pub(super) rule: RuleId,
    pub(super) gate: Gate,
    pub(super) literal: Option<Chosen>,
}

/// The rules of one literal. Most have one, which is kept in place to spare a cache miss.
type Hits = SmallVec<[Hit; 1]>;

pub(crate) struct Prefilter {
    scanned: Option<Box<(LiteralSet, Vec<Hits>)>>,
    columns: Columns<Hit>,
    /// Rules with a literal that may be in many places near the start, or with none.
    others: Box<[(Hit, Option<Needle>)]>,
}

impl Prefilter {
    pub(super) fn new<'a>(
        members: impl IntoIterator<Item = &'a Member>,
        compile: impl FnOnce(&[Literal]) -> Result<LiteralSet, weir_matcher::Error>,
    ) -> Result<Prefilter, CompileError> {
        let (mut literals, mut hits, mut known) = (Vec::new(), Vec::<Hits>::new(), Map::<&Literal, usize>::default());
        let (mut placed, mut others) = (Vec::new(), Vec::new());
        for Member { rule, gate, literal } in members {
            let Some(chosen @ Chosen { text, places, .. }) = literal else {
                others.push((Hit { rule: *rule, gate: *gate, len: 0, places: (0, 0) }, None));
                continue;
            };
            let hit = Hit { rule: *rule, gate: *gate, len: text.bytes.len() as u8, places: *places };
            if !is_scanned(chosen) && places.1.saturating_sub(places.0) < FEW {
                placed.extend((places.0..=places.1).map(|start| (text, start, hit)));
            } else if !is_scanned(chosen) {
                others.push((hit, Some(Needle::new(&text.bytes, text.nocase))));
            } else {
                let index = *known.entry(text).or_insert_with(|| {
                    literals.push(text.clone());
                    hits.push(Hits::new());
                    literals.len() - 1
                });
                hits[index].push(hit);
            }
        }
        let set = (!literals.is_empty()).then(|| compile(&literals)).transpose()?;
        Ok(Prefilter {
            scanned: set.map(|set| Box::new((set, hits))),
            columns: Columns::new(placed),
            others: others.into(),
        })
    }

    /// Calls `found` with each scanned literal in `data` and where it ends, wherever its rule wants it.
    #[inline]
    pub(crate) fn scan(&self, data: &[u8], scratch: &mut Scratch, mut found: impl FnMut(&Hit, usize)) {
        if let Some((set, hits)) = self.scanned.as_deref() {
            set.scan(data, scratch, |index, end| {
                for hit in &hits[index as usize] {
                    found(hit, end);
                }
            });
        }
    }

    /// Calls `found` with each rule that is not scanned for, and that `block` triggers.
    #[inline]
    pub(crate) fn probe(&self, block: &[u8], found: impl FnMut(&Hit)) {
        self.probe_after(block, 0, found);
    }

    /// The same, but it may leave out the literals that end in the first `known` bytes.
    #[inline]
    pub(crate) fn probe_after(&self, block: &[u8], known: usize, mut found: impl FnMut(&Hit)) {
        self.columns.probe(block, known, &mut found);
        for (hit, needle) in &self.others {
            let end = block.len().min(hit.places.1 as usize + usize::from(hit.len));
            let region = block.get(hit.places.0 as usize..end).unwrap_or_default();
            if needle.as_ref().is_none_or(|needle| end > known && needle.find(region).is_some()) {
                found(hit);
            }
        }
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

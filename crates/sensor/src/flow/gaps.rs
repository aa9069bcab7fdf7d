//! Where a transaction's bodies lack bytes.
//!
//! Parsers go on with a body after a gap, so its bytes on either side lie next to each other. A match in such a body
//! counts only if it also holds with the gaps opened. So nothing matches across a gap, and a rule whose contents lie on
//! both sides of one is still found.

use weir_protocols::Transaction;
use weir_rules::Direction;

/// Enough for 100 KiB of body in a capture of little more than headers. Later gaps stay closed.
const MAX_GAPS: usize = 4096;
/// The most that opening its gaps adds to a body.
const MAX_FILL: usize = 256 << 10;
/// Stands for a missing byte. It is no part of UTF-8, and unlike zero no padding that rules look for.
const FILLER: u8 = 0xf7;

#[derive(Default)]
pub(crate) struct BodyGaps(Vec<Gap>);

struct Gap {
    /// The body's index in its transaction.
    body: usize,
    offset: usize,
    missing: u64,
}

impl BodyGaps {
    /// Notes that the bodies under way in `direction` lack their next `missing` bytes.
    pub(crate) fn add(&mut self, transaction: &Transaction, direction: Direction, missing: u64) {
        for (index, body) in transaction.bodies().iter().enumerate() {
            if body.direction == direction && !body.complete && self.0.len() < MAX_GAPS {
                self.0.push(Gap { body: index, offset: body.data.len(), missing });
            }
        }
    }

    /// `data`, which is that of the body at `index`, with filler in its gaps, if it has any.
    pub(crate) fn open(&self, index: usize, data: &[u8]) -> Option<Vec<u8>> {
        let mut gaps = self.0.iter().filter(|gap| gap.body == index && gap.offset <= data.len()).peekable();
        gaps.peek()?;
        let (mut opened, mut copied) = (Vec::new(), 0);
        for gap in gaps {
            opened.extend_from_slice(data.get(copied..gap.offset).unwrap_or_default());
            opened.resize(opened.len() + gap.missing.min((MAX_FILL / self.0.len()) as u64) as usize, FILLER);
            copied = gap.offset;
        }
        opened.extend_from_slice(&data[copied..]);
        Some(opened)
    }

    #[inline]
    pub(super) fn memory(&self) -> usize {
        self.0.capacity() * size_of::<Gap>()
    }
}

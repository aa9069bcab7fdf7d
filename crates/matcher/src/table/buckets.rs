//! Sorting runs into the shuffle filter's buckets.
//!
//! A bucket marks every mixture of its runs' bytes, so runs that are alike should share one. A literal can be filed
//! under any of its runs, and that choice is what lets two dozen buckets tell thousands of literals from most traffic.

use super::kernel::POSITIONS;
use crate::{Literal, Needle};

pub(super) const MAX_BUCKETS: usize = 24;
/// Each literal is placed so many times. After the first, it chooses in view of all the others.
const ROUNDS: usize = 2;
/// The filter tells bytes by their low seven bits. One more symbol stands for any byte, past a literal's end.
const ANY: usize = 128;
/// A byte that few runs of a bucket have still costs this part of its share, so that they move away together.
const RELUCTANCE: f32 = 0.3;

/// A number for each bucket.
type Row<T> = [T; MAX_BUCKETS];

/// Where a literal is filed.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) bucket: usize,
    /// Where its run starts.
    pub(super) at: usize,
}

/// What the buckets have at one position.
struct Position {
    /// By symbol: how many runs have it, and what one more would add to `shares`.
    runs: [Row<u16>; ANY + 1],
    growth: [Row<f32>; ANY + 1],
    /// The share of traffic that their symbols are guessed to be.
    shares: Row<f32>,
}

fn share(symbol: usize) -> f32 {
    let of = |byte: usize| f32::from(256u16 >> Needle::rarity(byte as u8)) / 256.0;
    if symbol == ANY { 1.0 } else { of(symbol) + of(symbol + 128) }
}

/// The symbols that match `literal` at `at`.
#[inline]
fn symbols(literal: &Literal, at: usize) -> (usize, Option<usize>) {
    literal.cases_at(at).map_or((ANY, None), |(byte, other)| (usize::from(byte & 127), other.map(usize::from)))
}

impl Position {
    fn new() -> Position {
        let growth = std::array::from_fn(|symbol| [share(symbol); _]);
        Position { runs: [[0; _]; _], growth, shares: [0.0; _] }
    }

    fn count(&mut self, symbol: usize, bucket: usize, change: i16) {
        let (runs, share) = (&mut self.runs[symbol][bucket], share(symbol));
        let had_any = *runs > 0;
        *runs = runs.saturating_add_signed(change);
        self.shares[bucket] += share * (f32::from(*runs > 0) - f32::from(had_any));
        self.growth[symbol][bucket] =
            if *runs == 0 { share } else { share * RELUCTANCE / (f32::from(*runs) + 1.0).powi(2) };
    }
}

struct Buckets {
    positions: [Position; POSITIONS],
    len: usize,
}

impl Buckets {
    fn count(&mut self, literal: &Literal, place: Place, change: i16) {
        for (position, at) in self.positions.iter_mut().zip(place.at..) {
            let (symbol, other_case) = symbols(literal, at);
            for symbol in std::iter::once(symbol).chain(other_case) {
                position.count(symbol, place.bucket, change);
            }
        }
    }

    /// The place that adds least to the share of offsets that are marked, with what its run `costs` by itself.
    fn cheapest(&self, literal: &Literal, costs: &[f32]) -> Place {
        let marked: Row<f32> =
            std::array::from_fn(|bucket| self.positions.iter().map(|it| it.shares[bucket]).product());
        let (mut least, mut best): (Row<f32>, Row<u32>) = ([f32::MAX; _], [0; _]);
        for (start, &cost) in costs.iter().enumerate() {
            let mut with: Row<f32> = [1.0; _];
            for (position, at) in self.positions.iter().zip(start..) {
                let (symbol, other_case) = symbols(literal, at);
                let more = other_case.map_or(&[0.0; _], |symbol| &position.growth[symbol]);
                for bucket in 0..MAX_BUCKETS {
                    with[bucket] *= position.shares[bucket] + position.growth[symbol][bucket] + more[bucket];
                }
            }
            for bucket in 0..MAX_BUCKETS {
                let total = with[bucket] - marked[bucket] + cost;
                best[bucket] = if total < least[bucket] { start as u32 } else { best[bucket] };
                least[bucket] = if total < least[bucket] { total } else { least[bucket] };
            }
        }
        let bucket = (0..self.len).min_by(|&a, &b| least[a].total_cmp(&least[b])).unwrap_or(0);
        Place { bucket, at: best[bucket] as usize }
    }
}

/// Files each literal in one of so many `buckets`. With each comes a cost for every offset at which its run may start.
pub(super) fn sort(literals: &[(&Literal, Vec<f32>)], buckets: usize) -> Vec<Place> {
    let mut buckets = Buckets { positions: std::array::from_fn(|_| Position::new()), len: buckets };
    let mut places = vec![None; literals.len()];
    // Those with the least choice go first.
    let mut order = Vec::from_iter(0..literals.len());
    order.sort_by_key(|&index| (literals[index].1.len(), literals[index].0.bytes.len()));
    for &index in order.iter().cycle().take(ROUNDS * order.len()) {
        let (literal, costs) = &literals[index];
        if let Some(earlier) = places[index] {
            buckets.count(literal, earlier, -1);
        }
        let place = buckets.cheapest(literal, costs);
        buckets.count(literal, place, 1);
        places[index] = Some(place);
    }
    places.into_iter().flatten().collect()
}

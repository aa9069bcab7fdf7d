//! Sets of numbers, as sorted, disjoint, inclusive ranges.

pub(crate) type Range = (u128, u128);

/// Up to this many ranges are quicker to try all than to search.
const FEW: usize = 4;

#[inline]
pub(crate) fn contains<T: Ord + Copy>(ranges: &[(T, T)], value: T) -> bool {
    if ranges.len() <= FEW {
        return ranges.iter().fold(false, |is_in, range| is_in | (range.0 <= value) & (value <= range.1));
    }
    ranges.get(ranges.partition_point(|range| range.1 < value)).is_some_and(|range| range.0 <= value)
}

pub(crate) fn intersect<T: Ord + Copy>(a: &[(T, T)], b: &[(T, T)]) -> bool {
    a.iter().any(|&(first, last)| b.get(b.partition_point(|range| range.1 < first)).is_some_and(|r| r.0 <= last))
}

/// Sorts ranges, and joins those that overlap or touch.
pub(crate) fn merge(mut ranges: Vec<Range>) -> Vec<Range> {
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let joins = next.0 <= kept.1.saturating_add(1);
        if joins {
            kept.1 = kept.1.max(next.1);
        }
        joins
    });
    ranges
}

/// What is in `from` and not in `holes`.
pub(crate) fn subtract(from: &[Range], holes: &[Range]) -> Vec<Range> {
    let mut left = Vec::with_capacity(from.len());
    for &(first, last) in from {
        let mut next = Some(first);
        for hole in holes[holes.partition_point(|hole| hole.1 < first)..].iter().take_while(|hole| hole.0 <= last) {
            left.extend(next.filter(|&next| next < hole.0).map(|next| (next, hole.0 - 1)));
            next = hole.1.checked_add(1);
        }
        left.extend(next.filter(|&next| next <= last).map(|next| (next, last)));
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_agree_with_membership() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut random = || -> Vec<Range> {
                (0..rng.usize(..5)).map(|_| (rng.u128(..40), rng.u128(..8))).map(|(at, len)| (at, at + len)).collect()
            };
            let (a, b) = (random(), random());
            let has = |set: &[Range], value| set.iter().any(|range| (range.0..=range.1).contains(&value));
            let (merged_a, merged_b) = (merge(a.clone()), merge(b.clone()));
            let difference = subtract(&merged_a, &merged_b);
            for value in 0..50 {
                assert_eq!(contains(&merged_a, value), has(&a, value));
                assert_eq!(contains(&difference, value), has(&a, value) && !has(&b, value));
            }
            assert_eq!(intersect(&merged_a, &merged_b), (0..50).any(|value| has(&a, value) && has(&b, value)));
        }
    }
}

//! Sets of numbers, as sorted, disjoint, inclusive ranges.

pub(crate) type Range = (u128, u128);

#[inline]
pub(crate) fn contains<T: Ord + Copy>(ranges: &[(T, T)], value: T) -> bool {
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

//! What goes into and comes out of a stream.

/// The limits of one direction of a connection.
#[derive(Clone, Copy, Debug)]
pub struct StreamLimits {
    /// The offset at which reassembly stops.
    pub depth: u64,
    /// The memory that may wait behind a hole before the hole is given up.
    pub out_of_order: usize,
}

/// What became of a segment's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// It was yielded whole and alone.
    InOrder,
    /// Its new bytes are in the stream, now or later.
    Reordered,
    /// It repeats the stream from this offset.
    Repeated(u64),
    /// It is not in the stream: before its start, past the depth limit, far ahead, or in a segment that its receiver
    /// would discard.
    Outside,
}

/// How a segment's data meets what its stream has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overlap {
    /// Its offset, if it begins before the next byte to be yielded. That is negative before the stream's start.
    pub repeats: Option<i64>,
    /// Whether the receiver has acknowledged all of it.
    pub is_acknowledged: bool,
    /// Whether it has other bytes than those that wait behind a hole.
    pub differs_from_waiting: bool,
}

/// What a stream yields next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chunk<'a> {
    /// The next bytes.
    Data(&'a [u8]),
    /// This many bytes will never come.
    Gap(u64, GapCause),
    /// The sender has finished.
    End,
    /// The stream has reached the depth limit, and yields nothing more.
    Depth,
}

/// Why a hole was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapCause {
    /// The receiver acknowledged bytes that were not captured, or the flow ended without them.
    Missed,
    /// Too much was waiting behind it.
    Overflow,
}

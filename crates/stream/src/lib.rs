//! Packets in, flows and ordered bytes out.
//!
//! - [`FlowTable`] finds a flow's value by its key, and lets its owner sweep it for expiry and eviction.
//! - [`Defragmenter`] turns IP fragments into datagrams.
//! - [`Connection`] turns the segments of one TCP connection into two ordered byte streams.
//!
//! Both kinds of reassembly settle overlaps as the receiving host would: see [`HostOs`].

mod connection;
mod defrag;
mod half;
mod overlap;
mod pieces;
mod table;

pub use connection::{Connection, Placement, Segment, StreamLimits};
pub use defrag::{DefragLimits, DefragStats, Defragmenter};
pub use half::{Chunk, GapCause};
pub use overlap::HostOs;
pub use table::{FlowTable, Slot};

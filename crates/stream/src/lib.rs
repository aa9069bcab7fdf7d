//! Packets in, datagrams and ordered bytes out.
//!
//! - [`Defragmenter`] turns IP fragments into datagrams.
//! - [`Connection`] turns the segments of one TCP connection into two ordered byte streams.
//!
//! Both kinds of reassembly settle overlaps as the receiving host would: see [`HostOs`].

mod announced;
mod chunk;
mod connection;
mod defrag;
mod half;
mod monitor;
mod overlap;
mod pieces;
mod table;

pub use chunk::{Chunk, GapCause, Overlap, Placement, StreamLimits};
pub use connection::{Connection, Segment};
pub use defrag::{DefragLimits, DefragStats, Defragmenter};
pub use monitor::{Admission, Monitor, Pickup, TcpState};
pub use overlap::HostOs;
#[allow(deprecated)]
pub use table::{FlowTable, Slot};

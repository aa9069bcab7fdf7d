//! What the splitter and the sensor must agree on about a flow.
//!
//! - A [`Key`] is a five-tuple, and [`Vlans`] tell apart the flows that share one.
//! - A [`Table`] finds a packet's flow. Each user keeps its own state in it, and what few flows need in a [`PerFlow`]
//!   beside it. A [`Handle`] names one generation of a flow, so it cannot reach the next user of the same tuple.
//! - The [`Clock`] turns timestamps, which may leap either way, into time that only runs forwards.
//! - [`tcp`] follows a connection's life cycle and windows, and says which segments its hosts would believe.
//! - A [`DatagramKey`] joins the fragments of one datagram.
//! - A [`History`] keeps the recent packets of many flows.
//! - [`tls`] says when a connection has nothing left to show but ciphertext.
//!
//! ```
//! use weir_flow::Table;
//! use weir_packet::build::{self, Path, Wrap};
//!
//! let query = Path::new("10.128.0.1:40000", "198.18.0.1:53").udp(b"?");
//! let mut packets_by_flow = Table::<u32>::default();
//! for frame in [Wrap::Vlan(10).apply(&query), Wrap::Vlan(20).apply(&query), Wrap::Vlan(10).apply(&query)] {
//!     let lookup = packets_by_flow.lookup(&build::decode(&frame));
//!     let id = packets_by_flow.find(&lookup).unwrap_or_else(|| packets_by_flow.insert(&lookup, 0));
//!     packets_by_flow[id] += 1;
//! }
//! assert_eq!(packets_by_flow.len(), 2);
//! ```

#![warn(missing_docs)]

mod clock;
mod datagram;
mod history;
mod key;
mod table;
pub mod tcp;
pub mod tls;

pub use clock::{Clock, NEVER, Tick, ticks};
pub use datagram::DatagramKey;
pub use history::{Entry, History, Position, Recorded};
pub use key::{Key, Vlans};
pub use table::{FlowId, Handle, Lookup, MAX_FLOWS_PER_KEY, PerFlow, Table};

//! Network interfaces: reading their settings, creating veth pairs, joining two ports, and private test hosts.
//!
//! Everything here talks to the kernel directly, and acts in the network namespace of the calling thread.

mod ethtool;
mod inline;
mod interface;
mod isolation;
mod namespace;
mod netlink;
mod qdisc;
mod tc;
mod veth;

pub use ethtool::{Coalescing, Offloads, ReceiveQueues, RingSize};
pub use inline::{join_ports, unjoin_ports};
pub use interface::{Interface, LinkCounters, MacAddr};
pub use namespace::Namespace;
pub(crate) use qdisc::{Egress, Qdisc, QdiscReader};
pub use veth::{create_veth, delete_link};

pub use crate::replay::{Pace, Replayed, replay};

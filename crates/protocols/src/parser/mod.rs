//! What a protocol implements, and what it is given.

mod input;
mod interface;
pub(crate) mod prelude;
mod probe;
mod protocol;
mod transactions;

pub(crate) use input::{Input, Pending};
pub(crate) use interface::{Next, Output, Parser, Unparsed};
pub(crate) use probe::{Probe, Recognition};
pub(crate) use protocol::{Evidence, Protocol};
pub(crate) use transactions::OpenTransactions;

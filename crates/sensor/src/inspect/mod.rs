//! Matching a flow's packets, streams and transactions against the rules.
//!
//! [`Pipeline`] passes each packet through these stages, each of which owns its own working state:
//!
//! | Stage | Takes | Gives |
//! |---|---|---|
//! | `reassembly` | TCP segments | Ordered bytes, gaps and ends |
//! | `parsing` | Those, and datagrams | Transactions |
//! | `raw`, `transaction` | Packets and streams; transactions | The candidate rules that prefilters name |
//! | `evaluator` | Candidates, in rule order | Matches. Each changes flowbits at once, so that a later rule sees it |
//! | `alerts` | Matches | The alerts that `pass` rules, suppressions and thresholds let through |

mod alerts;
mod candidates;
mod context;
mod detection;
mod doubts;
mod evaluator;
mod finished;
mod frames;
mod held;
mod hints;
mod input;
mod message;
mod parsing;
mod payload;
mod pipeline;
mod raw;
mod reassembly;
mod release;
mod retired;
mod state;
mod tests_of_flows;
mod transaction;
mod watch;

pub(crate) use self::finished::is_routine;
pub(crate) use context::Context;
pub(crate) use hints::{Hint, Hints};
pub(crate) use input::PacketInput;
pub(crate) use pipeline::Pipeline;

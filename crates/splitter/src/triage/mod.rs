//! Triage: forwarding only the flows in which a rule could match, each from its first packet.
//!
//! What the stages before it would forward is gathered in rounds. A [`Screen`] inspects each round first. Then the
//! packets of released flows go on, in their order, and the others join their flow's history.

mod audit;
mod counters;
mod ftp;
mod held;
mod repeats;
mod replay;
mod screen;
mod stage;

pub use audit::Audit;
pub use counters::{Released, TriageCounters};
pub(crate) use replay::Outlet;
pub use screen::{Cause, Judgement, Outcome, Screen};
pub(crate) use stage::Triage;
pub use stage::TriageSettings;

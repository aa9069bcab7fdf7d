//! The stages in their order: a packet's way through them, and what they hear of a flow's life.

mod life;
mod path;
mod triage;

pub(crate) use path::Pipeline;

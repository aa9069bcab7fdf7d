//! How work is shared among workers.

use serde::{Deserialize, Serialize};

/// How flows are shared among workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Parallel {
    /// A flow's worker follows from its hash.
    Static,
    /// A new flow goes to the shortest queue, and a flow with no packet in flight may move to it. With a
    /// [`Sequencer`](crate::Sequencer), it first tries the worker that its two hosts hash to, unless that is behind.
    #[default]
    Conservative,
    /// As conservative, and idle workers match a busy flow's packets ahead of its own.
    Optimistic,
}

/// How a [`Tracker`](crate::Tracker) deals out work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The mode.
    pub parallel: Parallel,
    /// In optimistic mode, how many packets of one flow must be queued before its matching is spread.
    pub spread_after: u32,
}

impl Default for Schedule {
    fn default() -> Self {
        Schedule { parallel: Parallel::default(), spread_after: 100 }
    }
}

/// How far a worker has got. A stale value is safe: it only keeps a flow from moving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// The [weights](crate::Job::weight) of its unfinished jobs.
    pub queued: usize,
    /// The [round](crate::Job::round) of the last job that it finished.
    pub done: u64,
}

//! What wakes the main thread.

use std::sync::mpsc::Sender;

use anyhow::Result;
use nix::sys::signal::Signal;
use serde_json::Value;
use weir_engine::Rules;

pub(crate) enum Event {
    /// A thread of the engine has ended.
    Wake,
    Signal(Signal),
    Command(serde_json::Value, Reply),
    Loaded(Box<Result<Rules>>),
}

/// Where the answer to a command goes.
pub(crate) struct Reply(pub(crate) Sender<Result<Value, String>>);

impl Reply {
    pub(crate) fn send(self, answer: Result<Value>) {
        _ = self.0.send(answer.map_err(|error| format!("{error:#}")));
    }
}

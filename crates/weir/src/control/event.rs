//! What the other tasks tell the controller, and ask of it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use weir_engine::{Alert, Fault, Plan, SensorId, Survey};
use weir_sensor::Recorder;

use crate::status::Status;

/// Where to say what came of a command: a sentence for the user either way.
pub(super) type Answer = oneshot::Sender<Result<String, String>>;

/// What a reload has read, for the engine to switch to.
pub(super) struct Loaded {
    pub(super) plan: Plan,
    /// Whether to take the rules even if most have gone.
    pub(super) force: bool,
}

/// Why a sensor has the fault `stalled`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Stall {
    /// Requests for its drop counter time out.
    NotAnswering,
    /// A signal has stopped its process.
    Stopped,
}

pub(super) enum Event {
    /// One of the engine's threads has ended.
    Wake,
    Status(oneshot::Sender<Status>),
    Survey(oneshot::Sender<Survey>),
    Recorder(oneshot::Sender<Option<Arc<Recorder>>>),
    Reload {
        force: bool,
        answer: Answer,
    },
    Loaded(Box<anyhow::Result<Loaded>>),
    Drain(String, bool, Answer),
    Fault(SensorId, Fault, bool),
    Stall(SensorId, Stall, bool),
    Started(SensorId, u32),
    Exited(SensorId),
    /// How many packets a sensor says that it has dropped so far.
    Drops(SensorId, u64),
    /// How many packets a sensor says that it has received so far.
    Received(SensorId, u64),
    Alerts(Vec<Alert>),
    Discovered(String, BTreeSet<SocketAddr>),
}

#[derive(Clone)]
pub(super) struct EventSender(pub(super) mpsc::Sender<Event>);

impl EventSender {
    pub(super) async fn send(&self, event: Event) {
        let _stopping = self.0.send(event).await;
    }

    /// `None` if the controller has stopped.
    pub(super) async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Event) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(question(reply)).await;
        answer.await.ok()
    }
}

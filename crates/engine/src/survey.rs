//! The largest flows of a running engine.

use std::collections::HashMap;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use weir_splitter::FlowSummary;

use crate::capture::{GroupId, LARGEST_FLOWS};
use crate::summary::Flow;

/// A question to the capture threads, which answer between two batches.
pub struct Survey {
    pub(crate) answers: Receiver<Vec<(GroupId, FlowSummary)>>,
    /// Each sensor's name, by its group and index.
    pub(crate) names: HashMap<(GroupId, usize), String>,
}

impl Survey {
    /// The largest flows, largest first, from the threads that answer in time.
    pub fn wait(self, patience: Duration) -> Vec<Flow> {
        let deadline = Instant::now() + patience;
        let answer = || self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let mut found: Vec<_> = std::iter::from_fn(answer).flatten().collect();
        // A flow that several groups get is listed once, with the first group's sensor.
        found.sort_by_key(|(group, _)| *group);
        let mut flows: Vec<Flow> = Vec::new();
        for (group, FlowSummary { client, server, protocol, bytes, sensor, shunted }) in found {
            let flow = format!("{} {client} > {server}", if protocol == 6 { "TCP" } else { "UDP" });
            if flows.iter().all(|other| other.flow != flow) {
                let sensor = sensor.and_then(|index| self.names.get(&(group, index))).cloned().unwrap_or_default();
                flows.push(Flow { flow, sensor, bytes, shunted });
            }
        }
        flows.sort_by_key(|flow| std::cmp::Reverse(flow.bytes));
        flows.truncate(LARGEST_FLOWS);
        flows
    }
}

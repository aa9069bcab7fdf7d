//! Fetching a job's flows and packets into the cache before their turn.
//!
//! Nearly every packet is of a flow that is not there, and a flow is several pointers deep. So it is fetched in stages,
//! each of which follows pointers that the one before it has fetched.

use std::hint::select_unpredictable;
use std::sync::MutexGuard;

use prefetch_index::prefetch_index;
use weir_matcher::prefetch;

use super::job::Job;
use super::step::Step;
use crate::flow::Flow;

/// The visits between two stages of fetching a flow, and the steps between those of fetching a packet.
const FLOW_AHEAD: usize = 2;
const PACKET_AHEAD: usize = 3;
/// How much of a frame is fetched. The processor follows a longer read by itself.
const FRAME_START: usize = 256;
/// The same for a job that is spread. Its frames are mostly in another core's cache, and come too slowly to be followed.
const WHOLE_FRAME: usize = 1536;

/// Steps in a row that are about one flow, or about none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Visit {
    /// The place of the step after them.
    pub(crate) end: u32,
    /// As in a [`Step`].
    pub(crate) flow: u32,
    /// Whether any of them is likely to need the flow's payload state.
    needs_payload: bool,
}

impl Visit {
    /// Where a visit ends cannot be predicted, so no branch depends on it.
    pub(crate) fn all_of(steps: &[Step]) -> Vec<Visit> {
        let Some(first) = steps.first() else { return Vec::new() };
        let (mut visits, mut last) = (vec![Visit::default(); steps.len()], 0);
        let mut visit = Visit { flow: first.flow, ..Visit::default() };
        for step in steps {
            let is_new = step.flow != visit.flow;
            let needs_payload = step.needs_payload | select_unpredictable(is_new, false, visit.needs_payload);
            visit = Visit { end: visit.end + 1, flow: step.flow, needs_payload };
            last += usize::from(is_new);
            visits[last] = visit;
        }
        visits.truncate(last + 1);
        visits
    }
}

/// Fetches what the `visits` after the first need of their flows.
#[inline(always)]
pub(crate) fn prefetch_flows(job: &Job, visits: &[Visit], flows: &[MutexGuard<'_, Flow>]) {
    let ahead = |stage: usize| visits.get(stage * FLOW_AHEAD);
    let flow = |stage| flows.get(ahead(stage)?.flow as usize);
    let payload = |stage| flow(stage).filter(|_| visits[stage * FLOW_AHEAD].needs_payload)?.payload.as_deref();
    if let Some(visit) = ahead(5) {
        prefetch_index(flows, visit.flow as usize);
        prefetch_index(&job.flows, visit.flow as usize);
    }
    if let Some(flow) = flow(4) {
        prefetch(&**flow);
    }
    if let Some(flow) = flow(3) {
        if let Some(connection) = flow.state.tcp.in_use() {
            prefetch(connection);
        }
        if let Some(detail) = flow.state.detail.as_deref() {
            prefetch(detail);
        }
    }
    if let Some(payload) = payload(3) {
        prefetch(payload);
    }
    if let Some(payload) = payload(2) {
        payload.prefetch_buffers();
    }
    if let Some(payload) = payload(1) {
        payload.prefetch_bytes();
    }
}

/// Fetches the packets of the steps after the one `at`. The few steps without one fetch another's, which does no harm.
#[inline(always)]
pub(crate) fn prefetch_packets(job: &Job, at: usize) {
    let ahead = |stage: usize| job.steps.get(at + stage * PACKET_AHEAD).map(|step| step.index as usize);
    if let Some(index) = ahead(2) {
        job.burst.prefetch_headers(index);
    }
    match ahead(1) {
        Some(index) if job.spread.is_some() => job.burst.prefetch_frame(index, WHOLE_FRAME),
        Some(index) => job.burst.prefetch_frame(index, FRAME_START),
        None => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::StepKind;

    #[test]
    fn a_visit_ends_where_the_flow_changes_and_needs_what_any_of_its_steps_needs() {
        let none = Step::NO_FLOW;
        let steps = [(0, true), (0, false), (1, false), (none, false), (none, false), (0, false), (0, true)]
            .map(|(flow, needs_payload)| Step { flow, index: 0, needs_payload, kind: StepKind::Settle });
        let visits = Vec::from_iter(Visit::all_of(&steps).iter().map(|it| (it.end, it.flow, it.needs_payload)));
        assert_eq!(visits, [(2, 0, true), (3, 1, false), (5, none, false), (7, 0, true)]);
        assert!(Visit::all_of(&[]).is_empty());
    }
}

//! Fetching a job's flows and packets into the cache before their turn.
//!
//! Nearly every packet is of a flow that is not there, and a flow is several pointers deep. So it is fetched in stages,
//! each of which follows pointers that the one before it has fetched.

use std::ops::Range;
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
pub(crate) struct Visit {
    pub(crate) steps: Range<u32>,
    pub(crate) flow: Option<u32>,
    /// Whether any of them is likely to need the flow's payload state.
    has_payload: bool,
}

impl Visit {
    pub(crate) fn all_of(steps: &[Step]) -> Vec<Visit> {
        let mut visits = Vec::<Visit>::with_capacity(steps.len() / 2);
        for (at, step) in (0..).zip(steps) {
            let (flow, has_payload) = (step.flow(), step.needs_payload());
            match visits.last_mut().filter(|last| last.flow == flow) {
                Some(last) => {
                    last.steps.end = at + 1;
                    last.has_payload |= has_payload;
                }
                None => visits.push(Visit { steps: at..at + 1, flow, has_payload }),
            }
        }
        visits
    }
}

/// Fetches what the `visits` after the first need of their flows.
#[inline(always)]
pub(crate) fn prefetch_flows(job: &Job, visits: &[Visit], flows: &[MutexGuard<'_, Flow>]) {
    let ahead = |stage: usize| visits.get(stage * FLOW_AHEAD);
    let payload = |stage| flows[ahead(stage).filter(|visit| visit.has_payload)?.flow? as usize].payload.as_deref();
    prefetch_index(visits, 8 * FLOW_AHEAD);
    if let Some(flow) = ahead(5).and_then(|visit| visit.flow) {
        prefetch_index(flows, flow as usize);
        prefetch_index(&job.flows, flow as usize);
    }
    if let Some(flow) = ahead(4).and_then(|visit| visit.flow) {
        prefetch(&*flows[flow as usize]);
    }
    if let Some(flow) = ahead(3).and_then(|visit| visit.flow) {
        let state = &flows[flow as usize].state;
        if let Some(connection) = state.tcp.in_use() {
            prefetch(connection);
        }
        if let Some(detail) = state.detail.as_deref() {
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

/// Fetches the packets of the steps after the one `at`.
#[inline(always)]
pub(crate) fn prefetch_packets(job: &Job, at: usize) {
    let ahead = |stage: usize| job.steps.get(at + stage * PACKET_AHEAD).and_then(Step::packet);
    prefetch_index(&job.steps, at + 6 * PACKET_AHEAD);
    if let Some(index) = ahead(2) {
        job.burst.prefetch_headers(index);
    }
    match ahead(1) {
        Some(index) if job.spread.is_some() => job.burst.prefetch_frame(index, WHOLE_FRAME),
        Some(index) => job.burst.prefetch_frame(index, FRAME_START),
        None => {}
    }
}

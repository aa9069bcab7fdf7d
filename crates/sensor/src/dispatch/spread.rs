//! Matching one busy flow on several workers.
//!
//! An idle worker takes a queued job's packets, joins those that follow each other into runs, scans each run and tries
//! the rules that it triggers. That needs no flow state. What survives is left with the job as hints, and the job's
//! place in its worker's queue is the flow's reorder buffer: the owner reassembles, checks the few survivors against
//! flowbits and other state, and commits, all in order.
//!
//! The helper guesses that its runs are what reassembly will yield. The owner follows a run only while that is true,
//! and otherwise scans for itself. A helper waits for nothing while it holds a spread, so nothing can deadlock.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use weir_packet::{Burst, Packet, Side};
use weir_rules::Direction;

use super::cell::FlowCell;
use crate::config::Config;
use crate::detector::{Detector, Kind, RuleId};
use crate::flow::CHUNK;
use crate::inspect::{Hint, Hints};
use crate::search::Searcher;
use crate::stats::Stats;
use crate::tuple::Tuple;

/// The packets of a job that belong to flows with a long queue.
pub struct Spread {
    round: u64,
    burst: Arc<Burst>,
    flows: Vec<Arc<FlowCell>>,
    state: Mutex<State>,
}

enum State {
    /// The packets, by flow and index in the burst.
    Open(Vec<(u32, u32)>),
    Matched(Hints),
    Closed,
}

/// Consecutive payloads of one direction of one flow.
struct Run {
    id: u64,
    tuple: Tuple,
    direction: Direction,
    bytes: Vec<u8>,
    /// Each packet's index in the burst, and its place in `bytes`.
    packets: Vec<(u32, Range<usize>)>,
}

impl Spread {
    pub(super) fn new(round: u64, burst: &Arc<Burst>, job_flows: &[Arc<FlowCell>], packets: Vec<(u32, u32)>) -> Spread {
        let mut flows = Vec::new();
        let mut renumber = |flow: u32| {
            let cell = &job_flows[flow as usize];
            flows.iter().rposition(|known| Arc::ptr_eq(known, cell)).unwrap_or_else(|| {
                flows.push(cell.clone());
                flows.len() - 1
            })
        };
        let packets = packets.into_iter().map(|(flow, index)| (renumber(flow) as u32, index)).collect();
        Spread { round, burst: burst.clone(), flows, state: Mutex::new(State::Open(packets)) }
    }

    /// The owner takes the hints, if a helper has begun on them under the same rules.
    pub(crate) fn close(&self, detector: &Detector, stats: &mut Stats) -> Option<Hints> {
        let mut state = self.state.try_lock().unwrap_or_else(|_| {
            stats.stalls += 1;
            self.state.lock().unwrap_or_else(PoisonError::into_inner)
        });
        match std::mem::replace(&mut *state, State::Closed) {
            State::Matched(hints) if hints.generation == detector.generation => Some(hints),
            _ => None,
        }
    }

    /// Makes the hints unless another worker has been here, and returns the number of runs.
    pub(crate) fn match_ahead(&self, detector: &Detector, config: &Config, searcher: &mut Searcher) -> u64 {
        let Ok(mut state) = self.state.try_lock() else { return 0 };
        let State::Open(packets) = &*state else { return 0 };
        let mut packets: Vec<(u32, Side, u32, Packet<'_>)> = (packets.iter())
            .map(|&(flow, index)| (flow, index, self.burst.get(index as usize)))
            .filter(|(.., packet)| !packet.payload().is_empty())
            .map(|(flow, index, packet)| (flow, packet.flow_key().1, index, packet))
            .collect();
        packets.sort_unstable_by_key(|&(flow, sender, index, _)| (flow, sender.index(), index));
        let follows = |a: &Packet<'_>, b: &Packet<'_>| match (a.tcp(), b.tcp()) {
            (Some(first), Some(second)) => first.seq().wrapping_add(a.payload().len() as u32) == second.seq(),
            _ => true,
        };
        let packets_in_burst = vec![None; self.burst.len()];
        let mut hints = Hints { generation: detector.generation, packets: packets_in_burst, hits: Vec::new() };
        let mut runs = 0;
        for members in packets.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1) && follows(&a.3, &b.3)) {
            let (flow, sender, first, packet) = &members[0];
            let Some(client) = self.flows[*flow as usize].client() else { continue };
            let mut run = Run {
                id: self.round << 32 | u64::from(*first),
                tuple: Tuple::of_packet(packet),
                direction: if *sender == client { Direction::ToServer } else { Direction::ToClient },
                bytes: Vec::with_capacity(members.iter().map(|member| member.3.payload().len()).sum()),
                packets: Vec::with_capacity(members.len()),
            };
            for (.., index, packet) in members {
                run.packets.push((*index, run.bytes.len()..run.bytes.len() + packet.payload().len()));
                run.bytes.extend_from_slice(packet.payload());
            }
            run.match_into(&mut hints, detector, config, searcher);
            runs += 1;
        }
        *state = State::Matched(hints);
        runs
    }
}

impl Run {
    fn match_into(&self, hints: &mut Hints, detector: &Detector, config: &Config, searcher: &mut Searcher) {
        let mut hits = Vec::new();
        detector.raw.rules(&self.tuple, self.direction).payload.for_tuple(&self.tuple, |prefilter| {
            prefilter.scan(&self.bytes, &mut searcher.scratch, |hit, end| {
                if hit.gate.may_admit(&detector.endpoints, &self.tuple) {
                    hits.push((*hit, end));
                }
            });
        });
        hits.sort_by_key(|hit| hit.1);

        // No block in which the owner would try a rule reaches further than this from the literal that triggered it.
        let longest = self.packets.iter().map(|packet| packet.1.len()).max().unwrap_or(0);
        let reach = (config.stream.window.0 + CHUNK) as usize + 2 * longest;
        let mut survivors = hashbrown::HashMap::<RuleId, (usize, bool), ahash::RandomState>::default();
        hits.retain(|&(hit, end)| {
            if hit.gate.kind != Kind::Floating || end < reach || end + reach > self.bytes.len() {
                return true;
            }
            let (valid_until, survives) = survivors.entry(hit.rule).or_default();
            if end > *valid_until {
                *valid_until = end + reach;
                let around = &self.bytes[end - reach..self.bytes.len().min(end + 2 * reach)];
                let searches = &detector.signature(hit.rule).searches;
                *survives = !searches.iter().any(|search| searcher.rules_out(&search.program, around));
            }
            *survives
        });

        let mut hits = hits.into_iter().peekable();
        for (index, place) in &self.packets {
            let first = hints.hits.len();
            while let Some((hit, end)) = hits.next_if(|hit| hit.1 <= place.end) {
                hints.hits.push((hit, (end - place.start) as u32));
            }
            let after = (self.bytes.len() - place.end) as u32;
            let hint = Hint { direction: self.direction, run: self.id, is_first: place.start == 0, after, hits: &[] };
            hints.packets[*index as usize] = Some((hint, first..hints.hits.len()));
        }
    }
}

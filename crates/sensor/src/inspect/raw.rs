//! The rules about packets and raw streams.

use weir_rules::{Buffer, Scope};

use super::candidates::Candidate;
use super::commit::Source;
use super::window::{CHUNK, Window};
use super::{Inspector, Scene, Tools};
use crate::detector::{Groups, Hit, Kind, MAX_LITERAL, Prefilter, RuleId, Search, Signature};
use crate::flow::Facts;

/// A candidate's `until` that has passed as soon as there is a byte.
const THIS_PASS: u64 = 1;

/// Which payload rules see a packet by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// None.
    Headers,
    /// Those that count from its start. The stream shows the same bytes to the others.
    Anchored,
    /// All: its bytes are in no stream.
    Everything,
}

impl<'a> Inspector<'a> {
    /// Inspects the packet by itself.
    pub(super) fn inspect_packet(&mut self, scene: &Scene<'_>, facts: &mut Facts, reach: Reach) {
        self.gather_headers(scene, facts);
        let payload = scene.payload();
        if reach != Reach::Headers && !payload.is_empty() {
            let (ends, groups) = (&self.detector.endpoints, self.payload_groups(scene));
            let Tools { candidates, searcher, .. } = &mut *self.tools;
            let mut found = |hit: &Hit| {
                if (hit.gate.kind.is_per_packet() || reach == Reach::Everything && hit.gate.kind == Kind::Floating)
                    && hit.gate.admits(ends, &scene.tuple, facts.app)
                {
                    candidates.entry(hit.rule).on_packet = true;
                }
            };
            let hint = scene.arrival.and_then(|it| it.hint).filter(|hint| hint.direction == scene.direction);
            if let Some(hint) = hint {
                hint.hits.iter().filter(|(hit, end)| hit.is_placed((*end).into(), 0)).for_each(|(hit, _)| found(hit));
                groups.for_tuple(&scene.tuple, |prefilter| prefilter.probe(payload, &mut found));
            } else {
                groups
                    .for_tuple(&scene.tuple, |prefilter| prefilter.search(payload, &mut searcher.scratch, &mut found));
            }
            if let Some(prefilter) = groups.for_app(facts.app) {
                prefilter.search(payload, &mut searcher.scratch, found);
            }
        }
        self.count_hits(0);
        self.tools.candidates.sort();
        while let Some(candidate) = self.tools.candidates.take() {
            self.check_packet(candidate.rule, scene, facts);
        }
    }

    /// Inspects what is new in `window`. If the scene has a packet, those are its bytes, and it is inspected too.
    /// With `settle`, the sender has paused, and no check is put off.
    pub(super) fn inspect_stream(&mut self, scene: &Scene<'_>, facts: &mut Facts, window: &mut Window, settle: bool) {
        let (end, size) = (window.end(), self.config.stream.window.0);
        let thorough = settle || end - window.checked >= CHUNK;
        let check_stream = thorough || !window.is_throttled();
        let segment = scene.arrival.map(|_| end - scene.payload().len() as u64);
        let is_anchor = |at: u64| window.holds(at) && window.checked <= at + size;
        let anchors = [Some(window.turn), (window.turn != 0).then_some(0)].map(|at| at.filter(|&at| is_anchor(at)));

        window.pending.drain(..).for_each(|(rule, until)| self.tools.candidates.add_for_stream(rule, until));
        let carried = self.tools.candidates.len();
        self.scan(scene, facts, window, segment, anchors);
        self.probe(scene, facts, window, segment, anchors.map(|at| at.filter(|_| check_stream)));
        if scene.arrival.is_some() {
            self.gather_headers(scene, facts);
        }
        self.count_hits(carried);

        // As in Suricata, what a packet matches by itself is decided before what its bytes add to the stream.
        self.tools.candidates.sort();
        for index in (0..self.tools.candidates.len()).rev() {
            let Candidate { rule, on_packet, .. } = self.tools.candidates.get(index);
            if on_packet
                && self.check_packet(rule, scene, facts)
                && self.detector.signature(rule).kind == Kind::Anchored
            {
                window.raise_floor(self.detector.signature(rule).key, end);
            }
        }
        self.tools.matches.iter_mut().for_each(|found| found.is_early = true);

        window.unsettled = !check_stream || facts.is_opening();
        while let Some(candidate) = self.tools.candidates.take() {
            let (rule, signature) = (candidate.rule, self.detector.signature(candidate.rule));
            if signature.kind == Kind::Transaction {
                window.pending.extend((candidate.until > window.checked).then_some((rule, candidate.until)));
                continue;
            }
            let is_due = thorough || check_stream && !signature.needs_whole_block;
            let tried = segment.filter(|_| {
                candidate.on_packet && signature.flow.scope != Scope::Stream && signature.conditions.is_empty()
            });
            let blocks = match signature.kind {
                Kind::Floating => [Some(window.checked.saturating_sub(size)), None],
                _ => anchors.map(|at| at.filter(|_| at != tried)),
            };
            if candidate.until == 0 || is_due && self.check_stream(rule, scene, facts, window, blocks) {
                continue;
            }
            window.unsettled |= !is_due;
            if candidate.until > end || !is_due && candidate.until > THIS_PASS {
                window.pending.push((rule, candidate.until));
            }
        }
        if thorough {
            window.checked = end;
        }
    }

    #[inline]
    fn payload_groups(&self, scene: &Scene<'_>) -> &'a Groups {
        &self.detector.raw.lane(scene.tuple.protocol, scene.direction).payload
    }

    #[inline]
    fn gather_headers(&mut self, scene: &Scene<'_>, facts: &mut Facts) {
        let (lane, stamp) = (self.detector.raw.lane(scene.tuple.protocol, scene.direction), facts.stamp(self.detector));
        if facts.uncovered[scene.direction as usize] != stamp && !self.gather_covering(&lane.header, scene, facts) {
            facts.uncovered[scene.direction as usize] = stamp;
        }
        if facts.packets[facts.sender(scene.direction).index()] <= 1 {
            self.gather_covering(&lane.once, scene, facts);
        }
    }

    /// Makes candidates of the rules in `groups` that cover the flow, and answers whether there are any.
    fn gather_covering(&mut self, groups: &Groups, scene: &Scene<'_>, facts: &Facts) -> bool {
        let mut any = false;
        groups.for_each(&scene.tuple, facts.app, |prefilter| {
            prefilter.probe(&[], |hit| {
                if hit.gate.admits(&self.detector.endpoints, &scene.tuple, facts.app) {
                    self.tools.candidates.entry(hit.rule).on_packet = true;
                    any = true;
                }
            });
        });
        any
    }

    /// Finds the literals that end in the window's new bytes.
    fn scan(
        &mut self,
        scene: &Scene<'_>,
        facts: &Facts,
        window: &mut Window,
        segment: Option<u64>,
        anchors: [Option<u64>; 2],
    ) {
        let (ends, groups, size) = (&self.detector.endpoints, self.payload_groups(scene), self.config.stream.window.0);
        let hint = scene.arrival.and_then(|it| it.hint).filter(|hint| hint.direction == scene.direction);
        let (run, left) = window.promised;
        let follows = hint.filter(|hint| hint.run == run && hint.after + scene.payload().len() as u32 == left);
        if left > 0 && follows.is_none() && window.scanned < window.end() {
            // Hints leave out literals whose rule cannot match given the bytes that were to follow. Others did.
            window.scanned = window.checked.saturating_sub(size);
        }
        window.promised =
            hint.filter(|hint| follows.is_some() || hint.is_first).map_or((0, 0), |it| (it.run, it.after));

        let scanned = window.scanned;
        window.scanned = window.end();
        let (start, block) = window.from(scanned.saturating_sub(MAX_LITERAL as u64 - 1));
        let Tools { candidates, searcher, .. } = &mut *self.tools;
        let mut found = |hit: &Hit, end: u64| {
            let on_packet = hit.gate.kind.is_per_packet() && segment.is_some_and(|at| hit.is_placed(end, at));
            let until = match hit.gate.kind {
                Kind::Floating | Kind::Transaction => Some(end + size),
                Kind::Anchored => anchors.into_iter().flatten().find(|&at| hit.is_placed(end, at)).map(|at| at + size),
                _ => None,
            };
            if end > scanned && (on_packet || until.is_some()) && hit.gate.admits(ends, &scene.tuple, facts.app) {
                candidates.entry(hit.rule).on_packet |= on_packet;
                candidates.add_for_stream(hit.rule, until.unwrap_or(0));
            }
        };
        let mut scan = |prefilter: &Prefilter, found: &mut dyn FnMut(&Hit, u64)| {
            prefilter.scan(block, &mut searcher.scratch, |hit, end| found(hit, start + end as u64));
        };
        match follows.zip(segment) {
            Some((hint, at)) => hint.hits.iter().for_each(|(hit, end)| found(hit, at + u64::from(*end))),
            None => groups.for_tuple(&scene.tuple, |prefilter| scan(prefilter, &mut found)),
        }
        if let Some(prefilter) = groups.for_app(facts.app) {
            scan(prefilter, &mut found);
        }
    }

    /// Finds the rules that are not scanned for. These are never left pending, since the next pass finds them again.
    fn probe(
        &mut self,
        scene: &Scene<'_>,
        facts: &Facts,
        window: &Window,
        segment: Option<u64>,
        anchors: [Option<u64>; 2],
    ) {
        let (ends, groups) = (&self.detector.endpoints, self.payload_groups(scene));
        let others = anchors.into_iter().flatten().filter(|&at| Some(at) != segment);
        // A floating rule without a literal is found by any probe, so there is always one.
        for at in [segment.unwrap_or(window.end())].into_iter().chain(others) {
            let (is_segment, is_anchor) = (Some(at) == segment, anchors.contains(&Some(at)));
            groups.for_each(&scene.tuple, facts.app, |prefilter| {
                prefilter.probe(window.from(at).1, |hit| {
                    let on_packet = is_segment && hit.gate.kind.is_per_packet();
                    let on_stream = hit.gate.kind == Kind::Floating || is_anchor && hit.gate.kind == Kind::Anchored;
                    if (on_packet || on_stream) && hit.gate.admits(ends, &scene.tuple, facts.app) {
                        self.tools.candidates.entry(hit.rule).on_packet |= on_packet;
                        self.tools.candidates.add_for_stream(hit.rule, if on_stream { THIS_PASS } else { 0 });
                    }
                });
            });
        }
    }

    /// Tells the profile, if there is one, of the candidates after the first `carried`.
    #[inline]
    pub(super) fn count_hits(&mut self, carried: usize) {
        if let Some(profile) = &mut self.tools.profile {
            self.tools.candidates.since(carried).for_each(|rule| profile.cost(rule).hits += 1);
        }
    }

    #[inline]
    fn check_packet(&mut self, rule: RuleId, scene: &Scene<'_>, facts: &mut Facts) -> bool {
        let signature = self.detector.signature(rule);
        let matches = (signature.flow.scope != Scope::Stream || signature.searches.is_empty())
            && self.applies(signature, scene, facts)
            && self.checking(rule, scene, |tools| tools.search_raw(signature, scene, scene.payload())).is_some();
        if matches {
            self.record(rule, scene, facts, Source::Packet);
        }
        matches
    }

    /// Checks a rule against the window from each offset in `blocks`.
    fn check_stream(
        &mut self,
        rule: RuleId,
        scene: &Scene<'_>,
        facts: &mut Facts,
        window: &mut Window,
        blocks: [Option<u64>; 2],
    ) -> bool {
        let signature = self.detector.signature(rule);
        if blocks == [None; 2] || !self.applies(signature, scene, facts) {
            return false;
        }
        let floor = window.floor(signature.key);
        for at in blocks.into_iter().flatten().filter(|&at| at >= floor || !signature.is_anchored) {
            let (start, block) = window.from(at.max(floor));
            if !block.is_empty()
                && let Some(end) = self.checking(rule, scene, |tools| tools.search_raw(signature, scene, block))
            {
                // A match that ends nowhere, such as one of negations alone, has used up the whole block.
                window.raise_floor(signature.key, start + if end == 0 { block.len() } else { end } as u64);
                self.record(rule, scene, facts, Source::Stream(start));
                return true;
            }
        }
        false
    }
}

impl Tools {
    /// If all of a rule's searches match `payload` and the packet's headers, where the match ends in `payload`.
    #[inline]
    fn search_raw(&mut self, signature: &Signature, scene: &Scene<'_>, payload: &[u8]) -> Option<usize> {
        signature.searches.iter().try_fold(0, |reach, search| match search.buffer {
            Buffer::Payload => Some(reach.max(self.search(search, payload)?.min(payload.len()))),
            header => self.search(search, scene.header(header)?).map(|_| reach),
        })
    }

    /// If `search` matches `value`, where the match ends.
    #[inline]
    pub(super) fn search(&mut self, search: &Search, value: &[u8]) -> Option<usize> {
        let value = search.transforms.apply(value, &mut self.room, &mut self.searcher);
        self.searcher.run(&search.program, value)
    }
}

//! The rules about packets and raw streams.

use smallvec::SmallVec;
use weir_rules::{Buffer, Scope};

use super::candidates::{Candidate, Candidates};
use super::context::Context;
use super::evaluator::{Evaluator, Source, applies};
use super::input::Input;
use crate::detector::{Detector, Groups, Hit, Kind, MAX_LITERAL, PortGroups, Prefilter, RawRules, RuleId, Signature};
use crate::flow::{CHUNK, FlowState, Window};

/// A candidate's `until` that has passed as soon as there is a byte.
const THIS_PASS: u64 = 1;

/// Which rules about payload see a packet by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PayloadRules {
    None,
    /// Those that count from its start. The stream shows the same bytes to the others.
    Anchored,
    /// All of them, since its bytes are in no stream.
    All,
}

/// One pass of the rules over one input.
pub(super) struct Pass<'p, 'c> {
    cx: &'p mut Context<'c>,
    evaluator: &'p mut Evaluator,
    input: &'p Input<'p>,
    flow: &'p mut FlowState,
    rules: &'c RawRules,
    ports: PortGroups,
}

/// The stream offsets that anchored rules count from in one pass.
#[derive(Clone, Copy)]
struct Origins {
    /// The start of the packet in hand.
    segment: Option<u64>,
    /// The start of the sender's turn, and of the stream.
    anchors: [Option<u64>; 2],
}

/// The prefilters for one direction of a stream.
struct Prefilters<'a> {
    /// Those for its tuple, and then that for its protocol.
    all: SmallVec<[&'a Prefilter; 4]>,
    of_tuple: usize,
}

#[derive(Default)]
pub(super) struct RawStage {
    candidates: Candidates,
}

impl RawStage {
    pub(super) fn new(detector: &Detector) -> RawStage {
        RawStage { candidates: Candidates::new(detector.len()) }
    }

    pub(super) fn inspect_packet(&mut self, pass: &mut Pass<'_, '_>, rules: PayloadRules) {
        self.gather_headers(pass);
        let (input, payload) = (pass.input, pass.input.payload());
        if rules != PayloadRules::None && !payload.is_empty() {
            let (ends, groups, app) = (&pass.cx.detector.endpoints, &pass.rules.payload, pass.flow.app);
            let scratch = &mut pass.evaluator.searcher.scratch;
            let mut found = |hit: &Hit| {
                if (hit.gate.kind.is_per_packet() || rules == PayloadRules::All && hit.gate.kind == Kind::Floating)
                    && hit.gate.admits(ends, &input.tuple, app)
                {
                    self.candidates.entry(hit.rule).on_packet = true;
                }
            };
            if let Some(hint) = input.hint() {
                for (hit, _) in hint.hits.iter().filter(|(hit, end)| hit.is_placed((*end).into(), 0)) {
                    found(hit);
                }
                groups.for_tuple_in(pass.ports, &input.tuple, |prefilter| prefilter.probe(payload, &mut found));
            } else {
                groups
                    .for_tuple_in(pass.ports, &input.tuple, |prefilter| prefilter.search(payload, scratch, &mut found));
            }
            if let Some(prefilter) = groups.for_app(app) {
                prefilter.search(payload, scratch, found);
            }
        }
        pass.evaluator.count_hits(self.candidates.since(0));
        self.candidates.sort();
        while let Some(candidate) = self.candidates.take() {
            pass.check_packet(candidate.rule);
        }
    }

    pub(super) fn inspect_events(&mut self, pass: &mut Pass<'_, '_>) {
        let (detector, input) = (pass.cx.detector, pass.input);
        for &rule in
            pass.cx.events.iter().flat_map(|event| detector.events.rules(event)).chain(&detector.events.counting)
        {
            let signature = detector.signature(rule);
            // A frame that is not IP has no addresses to be within.
            let is_covered = input.packet().is_some_and(|packet| !packet.is_ip())
                || signature.gate.admits(&detector.endpoints, &input.tuple, pass.flow.app);
            if is_covered && signature.flow.direction.is_none_or(|only| only == input.direction) {
                self.candidates.entry(rule);
            }
        }
        self.candidates.sort();
        while let Some(candidate) = self.candidates.take() {
            pass.check_packet(candidate.rule);
        }
    }

    pub(super) fn inspect_stream(&mut self, pass: &mut Pass<'_, '_>, window: &mut Window, settle: bool) {
        let (detector, input) = (pass.cx.detector, pass.input);
        let (end, size) = (window.end(), pass.cx.config.stream.window.0);
        let thorough = settle || end - window.checked >= CHUNK;
        let check_stream = thorough || !window.is_throttled();
        let segment = input.current.map(|_| end - input.payload().len() as u64);
        let is_anchor = |at: u64| window.holds(at) && window.checked <= at + size;
        let anchors = [Some(window.turn), (window.turn != 0).then_some(0)].map(|at| at.filter(|&at| is_anchor(at)));

        for &(rule, until) in &window.pending {
            self.candidates.add_for_stream(rule, until);
        }
        window.pending.clear();
        let carried = self.candidates.len();
        let mut prefilters = Prefilters { all: SmallVec::new(), of_tuple: 0 };
        pass.rules.payload.for_tuple_in(pass.ports, &input.tuple, |prefilter| prefilters.all.push(prefilter));
        prefilters.of_tuple = prefilters.all.len();
        if let Some(prefilter) = pass.rules.payload.for_app(pass.flow.app) {
            prefilters.all.push(prefilter);
        }
        self.scan(pass, &prefilters, window, Origins { segment, anchors });
        self.probe(
            pass,
            &prefilters,
            window,
            Origins { segment, anchors: anchors.map(|at| at.filter(|_| check_stream)) },
        );
        if input.current.is_some() {
            self.gather_headers(pass);
        }
        pass.evaluator.count_hits(self.candidates.since(carried));

        window.unsettled = !check_stream || pass.flow.is_opening();
        // As in Suricata, what a packet matches by itself is decided before what its bytes add to the stream.
        self.candidates.sort();
        for index in (0..self.candidates.len()).rev() {
            let Candidate { rule, on_packet, .. } = self.candidates.get(index);
            if on_packet && pass.check_packet(rule) && detector.signature(rule).kind == Kind::Anchored {
                window.raise_floor(detector.signature(rule).key, end);
            }
        }
        for found in &mut pass.evaluator.matches {
            found.is_early = true;
        }

        while let Some(candidate) = self.candidates.take() {
            let (rule, signature) = (candidate.rule, detector.signature(candidate.rule));
            if signature.kind == Kind::Transaction {
                window.pending.extend((candidate.until > window.checked).then_some((rule, candidate.until)));
                continue;
            }
            let is_due = thorough || check_stream && !signature.needs_whole_block;
            let tried = segment.filter(|_| {
                candidate.on_packet && signature.flow.scope != Scope::Stream && signature.conditions.is_empty()
            });
            let blocks = match signature.kind {
                Kind::Floating => {
                    // Suricata inspects the messages of a protocol apart, so an earlier one cannot undo a negation.
                    let (start, is_apart) =
                        (window.checked.saturating_sub(size), signature.needs_whole_block && pass.flow.app.is_some());
                    [Some(start), Some(window.turn).filter(|&turn| is_apart && turn > start)]
                }
                _ => anchors.map(|at| at.filter(|_| at != tried)),
            };
            if candidate.until == 0 || is_due && pass.check_stream(rule, window, blocks) {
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
    fn gather_headers(&mut self, pass: &mut Pass<'_, '_>) {
        let (rules, direction) = (pass.rules, pass.input.direction);
        if !pass.flow.selections[direction as usize].1.is_uncovered && !self.gather_covering(pass, &rules.header) {
            pass.flow.selections[direction as usize].1.is_uncovered = true;
        }
        if pass.flow.packets[pass.flow.sender(direction).index()] <= 1 {
            self.gather_covering(pass, &rules.once);
        }
    }

    /// Makes candidates of the rules in `groups` that cover the flow, and answers whether there are any.
    fn gather_covering(&mut self, pass: &Pass<'_, '_>, groups: &Groups) -> bool {
        let mut any = false;
        pass.cx.detector.for_each_covering(groups, &pass.input.tuple, pass.flow.app, |rule| {
            self.candidates.entry(rule).on_packet = true;
            any = true;
        });
        any
    }

    /// Finds the literals that end in the window's new bytes.
    fn scan(
        &mut self,
        pass: &mut Pass<'_, '_>,
        prefilters: &Prefilters<'_>,
        window: &mut Window,
        Origins { segment, anchors }: Origins,
    ) {
        let (input, app, hint) = (pass.input, pass.flow.app, pass.input.hint());
        let (ends, size) = (&pass.cx.detector.endpoints, pass.cx.config.stream.window.0);
        let (run, left) = (window.promised_run, window.promised_bytes);
        let follows = hint.filter(|hint| hint.run == run && hint.after + input.payload().len() as u32 == left);
        if left > 0 && follows.is_none() && window.scanned < window.end() {
            // Hints leave out the literals whose rule cannot match given the bytes that were expected to follow.
            // Other bytes have followed, so the window is scanned again.
            window.scanned = window.checked.saturating_sub(size);
        }
        (window.promised_run, window.promised_bytes) =
            hint.filter(|hint| follows.is_some() || hint.is_first).map_or((0, 0), |it| (it.run, it.after));

        let scanned = window.scanned;
        if scanned == window.end() {
            return;
        }
        window.scanned = window.end();
        let (start, block) = window.from(scanned.saturating_sub(MAX_LITERAL as u64 - 1));
        let mut found = |hit: &Hit, end: u64| {
            let on_packet = hit.gate.kind.is_per_packet() && segment.is_some_and(|at| hit.is_placed(end, at));
            let until = match hit.gate.kind {
                Kind::Floating | Kind::Transaction => Some(end + size),
                Kind::Anchored => anchors.into_iter().flatten().find(|&at| hit.is_placed(end, at)).map(|at| at + size),
                _ => None,
            };
            if end > scanned && (on_packet || until.is_some()) && hit.gate.admits(ends, &input.tuple, app) {
                self.candidates.entry(hit.rule).on_packet |= on_packet;
                self.candidates.add_for_stream(hit.rule, until.unwrap_or(0));
            }
        };
        let mut unscanned = &prefilters.all[..];
        if let Some((hint, at)) = follows.zip(segment) {
            for (hit, end) in hint.hits {
                found(hit, at + u64::from(*end));
            }
            unscanned = &unscanned[prefilters.of_tuple..];
        }
        for prefilter in unscanned {
            prefilter.scan(block, &mut pass.evaluator.searcher.scratch, |hit, end| found(hit, start + end as u64));
        }
    }

    /// Finds the rules that are not scanned for. These are never left pending, since the next pass finds them again.
    fn probe(
        &mut self,
        pass: &Pass<'_, '_>,
        prefilters: &Prefilters<'_>,
        window: &mut Window,
        Origins { segment, anchors }: Origins,
    ) {
        let (ends, tuple, app) = (&pass.cx.detector.endpoints, &pass.input.tuple, pass.flow.app);
        // Answers whether it found a rule that is anchored in the stream.
        let mut probe = |block: &[u8], known: usize, is_segment: bool, is_anchor: bool| {
            let mut is_wanted = false;
            for prefilter in &prefilters.all {
                prefilter.probe_after(block, known, |hit| {
                    let on_packet = is_segment && hit.gate.kind.is_per_packet();
                    let is_anchored = is_anchor && hit.gate.kind == Kind::Anchored;
                    let on_stream = hit.gate.kind == Kind::Floating || is_anchored;
                    if (on_packet || on_stream) && hit.gate.admits(ends, tuple, app) {
                        self.candidates.entry(hit.rule).on_packet |= on_packet;
                        self.candidates.add_for_stream(hit.rule, if on_stream { THIS_PASS } else { 0 });
                        is_wanted |= is_anchored;
                    }
                });
            }
            is_wanted
        };
        // A floating rule without a literal is found by any probe, so there is always one.
        if segment.is_none() || !anchors.contains(&segment) {
            probe(window.from(segment.unwrap_or(window.end())).1, 0, segment.is_some(), false);
        }
        for (index, at) in anchors.into_iter().enumerate() {
            let Some(block) = at.map(|at| window.from(at).1) else { continue };
            let known = if at == segment { 0 } else { window.barren[index].into() };
            if !probe(block, known, at == segment, true) {
                window.barren[index] = u16::try_from(block.len()).unwrap_or(u16::MAX);
            }
        }
    }
}

impl<'p, 'c> Pass<'p, 'c> {
    #[inline(always)]
    pub(super) fn new(
        cx: &'p mut Context<'c>,
        evaluator: &'p mut Evaluator,
        input: &'p Input<'p>,
        flow: &'p mut FlowState,
    ) -> Self {
        let (index, stamp) = (&cx.detector.raw, flow.stamp(cx.detector));
        let (selected_under, selection) = &mut flow.selections[input.direction as usize];
        if *selected_under != stamp {
            *selected_under = stamp;
            *selection = index.select(&input.tuple, input.direction);
        }
        let (rules, ports) = (index.selected(selection), selection.ports);
        Pass { cx, evaluator, input, flow, rules, ports }
    }

    #[inline]
    fn check_packet(&mut self, rule: RuleId) -> bool {
        let signature = self.cx.detector.signature(rule);
        let matches = (signature.flow.scope != Scope::Stream || signature.searches.is_empty())
            && applies(self.cx, signature, self.input, self.flow)
            && (signature.kind != Kind::Header || !self.waits_for_recognition(signature))
            && self.search(rule, signature, self.input.payload()).is_some()
            && (!signature.is_about_recognition || self.is_first_match(signature));
        if matches {
            self.evaluator.record(self.cx, rule, self.input, self.flow, Source::Packet);
        }
        matches
    }

    /// Whether a rule names the flow's protocol, and the bytes that told it have yet to be acknowledged.
    #[inline]
    fn waits_for_recognition(&self, signature: &Signature) -> bool {
        self.flow
            .detail
            .as_ref()
            .is_some_and(|detail| detail.recognised.is_some_and(|mark| !mark.is_acknowledged(&detail.monitor)))
            && self.cx.detector.rule(signature).names_a_protocol()
    }

    /// Whether a rule has not yet matched the flow. It has from now on.
    fn is_first_match(&mut self, signature: &Signature) -> bool {
        let matches = &mut self.flow.variables.get_or_insert_default().matches;
        let is_first = matches.iter().all(|known| known.0 != signature.key);
        matches.extend(is_first.then_some((signature.key, 0)));
        is_first
    }

    /// Checks a rule against the window from each offset in `blocks`.
    fn check_stream(&mut self, rule: RuleId, window: &mut Window, blocks: [Option<u64>; 2]) -> bool {
        let signature = self.cx.detector.signature(rule);
        if blocks == [None; 2] || !applies(self.cx, signature, self.input, self.flow) {
            return false;
        }
        let floor = window.floor(signature.key);
        for at in blocks.into_iter().flatten().filter(|&at| at >= floor || !signature.is_anchored) {
            let (start, block) = window.from(at.max(floor));
            if block.is_empty() {
                continue;
            }
            self.evaluator.searcher.has_earlier_bytes = start != 0 && start != window.turn;
            let found = self.search(rule, signature, block);
            self.evaluator.searcher.has_earlier_bytes = false;
            if let Some(end) = found {
                // A match that ends nowhere, such as one of negations alone, has used up the whole block.
                window.raise_floor(signature.key, start + if end == 0 { block.len() } else { end } as u64);
                // Suricata logs the bytes since the other side last spoke, if they hold the match.
                let may_narrow = self.cx.needs.payload
                    && self.cx.config.detect.as_suricata
                    && window.turn > start
                    && signature.searches.iter().all(|it| it.checks.is_empty());
                let start = if may_narrow && self.search(rule, signature, window.from(window.turn).1).is_some() {
                    window.turn
                } else {
                    start
                };
                self.evaluator.record(self.cx, rule, self.input, self.flow, Source::Stream(start));
                return true;
            }
        }
        false
    }

    /// If all of a rule's searches match `payload` and the packet's headers, where the match ends in `payload`.
    #[inline]
    fn search(&mut self, rule: RuleId, signature: &Signature, payload: &[u8]) -> Option<usize> {
        let input = self.input;
        self.evaluator.check(self.cx, rule, input, self.flow, |evaluator| {
            signature.searches.iter().try_fold(0, |end, search| match search.buffer {
                Buffer::Payload => Some(end.max(evaluator.search(search, payload)?.min(payload.len()))),
                header => evaluator.search(search, input.header(header)?).map(|_| end),
            })
        })
    }
}

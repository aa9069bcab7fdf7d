//! Checking one rule, and noting its match.

use weir_protocols::Frame;
use weir_rules::Action;

use super::context::Context;
use super::input::Input;
use super::state;
use crate::config::DetectConfig;
use crate::detector::{RuleId, Search, Signature, StateChange};
pub(super) use crate::finding::{Match, Source};
use crate::flow::FlowState;
use crate::profile::Profile;
use crate::search::Searcher;
use crate::tuple::TupleExt;
use crate::verdict::{Doubt, VerdictKind};

pub(crate) struct Evaluator {
    pub(crate) searcher: Searcher,
    pub(crate) profile: Option<Profile>,
    /// Where transforms write.
    pub(super) transformed: [Vec<u8>; 2],
    pub(super) matches: Vec<Match>,
    /// The frame that the next match is of.
    pub(super) frame: Option<Box<Frame>>,
    /// Whether a search of the rule in hand has matched a body only while its gaps were closed.
    pub(super) has_matched_across_gap: bool,
}

/// Whether everything that `signature` asks holds, apart from its gate and its searches.
#[inline]
pub(super) fn applies(cx: &Context<'_>, signature: &Signature, input: &Input<'_>, flow: &FlowState) -> bool {
    let wants = &signature.flow;
    let header_holds = |packet| signature.header_tests.iter().all(|test| test.holds(packet));
    input.tuple.is_over(signature.transport)
        && wants.established.is_none_or(|wanted| wanted == flow.is_established())
        && wants.reassembled.is_none_or(|wanted| wanted == input.current.is_some_and(|it| it.reassembled))
        && (signature.header_tests.is_empty() || input.packet().is_some_and(header_holds))
        && signature.conditions.iter().all(|test| state::holds(cx, test, input, flow))
}

impl Evaluator {
    pub(super) fn new(config: &DetectConfig) -> Evaluator {
        Evaluator {
            searcher: Searcher::new(config),
            profile: None,
            transformed: Default::default(),
            matches: Vec::new(),
            frame: None,
            has_matched_across_gap: false,
        }
    }

    /// Runs `searches`, which are those of `rule`, and accounts for them.
    #[inline]
    pub(super) fn check<R>(
        &mut self,
        cx: &mut Context<'_>,
        rule: RuleId,
        input: &Input<'_>,
        flow: &mut FlowState,
        searches: impl FnOnce(&mut Evaluator) -> R,
    ) -> R {
        cx.stats.checks += 1;
        self.searcher.source = input.tuple.addresses[0];
        self.searcher.now = cx.now.as_secs();
        self.searcher.notes = None;
        let given_up = self.searcher.given_up();
        let began = self.profile.as_ref().map(|profile| (profile.clock)());
        let result = searches(self);
        if let (Some(profile), Some(began)) = (&mut self.profile, began) {
            let took = (profile.clock)().saturating_sub(began);
            profile.cost(rule).checks += 1;
            profile.cost(rule).time += took;
        }
        if self.searcher.given_up() != given_up {
            cx.doubt(flow, Doubt::SearchLimit);
        }
        if std::mem::take(&mut self.has_matched_across_gap) {
            cx.doubt(flow, Doubt::Gap);
        }
        if let Some(notes) = &mut self.searcher.notes {
            state::keep_entropies(notes, flow);
        }
        result
    }

    /// If `search` matches `value`, where the match ends.
    #[inline]
    pub(super) fn search(&mut self, search: &Search, value: &[u8]) -> Option<usize> {
        let value = search.transforms.apply(value, &mut self.transformed, &mut self.searcher);
        self.searcher
            .run(&search.program, value)
            .filter(|_| search.checks.is_empty() || search.checks.hold(value, &mut self.searcher))
    }

    /// Tells the profile, if there is one, that each of `rules` was triggered.
    #[inline]
    pub(super) fn count_hits(&mut self, rules: impl IntoIterator<Item = RuleId>) {
        if let Some(profile) = &mut self.profile {
            for rule in rules {
                profile.cost(rule).hits += 1;
            }
        }
    }

    /// Notes that `rule` has matched, and makes its changes to state.
    pub(super) fn record(
        &mut self,
        cx: &mut Context<'_>,
        rule: RuleId,
        input: &Input<'_>,
        flow: &mut FlowState,
        source: Source,
    ) {
        let signature = cx.detector.signature(rule);
        for change in &signature.effects {
            state::apply(cx, change, input, flow);
        }
        let model = cx.detector.rule(signature);
        let (notes, frame) = (self.searcher.notes.take(), self.frame.take());
        if let Some(extension) = model.extension() {
            state::extend(extension, model.info.sid, notes.as_deref(), source, input.direction, flow);
        }
        if model.is_approximation() {
            return cx.give_verdict(flow, VerdictKind::CouldMatch { sid: model.info.sid });
        }
        if model.action == Action::Pass
            || !cx.config.only_verdicts && (!model.no_alert || model.action != Action::Alert)
        {
            self.matches.push(Match {
                rule,
                tuple: input.tuple,
                direction: input.direction,
                source,
                is_early: false,
                notes,
                frame,
            });
        }
        let is_host_bit = |change: &StateChange| matches!(change, StateChange::HostBit { .. });
        if !model.no_alert && model.action != Action::Pass || signature.effects.iter().any(is_host_bit) {
            cx.give_verdict(flow, VerdictKind::Matched { gid: model.info.gid, sid: model.info.sid });
        }
    }
}

//! Turning matches into alerts.

use weir_eve::{Alert, Event};
use weir_rules::{Action, Rule, Side};

use super::context::Context;
use super::evaluator::{Evaluator, Match, Source};
use super::input::Input;
use crate::detector::{Kind, RuleKey};
use crate::flow::{FlowState, PayloadState};
use crate::tuple::{Tuple, TupleExt};

/// Takes the evaluator's matches, and raises the alerts of those that nothing keeps quiet.
pub(super) fn raise(
    cx: &mut Context<'_>,
    Evaluator { matches, profile, .. }: &mut Evaluator,
    input: &Input<'_>,
    flow: &mut FlowState,
    payload: Option<&PayloadState>,
) {
    matches.sort_by_key(|found| (!found.is_early, found.rule));
    let (mut passed, mut allowance) = (false, cx.config.detect.packet_alerts);
    for found in matches.drain(..) {
        let signature = cx.detector.signature(found.rule);
        let rule = cx.detector.rule(signature);
        if passed || is_suppressed(rule, &found.tuple) || !meets_thresholds(cx, rule, signature.key, &found.tuple, flow)
        {
            cx.stats.alerts_suppressed += 1;
            continue;
        }
        if rule.action != Action::Alert {
            passed = true;
            let is_about_flow = signature.kind == Kind::Once || rule.names_a_protocol();
            flow.passed |= is_about_flow || !matches!(found.source, Source::Packet);
        }
        if rule.action == Action::Pass || rule.no_alert {
            continue;
        }
        if allowance == 0 {
            cx.stats.alerts_overflowed += 1;
            continue;
        }
        allowance -= 1;
        flow.alerted = true;
        cx.stats.alerts += 1;
        if let Some(profile) = profile {
            profile.cost(found.rule).alerts += 1;
        }
        report(cx, rule, &found, input, flow, payload);
    }
}

fn is_suppressed(rule: &Rule, tuple: &Tuple) -> bool {
    rule.suppressions.iter().any(|suppression| {
        [Side::Source, Side::Destination].into_iter().any(|side| {
            suppression.side.is_none_or(|only| only == side) && suppression.addresses.contains(tuple.address(side).0)
        })
    })
}

/// Counts a match against the rule's thresholds, and answers whether they all let it through.
fn meets_thresholds(cx: &Context<'_>, rule: &Rule, key: RuleKey, tuple: &Tuple, flow: &FlowState) -> bool {
    let mut thresholds = rule.thresholds.iter().enumerate();
    thresholds.all(|(index, limit)| cx.shared.admits((key, index), limit, tuple, flow.id(), cx.now))
}

fn report(
    cx: &mut Context<'_>,
    rule: &Rule,
    found: &Match,
    input: &Input<'_>,
    flow: &FlowState,
    payload: Option<&PayloadState>,
) {
    let transactions = payload.map_or(&[][..], |payload| payload.session.transactions());
    let window = payload.map(|payload| &payload.windows[flow.sender(found.direction).index()]);
    let summary = flow.summary();
    let mut alert = Alert::new(&rule.info, cx.now, found.tuple);
    alert.flow = input.in_flow.then_some((&summary, found.direction));
    alert.packet = input.packet();
    alert.transaction = match found.source {
        Source::Transaction(id) => transactions.iter().find(|transaction| transaction.id() == id),
        _ => transactions.last(),
    };
    alert.stream = match found.source {
        Source::Packet => None,
        Source::Stream(start) => window.map(|window| window.from(start).1),
        Source::Transaction(_) => window.map(|window| window.from(window.turn).1).filter(|turn| !turn.is_empty()),
    };
    cx.observer.on_event(&Event::Alert(&alert));
}

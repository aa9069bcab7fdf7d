//! Turning matches into alerts.

use weir_eve::{Alert, Event, Members};
use weir_packet::Packet;
use weir_rules::{Action, Keeper, Rule, RuleSet, Side};

use super::context::Context;
use super::evaluator::{Evaluator, Match, Source};
use super::held::{self, HeldAlert};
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
        let window = payload.map(|payload| &payload.windows[flow.sender(found.direction).index()]);
        let stream = match found.source {
            Source::Packet => None,
            Source::Stream(start) => window.map(|window| window.from(start).1),
            _ => window.map(|window| window.from(window.turn).1).filter(|turn| !turn.is_empty()),
        };
        let (rules, index) = (&cx.detector.rules, signature.index);
        match (
            held::mark(cx, flow, input.direction).filter(|_| !matches!(found.source, Source::Packet)),
            &mut flow.detail,
        ) {
            (Some(mark), Some(detail)) => detail.held.alerts.push(HeldAlert {
                mark,
                rules: rules.clone(),
                index,
                found,
                stream: stream.filter(|_| cx.needs.payload).map(<[u8]>::to_vec),
            }),
            _ => report(
                cx,
                &Report { rules, index, found: &found, stream, packet: input.packet(), in_flow: input.in_flow },
                flow,
                payload,
            ),
        }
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
fn meets_thresholds(cx: &Context<'_>, rule: &Rule, key: RuleKey, tuple: &Tuple, flow: &mut FlowState) -> bool {
    if let Some(backoff) = rule.extension().and_then(|it| it.backoff) {
        let matches = &mut flow.variables.get_or_insert_default().matches;
        let count =
            matches.iter().position(|it| it.0 == key).map_or(0, |index| matches.swap_remove(index).1).saturating_add(1);
        matches.push((key, count));
        if !backoff.admits(count) {
            return false;
        }
    }
    let mut thresholds = rule.thresholds.iter().enumerate();
    thresholds.all(|(index, limit)| cx.shared.admits((key, index), limit, tuple, flow.id(), cx.now))
}

/// An alert that is about to be reported.
pub(super) struct Report<'a> {
    pub(super) rules: &'a RuleSet,
    pub(super) index: usize,
    pub(super) found: &'a Match,
    pub(super) stream: Option<&'a [u8]>,
    pub(super) packet: Option<&'a Packet<'a>>,
    pub(super) in_flow: bool,
}

pub(super) fn report(cx: &mut Context<'_>, report: &Report<'_>, flow: &FlowState, payload: Option<&PayloadState>) {
    let held = flow.detail.iter().flat_map(|detail| &detail.held.transactions).map(|held| &held.1);
    let mut transactions = held.chain(payload.map_or(&[][..], |payload| payload.session.transactions()));
    let (summary, found) = (flow.summary(), report.found);
    let mut alert = Alert::new(&report.rules.rules()[report.index].info, cx.now, found.tuple);
    alert.flow = report.in_flow.then_some((&summary, found.direction));
    alert.packet = report.packet;
    alert.stream = report.stream;
    alert.frame = found.frame.as_deref();
    alert.rule_text = report.rules.text(report.index);
    let evidence = cx.config.records.storage.recorder.as_ref().and_then(|recorder| {
        let in_hand = cx.packet.map(|(burst, index)| burst.get(index as usize));
        recorder.capture(
            &report.rules.rules()[report.index],
            report.in_flow.then(|| flow.id()),
            in_hand.as_ref(),
            cx.now,
        )
    });
    alert.capture_file = evidence.as_ref().map(|evidence| &*evidence.path);
    alert.capture_lacks_beginning = evidence.as_ref().is_some_and(|evidence| !evidence.has_beginning);
    alert.context = found.notes.as_ref().map(|notes| &notes.context);
    alert.is_transaction_guessed = !matches!(found.source, Source::Transaction(_) | Source::Frame);
    alert.shows_guess = (cx.config.detect.guess_transaction || matches!(found.source, Source::Stream(_)))
        && transactions.clone().count() == 1;
    alert.transaction = match found.source {
        Source::Transaction(id) => transactions.find(|transaction| transaction.id() == id),
        _ => transactions.next_back(),
    };
    let captures =
        || found.notes.iter().flat_map(|notes| &notes.captures).filter(|capture| capture.0 == Keeper::Packet);
    cx.report_with(&Event::Alert(&alert), flow, &|m: &mut Members| {
        m.objects("pktvars", captures(), |m, (_, name, value)| m.named(&**name).printable("", value))
    });
}

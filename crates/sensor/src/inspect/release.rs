//! Reporting what has waited for its acknowledgement.

use super::alerts::{self, Report};
use super::context::Context;
use super::evaluator::Source;
use super::parsing::Parsing;
use super::retired;
use crate::flow::Flow;
use crate::flow::Mark;
use weir_rules::Direction;

/// With more alerts or transactions than this waiting, all are reported.
const MAX_HELD: usize = 128;

/// Reports what is due at a packet that travels this way, or without one everything.
pub(super) fn release(cx: &mut Context<'_>, parsing: &mut Parsing, flow: &mut Flow, direction: Option<Direction>) {
    let Some(detail) = flow.state.detail.as_mut().filter(|detail| !detail.held.is_empty()) else { return };
    let direction = direction.filter(|_| detail.held.alerts.len().max(detail.held.transactions.len()) < MAX_HELD);
    let is_acknowledged =
        |mark: Mark, detail: &crate::flow::Detail| direction.is_none() || mark.is_acknowledged(&detail.monitor);
    let mut alerts = std::mem::take(&mut detail.held.alerts);
    let in_hand = cx.direction;
    alerts.retain(|alert| {
        let is_due = direction.is_none_or(|it| it == alert.found.direction)
            && flow.state.detail.as_ref().is_some_and(|detail| is_acknowledged(alert.mark, detail));
        if is_due {
            cx.direction = Some(alert.found.direction);
            alerts::report(
                cx,
                &Report {
                    rules: &alert.rules,
                    index: alert.index,
                    found: &alert.found,
                    stream: alert.stream.as_deref(),
                    packet: None,
                    in_flow: true,
                },
                &flow.state,
                flow.payload.as_deref(),
            );
        }
        !is_due
    });
    let mut transactions =
        flow.state.detail.as_mut().map(|detail| std::mem::take(&mut detail.held.transactions)).unwrap_or_default();
    for (mark, transaction) in &mut transactions {
        if let Some(mark) =
            mark.take_if(|mark| flow.state.detail.as_ref().is_some_and(|detail| is_acknowledged(*mark, detail)))
        {
            cx.direction = Some(mark.direction.opposite());
            retired::log(cx, &flow.state, transaction);
        }
    }
    let told = flow.state.detail.as_mut().and_then(|detail| {
        let (_, id) = detail.held.told.filter(|told| is_acknowledged(told.0, detail))?;
        detail.held.told = None;
        let transaction = flow.payload.as_ref()?.session.transactions().iter().find(|it| it.id() == id)?;
        detail.logged_early = Some(id);
        Some(transaction)
    });
    if let Some(transaction) = told {
        cx.report(&weir_eve::Event::Transaction(&flow.state.summary(), transaction, cx.now), &flow.state);
    }
    cx.direction = in_hand;
    let is_awaited =
        |id| alerts.iter().any(|alert| !matches!(alert.found.source, Source::Transaction(other) if other != id));
    for (_, transaction) in transactions.extract_if(.., |held| held.0.is_none() && !is_awaited(held.1.id())) {
        parsing.recycle(transaction);
    }
    if let Some(detail) = flow.state.detail.as_mut().filter(|_| !alerts.is_empty() || !transactions.is_empty()) {
        detail.held.alerts = alerts;
        detail.held.transactions = transactions;
    }
}

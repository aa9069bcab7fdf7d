//! Turning matches into alerts.

use weir_rules::{Action, Direction, Rule, Side};

use super::{Inspector, Scene};
use crate::detector::{Kind, RuleId};
use crate::events::Evidence;
use crate::flow::{Content, Facts};
use crate::tuple::Tuple;

/// How much is logged before it is passed on in mid-job, which bounds the memory that an alert storm takes.
const EVENT_BATCH: usize = 256 << 10;

/// What a rule matched.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Packet,
    /// The stream from this offset.
    Stream(u64),
    /// The transaction with this id.
    Transaction(u64),
}

pub(super) struct Match {
    rule: RuleId,
    tuple: Tuple,
    direction: Direction,
    source: Source,
    /// It is of a TCP packet by itself, and so out of reach of a `pass` rule that matches the stream.
    pub(super) is_early: bool,
}

impl Inspector<'_> {
    /// Notes that `rule` has matched, and makes its changes to state.
    pub(super) fn record(&mut self, rule: RuleId, scene: &Scene<'_>, facts: &mut Facts, source: Source) {
        let signature = self.detector.signature(rule);
        signature.effects.iter().for_each(|change| self.apply(change, scene, facts));
        let model = self.detector.rule(signature);
        if !model.no_alert || model.action != Action::Alert {
            self.tools.matches.push(Match {
                rule,
                tuple: scene.tuple,
                direction: scene.direction,
                source,
                is_early: false,
            });
        }
    }

    /// Raises the alerts of the matches recorded since the last call.
    #[inline]
    pub(super) fn commit(&mut self, scene: &Scene<'_>, facts: &mut Facts, content: Option<&Content>) {
        if !self.tools.matches.is_empty() {
            self.commit_matches(scene, facts, content);
        }
    }

    fn commit_matches(&mut self, scene: &Scene<'_>, facts: &mut Facts, content: Option<&Content>) {
        let mut matches = std::mem::take(&mut self.tools.matches);
        matches.sort_by_key(|found| (!found.is_early, found.rule));
        let (mut passed, mut room) = (false, self.config.detect.packet_alerts);
        for found in matches.drain(..) {
            let signature = self.detector.signature(found.rule);
            let rule = self.detector.rule(signature);
            if passed || !self.is_let_through(rule, signature.key, &found.tuple, facts) {
                self.tools.stats.alerts_suppressed += 1;
                continue;
            }
            if rule.action != Action::Alert {
                passed = true;
                let is_about_flow = signature.kind == Kind::Once || !rule.apps.is_empty();
                facts.passed |= is_about_flow || !matches!(found.source, Source::Packet);
            }
            if rule.action == Action::Pass || rule.no_alert {
                continue;
            }
            if room == 0 {
                self.tools.stats.alerts_overflowed += 1;
                continue;
            }
            room -= 1;
            self.alert(rule, &found, scene, facts, content);
        }
        self.tools.matches = matches;
        self.pass_on_events(EVENT_BATCH);
    }

    /// Whether the rule's suppressions and thresholds let this match count.
    fn is_let_through(&self, rule: &Rule, key: u64, tuple: &Tuple, facts: &Facts) -> bool {
        let is_suppressed = rule.suppressions.iter().any(|suppression| {
            let mut sides = [Side::Source, Side::Destination].into_iter();
            sides.any(|side| {
                suppression.side.is_none_or(|only| only == side)
                    && suppression.addresses.contains(tuple.address(side).0)
            })
        });
        let shared = self.shared;
        let mut thresholds = rule.thresholds.iter().enumerate();
        !is_suppressed && thresholds.all(|(index, limit)| shared.admits(key, index, limit, tuple, facts.id(), self.now))
    }

    fn alert(&mut self, rule: &Rule, found: &Match, scene: &Scene<'_>, facts: &mut Facts, content: Option<&Content>) {
        facts.alerted = true;
        self.tools.stats.alerts += 1;
        if let Some(profile) = &mut self.tools.profile {
            profile.cost(found.rule).alerts += 1;
        }
        let transactions = content.map_or(&[][..], |content| content.session.transactions());
        let transaction = match found.source {
            Source::Transaction(id) => transactions.iter().find(|transaction| transaction.id() == id),
            _ => transactions.last(),
        };
        let window = content.map(|content| &content.windows[facts.sender(found.direction).index()]);
        let stream = match found.source {
            Source::Packet => None,
            Source::Stream(start) => window.map(|window| window.from(start).1),
            Source::Transaction(_) => window.map(|window| window.from(window.turn).1).filter(|turn| !turn.is_empty()),
        };
        let evidence = Evidence {
            time: self.now,
            tuple: &found.tuple,
            direction: found.direction,
            flow: scene.in_flow.then_some(&*facts),
            packet: scene.packet(),
            transaction,
            stream,
        };
        self.tools.events.alert(rule, &evidence, &self.config.records);
    }
}

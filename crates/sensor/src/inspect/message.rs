//! Checking the rules that one side of a transaction has triggered.
//!
//! Long HTTP headers and bodies are complete only after the start of their message has left the stream's window. So the
//! message is put together again for the raw searches that had to wait for them, or for a flowbit that they might set.

use std::cell::OnceCell;

use weir_protocols::{Body, Transaction};
use weir_rules::{Absence, Buffer, Direction, Quantifier};

use super::context::Context;
use super::evaluator::{Evaluator, Source, applies};
use super::input::Input;
use crate::detector::{Kind, RuleKey, Search, Signature};
use crate::flow::{BodyGaps, FlowState, Progress, Window};

#[derive(PartialEq, Eq)]
enum Outcome {
    Match,
    NoMatch,
    /// No match so far, but more of the transaction could change that.
    Open,
}

fn is_http(buffer: Buffer) -> bool {
    (Buffer::HttpMethod..=Buffer::HttpContentLength).contains(&buffer)
}

/// Whether a value is searched. As in Suricata, a message without headers has no buffer of them for a negation to hold in.
fn is_present(buffer: Buffer, value: &[u8]) -> bool {
    !value.is_empty() || !matches!(buffer, Buffer::HttpHeader | Buffer::HttpHeaderNames)
}

/// The one direction for which a match uses a rule up, if it is not both. A rule that fits an HTTP request and a
/// response alike can match each.
fn spent_in(signature: &Signature, direction: Direction) -> Option<Direction> {
    let fits_both = |search: &Search| is_http(search.buffer) && search.buffer.direction().is_none();
    signature.searches.iter().all(fits_both).then_some(direction)
}

/// Whether a transaction can gain another value of `buffer` after its first.
fn may_repeat(buffer: Buffer) -> bool {
    !is_http(buffer)
        || matches!(buffer, Buffer::HttpRequestHeader | Buffer::HttpResponseHeader | Buffer::HttpRequestBody)
}

/// One direction of a transaction, and the raw bytes around it.
pub(super) struct Message<'a> {
    transaction: &'a Transaction,
    input: Input<'a>,
    window: &'a Window,
    /// Whether it has fields that are new, and came before its body.
    has_new_head: bool,
    /// Whether bodies that are still growing are searched.
    growing_counts: bool,
    /// All its bytes, once a search has needed them.
    whole: OnceCell<Option<Vec<u8>>>,
}

impl<'a> Message<'a> {
    #[inline]
    pub(super) fn new(
        transaction: &'a Transaction,
        input: Input<'a>,
        window: &'a Window,
        has_new_head: bool,
        growing_counts: bool,
    ) -> Self {
        Message { transaction, input, window, has_new_head, growing_counts, whole: OnceCell::new() }
    }

    /// Answers with the rules about the stream that have matched, which must not be given these bytes again.
    pub(super) fn check_pending(
        &self,
        cx: &mut Context<'_>,
        evaluator: &mut Evaluator,
        progress: &mut Progress,
        flow: &mut FlowState,
    ) -> Vec<RuleKey> {
        let Message { transaction, input, window, .. } = self;
        let mut of_stream = Vec::new();
        evaluator.searcher.dce_little_endian =
            transaction.values(Buffer::DceLittleEndian, input.direction).next().is_some();
        let pending = &mut progress.pending[input.direction as usize];
        pending.sort_unstable();
        pending.dedup();
        pending.retain(|&rule| {
            let signature = cx.detector.signature(rule);
            let fired = || {
                (
                    signature.key,
                    if cx.config.detect.as_suricata {
                        Some(input.direction)
                    } else {
                        spent_in(signature, input.direction)
                    },
                )
            };
            let is_of_stream = signature.kind == Kind::Floating;
            let has_fired = !progress.fired.is_empty() && progress.fired.contains(&fired())
                || is_of_stream && window.floor(signature.key) > window.turn;
            let outcome = if has_fired {
                Outcome::NoMatch
            } else if applies(cx, signature, input, flow) {
                evaluator.check(cx, rule, input, flow, |evaluator| self.search(evaluator, signature, &progress.gaps))
            } else {
                Outcome::Open
            };
            if outcome == Outcome::Match {
                progress.fired.push(fired());
                of_stream.extend(is_of_stream.then_some(signature.key));
                evaluator.record(cx, rule, input, flow, Source::Transaction(transaction.id()));
            }
            outcome == Outcome::Open && (!transaction.is_done(input.direction) || flow.is_opening())
        });
        of_stream
    }

    fn search(&self, evaluator: &mut Evaluator, signature: &Signature, gaps: &BodyGaps) -> Outcome {
        for search in &signature.searches {
            let outcome = match search.buffer {
                Buffer::Payload => self.search_raw(evaluator, signature, search),
                header if header.is_raw() => {
                    let found = self.input.header(header).and_then(|value| evaluator.search(search, value));
                    if found.is_some() { Outcome::Match } else { Outcome::NoMatch }
                }
                _ => self.search_values(evaluator, signature, search, gaps),
            };
            if outcome != Outcome::Match {
                return outcome;
            }
        }
        Outcome::Match
    }

    /// Searches the raw bytes that brought the transaction.
    fn search_raw(&self, evaluator: &mut Evaluator, signature: &Signature, search: &Search) -> Outcome {
        let turn = self.window.from(self.window.turn).1;
        let blocks = [turn, if turn.is_empty() || signature.is_anchored { self.input.payload() } else { &[] }];
        let mut matches = |block: &[u8]| !block.is_empty() && evaluator.search(search, block).is_some();
        if blocks.into_iter().any(&mut matches) || self.whole_for(signature).is_some_and(matches) {
            Outcome::Match
        } else {
            Outcome::Open
        }
    }

    /// The whole message, if its start has left the window while `signature` could not be checked.
    fn whole_for(&self, signature: &Signature) -> Option<&[u8]> {
        let (transaction, direction) = (self.transaction, self.input.direction);
        let has_waited = || signature.awaits_flowbit || signature.searches.iter().any(|search| search.buffer.is_body());
        let is_due = |body: &Body| body.direction == direction && (body.complete || self.growing_counts);
        let is_ready = || self.has_new_head || transaction.bodies().iter().any(is_due) && has_waited();
        if self.window.holds(self.window.turn) || !is_ready() {
            return None;
        }
        self.whole.get_or_init(|| transaction.http_message(direction)).as_deref()
    }

    fn search_values(
        &self,
        evaluator: &mut Evaluator,
        signature: &Signature,
        search: &Search,
        gaps: &BodyGaps,
    ) -> Outcome {
        let (buffer, transaction) = (search.buffer, self.transaction);
        let direction = search.direction.unwrap_or(self.input.direction);
        let named = transaction.named_values(search.name.unwrap_or_default(), direction);
        if search.absence != Absence::Fails {
            let has_body = transaction
                .bodies()
                .iter()
                .any(|body| body.buffer == buffer && body.direction == direction && !body.data.is_empty());
            match has_body
                || if search.name.is_some() {
                    named.clone().next()
                } else {
                    transaction.values(buffer, direction).next()
                }
                .is_some()
            {
                false if transaction.is_done(direction) => return Outcome::Match,
                false => return Outcome::Open,
                true if search.absence == Absence::Required => return Outcome::NoMatch,
                true => {}
            }
        }
        if search.name.is_some() || search.quantifier != Quantifier::Any {
            let test = |value: &[u8]| evaluator.search(search, value).is_some();
            let holds = if search.name.is_some() {
                search.quantifier.holds(named, test)
            } else {
                search.quantifier.holds(transaction.values(buffer, direction), test)
            };
            return if holds { Outcome::Match } else { Outcome::Open };
        }
        let growing_counts = self.growing_counts && !signature.needs_whole_block;
        let bodies = transaction.bodies().iter().enumerate().filter(|(_, body)| {
            body.buffer == buffer
                && body.direction == direction
                && (body.complete || growing_counts)
                && (!body.data.is_empty() || buffer != Buffer::HttpRequestBody)
        });
        let fields =
            transaction.values(buffer, direction).filter(|value| is_present(buffer, value)).map(|value| (None, value));
        let mut outcome = Outcome::Open;
        for (body, value) in fields.chain(bodies.map(|(index, body)| (Some(index), &body.data[..]))) {
            if evaluator.search(search, value).is_some() {
                let opened = body.and_then(|body| gaps.open(body, value));
                if opened.is_none_or(|opened| evaluator.search(search, &opened).is_some()) {
                    return Outcome::Match;
                }
                evaluator.has_matched_across_gap = true;
            }
            if !may_repeat(buffer) {
                outcome = Outcome::NoMatch;
            }
        }
        outcome
    }
}

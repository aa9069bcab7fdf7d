//! The rules about application transactions.
//!
//! Each field is scanned once, when it appears, and each body when it is complete or its sender pauses. A rule that is
//! triggered before all its buffers exist stays pending until its side of the transaction is done.

use weir_protocols::Transaction;
use weir_rules::{Buffer, Direction};

use super::commit::Source;
use super::window::Window;
use super::{Arrival, Inspector, Scene, Tools};
use crate::detector::{Kind, RuleId, RuleKey, Search, Signature};
use crate::flow::{Content, Facts};

/// How much of a transaction has been inspected.
#[derive(Default)]
pub(crate) struct Progress {
    id: u64,
    revision: Option<u32>,
    fields: usize,
    /// The scanned length of each body, or `WHOLE`.
    bodies: Vec<usize>,
    /// By direction.
    pending: [Vec<RuleId>; 2],
    /// The directions that were done when it was last inspected.
    closed: [bool; 2],
    /// A rule fires once on a transaction.
    fired: Vec<RuleKey>,
}

const WHOLE: usize = usize::MAX;

impl Progress {
    /// Has the whole transaction inspected again, under other rules.
    pub(crate) fn restart(&mut self) {
        *self = Progress { id: self.id, fired: std::mem::take(&mut self.fired), ..Progress::default() };
    }
}

enum Verdict {
    Match,
    NoMatch,
    /// Not so far, but more of the transaction could change that.
    Open,
}

/// Whether a transaction can gain another value of `buffer` after its first.
fn may_repeat(buffer: Buffer) -> bool {
    let is_http = (Buffer::HttpMethod..=Buffer::HttpContentLength).contains(&buffer);
    !is_http || matches!(buffer, Buffer::HttpRequestHeader | Buffer::HttpResponseHeader | Buffer::HttpRequestBody)
}

/// One side of a transaction, and the raw bytes around it.
struct Exchange<'a> {
    transaction: &'a Transaction,
    window: &'a Window,
    /// Whether bodies that are still growing count.
    settle: bool,
}

impl Inspector<'_> {
    /// Inspects what is new in a flow's transactions.
    pub(super) fn inspect_transactions(
        &mut self,
        facts: &mut Facts,
        content: &mut Content,
        arrival: Option<&Arrival<'_>>,
        settle: bool,
    ) {
        let Content { session, progress, windows, .. } = content;
        for (index, transaction) in session.transactions().iter().enumerate() {
            while progress.get(index).is_some_and(|progress| progress.id != transaction.id()) {
                progress.remove(index);
            }
            if index == progress.len() {
                progress.reserve_exact(usize::from(progress.capacity() == 0));
                progress.push(Progress { id: transaction.id(), ..Progress::default() });
            }
            let progress = &mut progress[index];
            let mut is_new = progress.revision.replace(transaction.revision()) != Some(transaction.revision());
            for direction in Direction::BOTH {
                let in_window = windows[facts.sender(direction).index()].pending.iter().map(|pending| pending.0);
                for rule in in_window.filter(|&rule| self.detector.signature(rule).kind == Kind::Transaction) {
                    if !progress.closed[direction as usize] {
                        progress.pending[direction as usize].push(rule);
                        is_new = true;
                    }
                }
                progress.closed[direction as usize] = transaction.is_done(direction);
            }
            if !is_new && !settle {
                continue;
            }
            let grown = self.gather(transaction, progress, facts, settle);
            for direction in Direction::BOTH {
                if !progress.pending[direction as usize].is_empty() {
                    let scene = Scene::new(facts, direction, arrival);
                    let window = &windows[facts.sender(direction).index()];
                    self.check_pending(&Exchange { transaction, window, settle: grown }, progress, &scene, facts);
                }
            }
        }
        progress.truncate(session.transactions().len());
    }

    /// Scans new fields and bodies, and makes the rules that they trigger pending. Answers whether it scanned a body
    /// that is not complete.
    fn gather(&mut self, transaction: &Transaction, progress: &mut Progress, facts: &Facts, settle: bool) -> bool {
        let (detector, tuples) = (self.detector, Direction::BOTH.map(|direction| facts.tuple(direction)));
        let Tools { searcher, room, candidates, profile, .. } = &mut *self.tools;
        let mut scan = |buffer, direction, value: &[u8]| {
            for engine in detector.buffers.engines(buffer, direction) {
                let (value, tuple) =
                    (engine.transforms.apply(value, room, searcher), &tuples[engine.direction as usize]);
                engine.prefilter.search(value, &mut searcher.scratch, |hit| {
                    let admits = |app| hit.gate.admits(&detector.endpoints, tuple, app);
                    if admits(Some(transaction.proto())) || facts.app != Some(transaction.proto()) && admits(facts.app)
                    {
                        candidates.entry(hit.rule);
                    }
                });
                while let Some(candidate) = candidates.take() {
                    progress.pending[engine.direction as usize].push(candidate.rule);
                    profile.iter_mut().for_each(|profile| profile.cost(candidate.rule).hits += 1);
                }
            }
        };
        for index in std::mem::replace(&mut progress.fields, transaction.field_count())..transaction.field_count() {
            let (buffer, direction, value) = transaction.field(index);
            scan(buffer, direction, value);
        }
        let mut grown = false;
        progress.bodies.resize(transaction.bodies().len(), 0);
        for (body, scanned) in transaction.bodies().iter().zip(&mut progress.bodies) {
            if *scanned != WHOLE && (body.complete || settle && body.data.len() > *scanned) {
                *scanned = if body.complete { WHOLE } else { body.data.len() };
                grown |= !body.complete;
                scan(body.buffer, body.direction, &body.data);
            }
        }
        grown
    }

    fn check_pending(
        &mut self,
        exchange: &Exchange<'_>,
        progress: &mut Progress,
        scene: &Scene<'_>,
        facts: &mut Facts,
    ) {
        let (transaction, pending) = (exchange.transaction, &mut progress.pending[scene.direction as usize]);
        self.tools.searcher.dce_little_endian =
            transaction.values(Buffer::DceLittleEndian, scene.direction).next().is_some();
        pending.sort_unstable();
        pending.dedup();
        pending.retain(|&rule| {
            let signature = self.detector.signature(rule);
            let verdict = if progress.fired.contains(&signature.key) {
                Verdict::NoMatch
            } else if self.applies(signature, scene, facts) {
                self.checking(rule, scene, |tools| tools.search_transaction(signature, exchange, scene))
            } else {
                Verdict::Open
            };
            if let Verdict::Match = verdict {
                progress.fired.push(signature.key);
                self.record(rule, scene, facts, Source::Transaction(transaction.id()));
            }
            matches!(verdict, Verdict::Open) && (!transaction.is_done(scene.direction) || facts.is_opening())
        });
    }
}

impl Tools {
    fn search_transaction(&mut self, signature: &Signature, exchange: &Exchange<'_>, scene: &Scene<'_>) -> Verdict {
        for search in &signature.searches {
            let verdict = match search.buffer {
                Buffer::Payload => self.search_around(signature, search, exchange.window, scene),
                header if header.is_raw() => match scene.header(header).and_then(|value| self.search(search, value)) {
                    Some(_) => Verdict::Match,
                    None => Verdict::NoMatch,
                },
                _ => self.search_values(signature, search, exchange, scene.direction),
            };
            if !matches!(verdict, Verdict::Match) {
                return verdict;
            }
        }
        Verdict::Match
    }

    /// Searches the raw bytes that brought the transaction.
    fn search_around(&mut self, signature: &Signature, search: &Search, window: &Window, scene: &Scene<'_>) -> Verdict {
        let turn = window.from(window.turn).1;
        let blocks = [turn, if turn.is_empty() || signature.is_anchored { scene.payload() } else { &[] }];
        if blocks.iter().any(|block| !block.is_empty() && self.search(search, block).is_some()) {
            Verdict::Match
        } else {
            Verdict::Open
        }
    }

    fn search_values(
        &mut self,
        signature: &Signature,
        search: &Search,
        exchange: &Exchange<'_>,
        direction: Direction,
    ) -> Verdict {
        let (buffer, transaction) = (search.buffer, exchange.transaction);
        let direction = buffer.direction().unwrap_or(direction);
        let growing_counts = exchange.settle && !signature.needs_whole_block;
        let bodies = transaction
            .bodies()
            .iter()
            .filter(|body| body.buffer == buffer && body.direction == direction && (body.complete || growing_counts));
        let mut verdict = Verdict::Open;
        for value in transaction.values(buffer, direction).chain(bodies.map(|body| &body.data[..])) {
            if self.search(search, value).is_some() {
                return Verdict::Match;
            }
            if !may_repeat(buffer) {
                verdict = Verdict::NoMatch;
            }
        }
        verdict
    }
}

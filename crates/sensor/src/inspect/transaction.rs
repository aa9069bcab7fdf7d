//! The rules about application transactions.
//!
//! Each field is scanned once, when it appears, and each body when it is complete or its sender pauses. A rule that is
//! triggered before all its buffers exist stays pending until its side of the transaction is done.

use weir_protocols::Transaction;
use weir_rules::Direction;

use super::candidates::Candidates;
use super::context::Context;
use super::evaluator::{Evaluator, applies};
use super::input::{Input, PacketInput};
use super::message::Message;
use crate::detector::{Detector, Engine, Kind, Signature};
use crate::flow::{FlowState, PayloadState, Progress};

#[derive(Default)]
pub(super) struct TransactionStage {
    candidates: Candidates,
}

impl TransactionStage {
    pub(super) fn new(detector: &Detector) -> TransactionStage {
        TransactionStage { candidates: Candidates::new(detector.len()) }
    }

    pub(super) fn inspect(
        &mut self,
        cx: &mut Context<'_>,
        evaluator: &mut Evaluator,
        flow: &mut FlowState,
        PayloadState { session, progress, windows, .. }: &mut PayloadState,
        current: Option<&PacketInput<'_>>,
        settle: bool,
    ) {
        for (index, transaction) in session.transactions().iter().enumerate() {
            while progress.get(index).is_some_and(|progress| progress.id != transaction.id()) {
                progress.remove(index);
            }
            if index == progress.len() {
                progress.reserve_exact(usize::from(progress.capacity() == 0));
                progress.push(Progress::new(transaction.id()));
            }
            let progress = &mut progress[index];
            for &(rule, direction) in cx.detector.buffers.always.iter().filter(|_| progress.revision.is_none()) {
                if cx.detector.signature(rule).gate.admits(
                    &cx.detector.endpoints,
                    &flow.tuple(direction),
                    transaction.app(),
                ) {
                    progress.pending[direction as usize].push(rule);
                }
            }
            let mut is_new = progress.revision.replace(transaction.revision()) != Some(transaction.revision());
            for direction in Direction::BOTH {
                // A rule about the stream may need a flowbit that this very message is about to set, or set one that the
                // message needs before the sender has paused.
                let is_for_message = |signature: &Signature| match signature.kind {
                    Kind::Floating if signature.awaits_flowbit => {
                        !applies(cx, signature, &Input::new(flow, direction, current), flow)
                    }
                    Kind::Floating if signature.needs_whole_block && !signature.effects.is_empty() => {
                        transaction.is_done(direction)
                    }
                    kind => kind == Kind::Transaction,
                };
                for &(rule, _) in &windows[flow.sender(direction).index()].pending {
                    if !progress.closed[direction as usize] && is_for_message(cx.detector.signature(rule)) {
                        progress.pending[direction as usize].push(rule);
                        is_new = true;
                    }
                }
                progress.closed[direction as usize] = transaction.is_done(direction);
            }
            if !is_new && !settle {
                continue;
            }
            let (has_new_fields, known_bodies) = (progress.fields < transaction.field_count(), progress.bodies.len());
            let growing_counts = self.gather(cx.detector, evaluator, transaction, progress, flow, settle);
            for direction in Direction::BOTH {
                if !progress.pending[direction as usize].is_empty() {
                    let input = Input::new(flow, direction, current);
                    let side = flow.sender(direction).index();
                    let has_new_head = has_new_fields
                        && transaction.bodies().iter().take(known_bodies).all(|body| body.direction != direction);
                    let message = Message::new(transaction, input, &windows[side], has_new_head, growing_counts);
                    for key in message.check_pending(cx, evaluator, progress, flow) {
                        let end = windows[side].end();
                        windows[side].raise_floor(key, end);
                    }
                }
            }
        }
        progress.truncate(session.transactions().len());
    }

    /// Scans new fields and bodies, and makes the rules that they trigger pending. Answers whether it scanned a body
    /// that is not complete.
    fn gather(
        &mut self,
        detector: &Detector,
        evaluator: &mut Evaluator,
        transaction: &Transaction,
        progress: &mut Progress,
        flow: &FlowState,
        settle: bool,
    ) -> bool {
        let tuples = Direction::BOTH.map(|direction| flow.tuple(direction));
        let mut scan = |engines: &[Engine], value: &[u8]| {
            for engine in engines {
                let tuple = &tuples[engine.direction as usize];
                let value = engine.transforms.apply(value, &mut evaluator.transformed, &mut evaluator.searcher);
                engine.prefilter.search(value, &mut evaluator.searcher.scratch, |hit| {
                    let admits = |app| hit.gate.admits(&detector.endpoints, tuple, app);
                    if admits(transaction.app()) || flow.app != transaction.app() && admits(flow.app) {
                        self.candidates.entry(hit.rule);
                    }
                });
                evaluator.count_hits(self.candidates.since(0));
                while let Some(candidate) = self.candidates.take() {
                    progress.pending[engine.direction as usize].push(candidate.rule);
                }
            }
        };
        for index in std::mem::replace(&mut progress.fields, transaction.field_count())..transaction.field_count() {
            let (buffer, direction, value) = transaction.field(index);
            scan(detector.buffers.engines(buffer, direction), value);
        }
        if !detector.buffers.by_name.is_empty() {
            for index in std::mem::replace(&mut progress.named, transaction.named_count())..transaction.named_count() {
                let (name, direction, value) = transaction.named_at(index);
                scan(detector.buffers.by_name.get(&(name, direction)).map_or(&[], Vec::as_slice), value);
            }
        }
        let mut grown = false;
        progress.bodies.resize(transaction.bodies().len(), 0);
        for (body, scanned) in transaction.bodies().iter().zip(&mut progress.bodies) {
            if *scanned != Progress::WHOLE && (body.complete || settle && body.data.len() > *scanned) {
                *scanned = if body.complete { Progress::WHOLE } else { body.data.len() };
                grown |= !body.complete;
                scan(detector.buffers.engines(body.buffer, body.direction), &body.data);
            }
        }
        grown
    }
}

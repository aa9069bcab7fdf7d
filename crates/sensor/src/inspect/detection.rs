//! The stages that run rules, joined.

use super::alerts;
use super::context::Context;
use super::evaluator::Evaluator;
use super::input::{Input, PacketInput};
use super::raw::{Pass, PayloadRules, RawStage};
use super::transaction::TransactionStage;
use crate::config::DetectConfig;
use crate::detector::Detector;
use crate::flow::{FlowState, PayloadState, Window};

/// Its `inspect` methods gather matches, which [`raise_alerts`](Self::raise_alerts) then decides together.
pub(super) struct Detection {
    raw: RawStage,
    transactions: TransactionStage,
    pub(super) evaluator: Evaluator,
}

impl Detection {
    pub(super) fn new(config: &DetectConfig) -> Detection {
        Detection {
            raw: RawStage::default(),
            transactions: TransactionStage::default(),
            evaluator: Evaluator::new(config),
        }
    }

    pub(super) fn set_detector(&mut self, detector: &Detector) {
        self.raw = RawStage::new(detector);
        self.transactions = TransactionStage::new(detector);
        self.evaluator.profile = None;
    }

    /// Inspects the packet by itself.
    #[inline]
    pub(super) fn inspect_packet(
        &mut self,
        cx: &mut Context<'_>,
        input: &Input<'_>,
        flow: &mut FlowState,
        rules: PayloadRules,
    ) {
        self.raw.inspect_packet(&mut Pass::new(cx, &mut self.evaluator, input, flow), rules);
    }

    /// Inspects what is new in `window`. If the input has a packet, those are its bytes, and it is inspected too.
    /// With `settle`, the sender has paused, and no check is put off.
    #[inline]
    pub(super) fn inspect_stream(
        &mut self,
        cx: &mut Context<'_>,
        input: &Input<'_>,
        flow: &mut FlowState,
        window: &mut Window,
        settle: bool,
    ) {
        self.raw.inspect_stream(&mut Pass::new(cx, &mut self.evaluator, input, flow), window, settle);
    }

    /// Inspects what is new in a flow's transactions. With `settle`, that includes bodies which are still growing.
    #[inline]
    pub(super) fn inspect_transactions(
        &mut self,
        cx: &mut Context<'_>,
        flow: &mut FlowState,
        payload: &mut PayloadState,
        current: Option<&PacketInput<'_>>,
        settle: bool,
    ) {
        self.transactions.inspect(cx, &mut self.evaluator, flow, payload, current, settle);
    }

    /// Checks the rules that wait for the oddities of the packet in hand.
    pub(super) fn inspect_events(&mut self, cx: &mut Context<'_>, input: &Input<'_>, flow: &mut FlowState) {
        self.raw.inspect_events(&mut Pass::new(cx, &mut self.evaluator, input, flow));
    }

    /// Raises the alerts of the matches since the last call.
    #[inline]
    pub(super) fn raise_alerts(
        &mut self,
        cx: &mut Context<'_>,
        input: &Input<'_>,
        flow: &mut FlowState,
        payload: Option<&PayloadState>,
    ) {
        if !self.evaluator.matches.is_empty() {
            alerts::raise(cx, &mut self.evaluator, input, flow, payload);
        }
    }
}

//! The rules about frames.

use weir_eve::Event;
use weir_protocols::Frame;

use super::context::Context;
use super::evaluator::{Evaluator, Source, applies};
use super::input::{Input, PacketInput};
use crate::flow::FlowState;

/// Logs a frame, and checks the rules that name it. They are few, so none has a prefilter.
pub(super) fn inspect(
    cx: &mut Context<'_>,
    evaluator: &mut Evaluator,
    flow: &mut FlowState,
    current: Option<&PacketInput<'_>>,
    frame: &Frame,
) {
    if cx.needs.frames {
        cx.report(&Event::Frame(&flow.summary(), frame, cx.now), flow);
    }
    let (detector, input) = (cx.detector, Input::new(flow, frame.direction, current));
    for &rule in detector.frames.get(frame.name).map_or(&[][..], Vec::as_slice) {
        let signature = detector.signature(rule);
        let is_about_flow = signature.flow.direction.is_none_or(|only| only == frame.direction)
            && signature.gate.admits(&detector.endpoints, &input.tuple, flow.app);
        let searches = |evaluator: &mut Evaluator| {
            signature
                .searches
                .iter()
                .all(|search| search.name == Some(frame.name) && evaluator.search(search, &frame.data).is_some())
        };
        if !flow.passed
            && is_about_flow
            && applies(cx, signature, &input, flow)
            && evaluator.check(cx, rule, &input, flow, searches)
        {
            evaluator.frame = Some(Box::new(frame.clone()));
            evaluator.record(cx, rule, &input, flow, Source::Frame);
        }
    }
}

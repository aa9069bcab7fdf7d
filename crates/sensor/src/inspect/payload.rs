//! A flow's ordered bytes, through parsing and on to the rules.

use weir_packet::Side;

use super::context::Context;
use super::detection::Detection;
use super::doubts;
use super::input::{Input, PacketInput};
use super::parsing::{self, ParserInput, Parsing};
use super::raw::PayloadRules;
use crate::flow::{Flow, FlowState, PayloadState};
use crate::verdict::Doubt;

/// One flow's payload, with the stages that it passes through.
pub(super) struct PayloadPath<'p, 'c> {
    cx: &'p mut Context<'c>,
    parsing: &'p mut Parsing,
    detection: &'p mut Detection,
    flow: &'p mut FlowState,
    payload: &'p mut PayloadState,
}

impl<'p, 'c> PayloadPath<'p, 'c> {
    /// Makes the flow's payload state if `sender` is the first to send any, and brings it up to date with the rules.
    #[inline]
    pub(super) fn new(
        cx: &'p mut Context<'c>,
        parsing: &'p mut Parsing,
        detection: &'p mut Detection,
        Flow { state: flow, payload, .. }: &'p mut Flow,
        sender: Side,
    ) -> Self {
        let payload = payload
            .get_or_insert_with(|| Box::new(PayloadState::new(parsing::first_session(cx, flow), sender, cx.detector)));
        payload.adopt(cx.detector);
        PayloadPath { cx, parsing, detection, flow, payload }
    }

    /// Takes in a UDP datagram.
    pub(super) fn handle_datagram(&mut self, sender: Side, current: &PacketInput<'_>) {
        let rules = if self.payload.is_opaque(self.cx.config) { PayloadRules::None } else { PayloadRules::All };
        self.parse(sender, ParserInput::Data(current.payload));
        let input = self.input(sender, Some(current));
        self.detection.inspect_packet(self.cx, &input, self.flow, rules);
        self.conclude(&input, false);
    }

    /// Takes in the next bytes of a stream. `current` is their packet, if they are all of one that has just come.
    pub(super) fn handle_bytes(&mut self, sender: Side, data: &[u8], current: Option<&PacketInput<'_>>) {
        if self.payload.last_sender != sender {
            self.settle_stream(sender.other());
            self.payload.windows[sender.index()].begin_turn();
            self.payload.last_sender = sender;
        }
        let was_opaque = self.payload.is_opaque(self.cx.config);
        // The window's memory is seldom in cache. Copying first lets it arrive while the parser works.
        if !was_opaque {
            self.payload.windows[sender.index()].append(data, self.cx.config.stream.window.0);
        }
        self.parse(sender, ParserInput::Data(data));
        let input = self.input(sender, current);
        if !was_opaque {
            let window = &mut self.payload.windows[sender.index()];
            self.detection.inspect_stream(self.cx, &input, self.flow, window, false);
        } else if current.is_some() {
            self.detection.inspect_packet(self.cx, &input, self.flow, PayloadRules::None);
        }
        self.conclude(&input, false);
        if !was_opaque && self.payload.is_opaque(self.cx.config) {
            self.close_windows(sender);
        }
    }

    /// Notes that `missing` bytes of a stream will never come.
    pub(super) fn handle_gap(&mut self, sender: Side, missing: u64) {
        if let Some(detail) = &mut self.flow.detail {
            detail.logged.gaps[sender.index()] = true;
        }
        let start = self.payload.windows[sender.index()].end();
        self.flow.variables.get_or_insert_default().add_gap(sender, start..start + missing);
        self.close_window(sender, missing);
        // A gap's place in a body is known only once all that came before it has been decoded.
        self.parse(sender, ParserInput::Pause);
        self.payload.add_body_gap(self.flow.direction(sender), missing);
        let plain_gaps = self.parsing.plain_gaps();
        self.parse(sender, ParserInput::Gap(missing));
        if self.parsing.plain_gaps() != plain_gaps && doubts::may_pass_gaps(self.cx) {
            self.flow.variables.get_or_insert_default().plain_gap_ends[sender.index()] =
                self.payload.windows[sender.index()].end();
            self.flow.open_gaps[sender.index()] = true;
        } else {
            doubts::after_loss(self.cx, self.flow, Doubt::Gap);
        }
        self.conclude(&self.input(sender, None), false);
    }

    /// Notes that a direction has no more bytes. If it `is_cut`, or nobody sent a FIN or a reset, its sender had more.
    pub(super) fn handle_end(&mut self, sender: Side, is_cut: bool) {
        let is_whole = self.flow.key.protocol != weir_packet::protocol::TCP
            || !is_cut && self.flow.tcp_flags.iter().any(|flags| flags & 0x05 != 0);
        self.parse(sender, if is_whole { ParserInput::End } else { ParserInput::Cut });
        self.settle_stream(sender);
        self.conclude(&self.input(sender, None), false);
    }

    /// Ends both directions, the client's first.
    pub(super) fn end_both(&mut self) {
        for side in [self.flow.client, self.flow.client.other()] {
            self.handle_end(side, true);
        }
    }

    /// Makes every check that was put off in case more came.
    pub(super) fn settle(&mut self) {
        self.parse(self.flow.client.other(), ParserInput::Pause);
        let last = self.payload.last_sender;
        self.settle_stream(last.other());
        self.settle_stream(last);
        self.conclude(&self.input(last, None), true);
    }

    /// Gives back the memory that is held in case more comes.
    pub(super) fn shrink(&mut self) {
        self.payload.session.shrink();
        for window in self.payload.windows.in_use_mut() {
            window.shrink(self.cx.config.stream.window.0);
        }
    }

    /// Inspects the bodies that are under way as they are, and frees them. Later messages are still parsed.
    pub(super) fn shed_bodies(&mut self) {
        self.parsing.shed(&mut self.payload.session);
        self.settle();
    }

    /// Inspects and frees all that is held. Later bytes are taken as those of a flow picked up in mid-stream.
    pub(super) fn restart(&mut self) {
        self.end_both();
        self.close_windows(self.flow.client);
        self.payload.session = parsing::new_session(self.flow, true);
        self.payload.progress = Vec::new();
    }

    /// Inspects what a window holds and empties it, to go on after `missing` more bytes.
    pub(super) fn close_window(&mut self, sender: Side, missing: u64) {
        self.settle_stream(sender);
        self.payload.windows[sender.index()].skip(missing);
    }

    pub(super) fn close_windows(&mut self, first: Side) {
        self.close_window(first, 0);
        self.close_window(first.other(), 0);
    }

    #[inline]
    fn input<'a>(&self, sender: Side, current: Option<&'a PacketInput<'a>>) -> Input<'a> {
        Input::new(self.flow, self.flow.direction(sender), current)
    }

    fn settle_stream(&mut self, sender: Side) {
        let Some(window) = self.payload.windows.in_use_mut().get_mut(sender.index()) else { return };
        if window.unsettled && !self.flow.passed {
            let input = Input::new(self.flow, self.flow.direction(sender), None);
            self.detection.inspect_stream(self.cx, &input, self.flow, window, true);
            self.detection.raise_alerts(self.cx, &input, self.flow, Some(self.payload));
        } else {
            window.checked = window.end();
        }
    }

    #[inline]
    fn parse(&mut self, sender: Side, input: ParserInput<'_>) {
        if self.parsing.parse(self.cx, self.flow, &mut self.payload.session, sender, input) {
            self.payload.restart_windows();
            self.settle_stream(sender.other());
        }
    }

    /// Inspects the transactions, raises the alerts, and retires the transactions that are done.
    #[inline]
    fn conclude(&mut self, input: &Input<'_>, settle: bool) {
        if !self.parsing.frames().is_empty() {
            for frame in self.parsing.frames().drain(..) {
                super::frames::inspect(self.cx, &mut self.detection.evaluator, self.flow, input.current, &frame);
            }
        }
        let has_transactions = !self.payload.session.transactions().is_empty();
        if has_transactions && !self.flow.passed {
            self.detection.inspect_transactions(self.cx, self.flow, self.payload, input.current, settle);
        }
        self.detection.raise_alerts(self.cx, input, self.flow, Some(self.payload));
        if has_transactions {
            self.parsing.retire(self.cx, self.flow, self.payload, input.direction);
            // The next flow to need this memory will find it in cache, which this flow's next packet would not.
            if self.payload.session.transactions().is_empty() {
                self.payload.progress = Vec::new();
            }
        }
        // The bytes that switch protocols, as STARTTLS does, were still the old protocol's.
        if let Some(app) = self.payload.session.proto().filter(|&app| Some(app) != self.flow.app) {
            self.flow.app = Some(app);
            self.payload.restart_windows();
        }
    }
}

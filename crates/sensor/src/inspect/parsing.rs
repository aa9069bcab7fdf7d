//! A flow's bytes, through its protocol parser.

use weir_eve::Event;
use weir_packet::{Side, protocol};
use weir_protocols::{Carrier, Session};
use weir_rules::Direction;

use super::context::Context;
use crate::config::Config;
use crate::detector::Detector;
use crate::flow::{FlowState, PayloadState};
use crate::verdict::Doubt;

/// What a parser is given.
#[derive(Clone, Copy)]
pub(super) enum ParserInput<'a> {
    /// The next bytes of a stream, or one datagram.
    Data(&'a [u8]),
    /// This many bytes will never come.
    Gap(u64),
    End,
}

pub(super) struct Parsing {
    parsers: weir_protocols::Context,
}

/// A session for `flow`. If it starts in `midstream`, the parser may find client and server to be the wrong way round.
pub(super) fn new_session(flow: &FlowState, midstream: bool) -> Session {
    let [client, server] = flow.tuple(Direction::ToServer).ports.unwrap_or_default();
    if flow.key.protocol == protocol::TCP {
        Session::new(Carrier::Tcp, client, server, midstream)
    } else {
        Session::new(Carrier::Udp, client, server, false)
    }
}

/// The session for a flow's first payload, which another flow may have announced.
pub(super) fn first_session(cx: &Context<'_>, flow: &FlowState) -> Session {
    let tuple = flow.tuple(Direction::ToServer);
    let expectation = (tuple.protocol == protocol::TCP).then(|| cx.shared.take_expectation(&tuple, cx.now));
    expectation.flatten().map_or_else(|| new_session(flow, flow.tcp.is_midstream()), Session::expected)
}

impl Parsing {
    pub(super) fn new(config: &Config) -> Parsing {
        Parsing { parsers: weir_protocols::Context::with_all_protocols(&config.protocols, &config.parsers) }
    }

    pub(super) fn set_detector(&mut self, detector: &Detector) {
        self.parsers.set_wanted(detector.wanted);
    }

    pub(super) fn stats(&self) -> &weir_protocols::Stats {
        self.parsers.stats()
    }

    pub(super) fn counters(&self) -> &weir_protocols::Counters {
        self.parsers.counters()
    }

    /// Feeds the parser, and answers whether that told the flow's protocol or swapped its client and server.
    #[inline]
    pub(super) fn parse(
        &mut self,
        cx: &mut Context<'_>,
        flow: &mut FlowState,
        session: &mut Session,
        sender: Side,
        input: ParserInput<'_>,
    ) -> bool {
        if session.is_finished() {
            return false;
        }
        let (direction, faults) = (flow.direction(sender), cx.config.verdicts.then(|| self.faults()));
        match input {
            ParserInput::Data(data) => session.handle_data(&mut self.parsers, direction, data),
            ParserInput::Gap(missing) => session.handle_gap(&mut self.parsers, direction, missing),
            ParserInput::End => session.handle_end(&mut self.parsers, direction),
        }
        if faults.is_some_and(|before| before != self.faults()) {
            cx.doubt(flow, Doubt::Parser);
        }
        while let Some(expectation) = self.parsers.take_expectation() {
            cx.shared.expect(&flow.tuple(Direction::ToServer), expectation, cx.now);
        }
        if let Some(named) = session.named_protocol() {
            flow.named_app = Some(named);
        }
        let reversed = session.take_reversed();
        if reversed {
            flow.client = flow.client.other();
        }
        let changed = reversed || flow.app.is_none() && session.proto().is_some();
        if changed {
            flow.app = session.proto();
        }
        changed
    }

    /// Logs the transactions that are done, and recycles them.
    #[inline]
    pub(super) fn retire(&mut self, cx: &mut Context<'_>, flow: &FlowState, payload: &mut PayloadState) {
        for transaction in payload.session.transactions() {
            if Direction::BOTH.iter().all(|&direction| transaction.is_done(direction))
                && transaction.log_type().is_some_and(|kind| cx.config.records.wants_transaction(kind))
            {
                cx.observer.on_event(&Event::Transaction(&flow.summary(), transaction, cx.now));
            }
        }
        payload.session.retire(&mut self.parsers);
    }

    /// Frees a session's decompressors and the bodies that are under way.
    pub(super) fn shed(&mut self, session: &mut Session) {
        session.shed(&mut self.parsers);
    }

    /// How often the parsers have left something unread that another sensor might read.
    fn faults(&self) -> u64 {
        let stats = self.stats();
        stats.transactions_evicted
            + stats.transactions_truncated
            + stats.entries_evicted
            + stats.malformed
            + stats.oversized
            + stats.decompression_failed
            + stats.decompression_refused
            + stats.switches_refused
    }
}

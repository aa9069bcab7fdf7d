//! A flow's bytes, through its protocol parser.

use weir_packet::{Side, protocol};
use weir_protocols::{Carrier, Frame, Session, Transaction};
use weir_rules::Direction;

use super::context::Context;
use super::{doubts, held, retired};
use crate::config::Config;
use crate::flow::{FlowState, PayloadState};
use crate::needs::Needs;
use crate::verdict::Doubt;

/// What a parser is given.
#[derive(Clone, Copy)]
pub(super) enum ParserInput<'a> {
    /// The next bytes of a stream, or one datagram.
    Data(&'a [u8]),
    /// This many bytes will never come.
    Gap(u64),
    /// None has come for a while.
    Pause,
    End,
    /// The same, though its sender had not finished.
    Cut,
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
pub(super) fn first_session(cx: &Context<'_>, flow: &mut FlowState) -> Session {
    let tuple = flow.tuple(Direction::ToServer);
    let expectation = (tuple.protocol == protocol::TCP).then(|| cx.shared.take_expectation(&tuple, cx.now));
    if let Some((detail, Some(expectation))) = flow.detail.as_mut().zip(expectation.as_ref()) {
        detail.logged.parent = Some(expectation.parent());
    }
    expectation.flatten().map_or_else(|| new_session(flow, flow.tcp.is_midstream()), Session::expected)
}

impl Parsing {
    pub(super) fn new(config: &Config) -> Parsing {
        let mut parsers = weir_protocols::Context::with_all_protocols(&config.protocols, &config.parsers);
        parsers.batch_bodies();
        if config.verdicts {
            parsers.count_ambiguities();
        }
        Parsing { parsers }
    }

    pub(super) fn set_needs(&mut self, needs: &Needs) {
        self.parsers.set_wanted(needs.buffers);
        self.parsers.set_interest(&needs.interest);
    }

    pub(super) fn recycle(&mut self, transaction: Transaction) {
        self.parsers.recycle(transaction);
    }

    /// The frames that the parsers have cut since it was last emptied.
    #[inline]
    pub(super) fn frames(&mut self) -> &mut Vec<Frame> {
        self.parsers.frames()
    }

    pub(super) fn stats(&self) -> &weir_protocols::Stats {
        self.parsers.stats()
    }

    pub(super) fn plain_gaps(&self) -> u64 {
        self.parsers.plain_gaps()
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
        let direction = flow.direction(sender);
        let before = cx.config.verdicts.then(|| (self.faults(), self.parsers.unsure(), session.findings()));
        match input {
            ParserInput::Data(data) => session.handle_data(&mut self.parsers, direction, data),
            ParserInput::Gap(missing) => session.handle_gap(&mut self.parsers, direction, missing),
            ParserInput::Pause => session.handle_pause(&mut self.parsers, direction),
            ParserInput::End => session.handle_end(&mut self.parsers, direction),
            ParserInput::Cut => session.handle_cut(&mut self.parsers, direction),
        }
        if let Some((faults, unsure, findings)) = before {
            if faults != self.faults() {
                cx.doubt(flow, Doubt::Parser);
            }
            if unsure != self.parsers.unsure() {
                doubts::after_unsure_parser(cx, flow, session.findings());
            }
            if findings != session.findings() {
                doubts::after_recognition(cx, flow, &self.parsers, session.findings());
            }
        }
        while let Some(expectation) = self.parsers.take_expectation() {
            cx.shared.expect(&flow.tuple(Direction::ToServer), expectation.with_parent(flow.id()), cx.now);
        }
        if !session.is_undecided() {
            flow.named_app = session.named_protocol().or(flow.named_app.filter(|_| session.proto().is_none()));
        }
        let reversed = session.take_reversed();
        if reversed {
            flow.client = flow.client.other();
            cx.direction = cx.direction.map(Direction::opposite);
            doubts::after_reversal(cx, flow);
        }
        if let Some(detail) = &mut flow.detail {
            cx.events.append(self.parsers.events());
            detail.logged.findings = session.findings();
            detail.logged.transactions = session.transaction_count();
            if reversed {
                detail.monitor.reverse();
            }
        }
        let changed = reversed || flow.app.is_none() && session.proto().is_some();
        if changed {
            flow.app = session.proto();
            let mark = held::mark(cx, flow, flow.direction(sender));
            if let Some(detail) = &mut flow.detail {
                detail.recognised = mark;
            }
        }
        changed
    }

    /// Logs the transactions that are done, and recycles them.
    #[inline]
    pub(super) fn retire(
        &mut self,
        cx: &mut Context<'_>,
        flow: &mut FlowState,
        payload: &mut PayloadState,
        direction: Direction,
    ) {
        if matches!(flow.app, Some(weir_rules::AppProto::Tls | weir_rules::AppProto::Ssh))
            && let Some(mark) = held::mark(cx, flow, direction)
            && let Some(detail) = &mut flow.detail
        {
            let is_new =
                |it: &&Transaction| detail.held.told.is_none() && detail.logged_early != Some(it.id()) && it.is_told();
            detail.held.told =
                payload.session.transactions().iter().find(is_new).map(|it| (mark, it.id())).or(detail.held.told);
        }
        payload.session.retire_into(&mut self.parsers, |parsers, transaction| {
            let is_wanted = retired::is_wanted(cx, flow, &transaction);
            let is_awaited = flow.detail.as_ref().is_some_and(|detail| !detail.held.alerts.is_empty());
            let mark = if is_wanted { held::mark(cx, flow, direction) } else { None };
            if is_wanted && mark.is_none() {
                retired::log(cx, flow, &transaction);
            }
            match &mut flow.detail {
                Some(detail) if mark.is_some() || is_awaited => detail.held.transactions.push((mark, transaction)),
                _ => parsers.recycle(transaction),
            }
        });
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
            + self.parsers.ambiguities()
            + stats.oversized
            + stats.decompression_failed
            + stats.decompression_refused
            + stats.switches_refused
    }
}

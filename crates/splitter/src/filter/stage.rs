//! The filter's modes, and what the rules allow it.

use weir_flow::{FlowId, Table, Tick};
use weir_packet::protocol;
use weir_rules::HeaderRules;

use super::merger::{Merger, Strictness};
use crate::config::FilterMode;
use crate::counters::{Counters, Filtered, Limit};
use crate::flow::Flow;
use crate::output::Output;
use crate::subject::Subject;

pub(crate) struct Filter {
    mode: FilterMode,
    pub(crate) merger: Merger,
    /// The packets that the stateless mode removed.
    without_payload: u64,
    /// The packets that were forwarded only because a header-only rule could match them.
    wanted: u64,
}

impl Filter {
    pub(crate) fn new(mode: FilterMode) -> Filter {
        Filter { mode, merger: Merger::default(), without_payload: 0, wanted: 0 }
    }

    /// Sets the mode, and how long an ACK is held.
    pub(crate) fn configure(&mut self, mode: FilterMode, hold: Tick) {
        self.mode = mode;
        self.merger.set_hold(hold);
    }

    /// Makes sure that the next ACK can be held.
    #[inline(always)]
    pub(crate) fn make_room(&mut self, flows: &mut Table<Flow>, output: &mut Output, now: Tick) {
        self.merger.make_room(flows, output, now);
    }

    /// Whether a packet goes on now. If not, it is held or filtered. Held ACKs that must precede it go to `output`.
    #[inline(always)]
    pub(crate) fn passes(
        &mut self,
        subject: Subject<'_>,
        is_urgent: bool,
        flow: &mut Flow,
        rules: &HeaderRules,
        output: &mut Output,
    ) -> bool {
        let Subject { id, key, packet, now, .. } = subject;
        match self.mode {
            FilterMode::Safe if subject.tcp.is_some() => {
                let is_needed = |flow: &mut Flow, output: &Output| {
                    let needs = flow.needs(key, rules);
                    if !needs.allows_filter() || output.is_announcing(flow, key.ports()) {
                        return true;
                    }
                    let is_wanted = rules.could_match_in(needs, packet);
                    self.wanted += u64::from(is_wanted);
                    is_wanted
                };
                let strictness = Strictness { is_urgent, has_event_rules: rules.has_event_rules() };
                !self.merger.holds(subject, flow, strictness, output, is_needed)
            }
            FilterMode::Safe => {
                // A segment whose header is cut off hides its numbers.
                self.stop(id, key.protocol(), flow, output, now);
                true
            }
            FilterMode::Stateless => !self.is_dispensable(subject, flow, rules),
            FilterMode::Off => true,
        }
    }

    /// Whether a packet has a whole transport header, nothing after it, and no rule that could match it.
    fn is_dispensable(&mut self, subject: Subject<'_>, flow: &mut Flow, rules: &HeaderRules) -> bool {
        let packet = subject.packet;
        if packet.payload_len() > 0 || packet.fault().is_some() || packet.transport_header().is_empty() {
            return false;
        }
        let is_wanted = !flow.needs(subject.key, rules).allows_filter() || rules.could_match(packet);
        self.wanted += u64::from(is_wanted);
        self.without_payload += u64::from(!is_wanted);
        !is_wanted
    }

    /// Releases a flow's held ACKs, and merges no more in its connection.
    #[inline(always)]
    pub(crate) fn stop(&mut self, id: FlowId, transport: u8, flow: &mut Flow, output: &mut Output, now: Tick) {
        if transport == protocol::TCP {
            self.merger.stop(id, flow, output, now);
        }
    }

    /// Releases a flow's held ACKs, and starts merging afresh.
    pub(crate) fn restart(&mut self, id: FlowId, flows: &mut Table<Flow>, output: &mut Output, now: Tick) {
        if flows.key(id).protocol() == protocol::TCP {
            self.merger.release(id, &mut flows[id], output, now);
            self.merger.begin(id);
        }
    }

    pub(crate) fn add_to(&self, counters: &mut Counters) {
        counters.held += self.merger.held() as u64;
        counters.filtered.add(Filtered::MergedAck, self.merger.merged);
        counters.filtered.add(Filtered::NoPayload, self.without_payload);
        counters.limits.add(Limit::AckReleased, self.merger.released_early);
        counters.header_rule_matches += self.wanted;
    }
}

//! Where the pipeline calls on triage.

use weir_flow::tcp::State;
use weir_flow::{FlowId, NEVER, Tick};
use weir_packet::{Burst, Packet, protocol};

use super::path::Pipeline;
use crate::triage::{Cause, Outlet, Screen, Triage, TriageCounters, TriageSettings};

impl Pipeline {
    pub(crate) fn set_triage(&mut self, settings: TriageSettings, screen: impl FnOnce() -> Box<dyn Screen>) {
        self.screen_round();
        match &mut self.triage {
            Some(triage) => triage.configure(settings, self.flows.table.ids()),
            None => self.triage = Some(Box::new(Triage::new(screen(), settings, self.flows.table.ids()))),
        }
        self.output.round.get_or_insert_default();
        self.balancer.follows_ftp = true;
    }

    /// Does `work` if there is triage.
    pub(crate) fn with_triage(&mut self, work: impl FnOnce(&mut Triage, &mut Outlet<'_>)) {
        let Some(triage) = &mut self.triage else { return };
        let now = self.clock.now();
        work(
            triage,
            &mut Outlet { flows: &mut self.flows.table, output: &mut self.output, now, time: self.clock.time_of(now) },
        );
        self.due = self.due.min(triage.due());
    }

    pub(super) fn release(&mut self, id: FlowId, cause: Cause) {
        self.with_triage(|triage, outlet| triage.release(id, cause, outlet));
    }

    /// Has the packets that wait for the screen inspected and passed on.
    pub(crate) fn screen_round(&mut self) {
        let connections = std::mem::take(&mut self.connections);
        self.with_triage(|triage, outlet| {
            triage.handle_round(outlet, |id, key| {
                key.protocol() == protocol::TCP
                    && connections.peek(id).is_some_and(|it| it.connection.state() == State::Closed)
            });
        });
        self.connections = connections;
    }

    pub(super) fn triage_due(&self) -> Tick {
        self.triage
            .as_ref()
            .zip(self.output.round.as_ref())
            .map_or(NEVER, |(triage, round)| triage.due().min(round.due()))
    }

    pub(super) fn run_triage_timers(&mut self) {
        if self.output.round.as_ref().is_some_and(|round| self.clock.now() >= round.due()) {
            self.screen_round();
        }
        self.with_triage(Triage::handle_timers);
        if self.triage.as_ref().is_some_and(|it| it.unread == Some(Cause::SWITCHED_OFF) && it.held() == 0) {
            self.screen_round();
            self.earlier_triage = TriageCounters { history_bytes: 0, ..self.triage_counters() };
            self.triage = None;
            self.output.round = None;
            self.balancer.follows_ftp = false;
        }
    }

    pub(super) fn end_in_triage(&mut self, id: FlowId) {
        if self.output.round.as_ref().is_some_and(|round| round.may_have(id)) {
            self.screen_round();
        }
        self.with_triage(|triage, outlet| triage.end(id, outlet));
    }

    /// Finds another sensor for each flow whose own is down, and that may be released before it has another packet.
    pub(crate) fn place_held_flows(&mut self) {
        let Some(triage) = &self.triage else { return };
        let is_stranded = |&id: &FlowId| !self.balancer.is_alive(self.flows.table[id].slot) && triage.holds(id);
        let mut last = Burst::default();
        for id in Vec::from_iter(self.flows.table.ids().filter(is_stranded)) {
            if let Some(frame) = self.triage.as_ref().and_then(|triage| triage.last_held(id)) {
                last.clear();
                last.push(&Packet::decode(frame.frame()));
                self.keep_placed(id, &last.get(0));
            }
        }
    }

    pub(crate) fn triage_counters(&self) -> TriageCounters {
        let mut counters = self.triage.as_ref().map(|triage| triage.counters()).unwrap_or_default();
        counters.merge(&self.earlier_triage);
        counters
    }
}

//! Which flows are released, and how long the others are held.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use siphasher::sip::SipHasher13;
use weir_flow::{Entry, FlowId, Key, NEVER, Recorded, Tick};
use weir_packet::{Burst, FlowKey, Origin, Packet, Time};

use super::audit::Audit;
use super::counters::{Causes, TriageCounters};
use super::ftp::FtpChannels;
use super::held::{Held, State, Status};
use super::repeats::note_unless_contradicting;
use super::replay::{Outlet, Replays};
use super::screen::{Cause, Judgement, Outcome, Screen};
use crate::round::Route;

/// No flow may take more than this part of the history.
const FLOW_SHARE: usize = 8;
/// A closed connection's late packets come within this time, nearly always.
const CLOSE_LINGER: Duration = Duration::from_secs(2);
/// How much history is inspected again in one step after a reload, and the time between the steps.
const REVIEW_BYTES: usize = 256 << 10;
const REVIEW_STEP: Tick = 5_000_000;
/// How often the screen hears of the time on a silent link.
const IDLE_STEP: Tick = 250_000_000;
/// How far ahead in a round a flow's state is fetched.
const AHEAD: usize = 8;

/// What a splitter's triage can be told.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct TriageSettings {
    /// The most memory for the history. It is read only when triage begins.
    pub memory: usize,
    /// The most of that for one flow.
    pub flow_limit: usize,
    /// The share of flows that is released as a sample.
    pub audit_share: f64,
    /// Where those are listed.
    pub audit: Audit,
    /// The most bytes of history that a sensor is sent in a second. Give none for a file.
    pub replay_rate: Option<u64>,
    /// Whether other splitters have other flows of the link, so that related ones may be apart.
    pub shares_link: bool,
}

pub(crate) struct Triage {
    screen: Box<dyn Screen>,
    settings: TriageSettings,
    /// The key of the draw for the audit, so that nobody can tell which flows it takes.
    audit_key: SipHasher13,
    /// While the screen reads nothing, the cause for which every flow with a packet is released.
    pub(crate) unread: Option<Cause>,
    held: Held,
    ftp: FtpChannels,
    pub(crate) replays: Replays,
    /// The flows to inspect again after a reload.
    stale: Vec<FlowId>,
    reviewed: Tick,
    screened: Tick,
    causes: Causes,
    counters: TriageCounters,
    routes: Vec<(Route, Tick)>,
}

impl Triage {
    /// The `earlier` flows have been forwarded from their start, so they stay released.
    pub(crate) fn new(
        screen: Box<dyn Screen>,
        settings: TriageSettings,
        earlier: impl Iterator<Item = FlowId>,
    ) -> Triage {
        let random = std::hash::RandomState::new();
        let mut triage = Triage {
            screen,
            held: Held::new(settings.memory),
            settings: settings.clone(),
            audit_key: SipHasher13::new_with_keys(random.hash_one(0), random.hash_one(1)),
            unread: None,
            ftp: FtpChannels::default(),
            replays: Replays::default(),
            stale: Vec::new(),
            reviewed: 0,
            screened: 0,
            causes: Causes::default(),
            counters: TriageCounters::default(),
            routes: Vec::new(),
        };
        for id in earlier {
            let cause = triage.causes.count_flow(Cause::SWITCHED_OFF);
            *triage.held.states.get(id) = State { status: Status::Released, cause, ..State::default() };
        }
        triage.configure(settings, std::iter::empty());
        triage
    }

    /// Takes new settings. The screen may have new rules, so the histories of `flows` are inspected again.
    pub(crate) fn configure(&mut self, settings: TriageSettings, flows: impl Iterator<Item = FlowId>) {
        let flow_limit = settings.flow_limit.min(self.settings.memory / FLOW_SHARE).min(u32::MAX as usize / 2);
        self.replays.set_rate(settings.replay_rate);
        self.settings = TriageSettings { memory: self.settings.memory, flow_limit, ..settings };
        self.unread = None;
        self.stale = flows.filter(|&id| self.held.states.get(id).packets > 0).collect();
        for &id in &self.stale {
            self.held.states.get(id).is_stale = true;
        }
    }

    pub(crate) fn reservation(&self) -> impl FnOnce() + Send + use<> {
        self.held.history.reservation()
    }

    /// Whether a flow's packets go to its sensor.
    #[inline]
    pub(crate) fn is_released(&self, id: FlowId) -> bool {
        self.held.states.peek(id).is_some_and(State::is_released)
    }

    /// Starts to fetch what [`is_released`](Self::is_released) reads.
    #[inline]
    pub(crate) fn prefetch(&self, id: FlowId) {
        self.held.states.prefetch(id);
    }

    /// If a flow has packets in the history that have not been sent, the last of them.
    pub(crate) fn last_held(&self, id: FlowId) -> Option<Recorded<'_>> {
        self.held.history.get(self.held.states.peek(id).filter(|_| self.holds(id))?.last)
    }

    /// Whether it has such packets.
    pub(crate) fn holds(&self, id: FlowId) -> bool {
        self.held.states.peek(id).is_some_and(|state| state.packets > 0 || self.replays.has(id))
    }

    /// When to call [`handle_timers`](Self::handle_timers).
    pub(crate) fn due(&self) -> Tick {
        self.replays.due().min(if self.stale.is_empty() { NEVER } else { self.reviewed + REVIEW_STEP })
    }

    pub(crate) fn handle_timers(&mut self, outlet: &mut Outlet<'_>) {
        if outlet.now >= self.replays.due() {
            self.replays.step(&self.held.history, outlet);
        }
        if !self.stale.is_empty() && outlet.now >= self.reviewed + REVIEW_STEP {
            self.review_next(outlet);
        }
    }

    /// Lets the screen's flows time out on a silent link.
    pub(crate) fn handle_silence(&mut self, outlet: &mut Outlet<'_>) {
        if outlet.now >= self.screened + IDLE_STEP {
            self.screened = outlet.now;
            let judgements = self.screen.handle_timeout(outlet.time);
            self.apply(judgements, |_| None, outlet);
        }
    }

    /// Has the screen inspect the round, and then forwards or holds each of its packets.
    pub(crate) fn handle_round(&mut self, outlet: &mut Outlet<'_>, is_closed: impl Fn(FlowId, Key) -> bool) {
        let Some(round) = outlet.output.round.as_mut().filter(|round| round.len() > 0) else { return };
        let mut routes = std::mem::take(&mut self.routes);
        let packets = Arc::new(round.take(&mut routes));
        // The clock may have leapt since, and a history must not be stamped later than what follows it.
        outlet.time = packets.get(0).time();
        self.screened = outlet.now;
        if self.unread.is_none() {
            let judgements = self.screen.handle_burst(packets.clone());
            self.apply(judgements, |index| routes.get(index)?.0.flow(), outlet);
        }
        for (index, &(route, at)) in routes.iter().enumerate() {
            if let Some(later) = routes.get(index + AHEAD).and_then(|later| later.0.flow()) {
                self.prefetch(later);
            }
            packets.prefetch_frame_start(index + AHEAD);
            match route {
                Route::Flow(id) => self.handle_packet(id, &packets.get(index), packets.origin(index), at, outlet),
                Route::Alone(slot, ports) => outlet.output.buffer_alone(slot, ports, &packets.get(index), at),
            }
            while self.held.history.is_full(0) {
                self.make_room(outlet, &is_closed);
            }
        }
        self.routes = routes;
    }

    #[inline]
    fn handle_packet(
        &mut self,
        id: FlowId,
        packet: &Packet<'_>,
        origin: Option<Origin<'_>>,
        at: Tick,
        outlet: &mut Outlet<'_>,
    ) {
        let (state, mut entry) = (*self.held.states.get(id), Entry::from(packet.frame));
        entry.origin = origin;
        let cause = match state.status {
            Status::Released => None,
            _ if self.unread.is_some() => self.unread,
            Status::Audited => None,
            Status::Closed => Some(Cause::AFTER_CLOSE),
            _ if state.size() + packet.frame.data.len() > self.settings.flow_limit => Some(Cause::FLOW_LIMIT),
            Status::New if self.is_drawn_for_audit(id, packet.time(), outlet) => Some(Cause::AUDIT),
            _ => match note_unless_contradicting(self.held.states.get(id), &self.held.history, packet) {
                Some(note) => {
                    entry.note = note;
                    return self.held.add(id, entry);
                }
                None => Some(Cause::OVERLAP),
            },
        };
        if let Some(cause) = cause {
            self.release(id, cause, outlet);
        }
        let state = self.held.states.get(id);
        self.causes.count_packets(state.cause, 1, packet.frame.data.len() as u64);
        if self.replays.has(id) {
            state.last = self.held.history.append(id, state.last, entry);
            self.replays.extend(id, state.last, &packet.frame, outlet);
        } else {
            outlet.output.buffer(&mut outlet.flows[id], packet, at);
        }
    }

    #[inline(never)]
    fn is_drawn_for_audit(&mut self, id: FlowId, now: Time, outlet: &Outlet<'_>) -> bool {
        self.held.states.get(id).status = Status::Undecided;
        let mut hasher = self.audit_key;
        (outlet.flows.key(id), now).hash(&mut hasher);
        f64::from(hasher.finish() as u32) < self.settings.audit_share * (1u64 << 32) as f64
    }

    /// Sends a flow's history to its sensor, and its later packets after that.
    pub(crate) fn release(&mut self, id: FlowId, cause: Cause, outlet: &mut Outlet<'_>) {
        let (status, key) = (self.held.states.get(id).status, FlowKey::from(outlet.flows.key(id)));
        match status {
            Status::Released => return,
            _ if cause == Cause::AUDIT => self.settings.audit.add(&key),
            _ => self.settings.audit.remove(&key),
        }
        if let Some(control) = self.ftp.take_control(id).and_then(|control| outlet.flows.resolve(control)) {
            self.release(control, Cause::FTP, outlet);
            self.replays.flush(control, &self.held.history, outlet);
        }
        if status != Status::Audited {
            let (held, number) = (self.held.take(id), self.causes.count_flow(cause));
            self.causes.count_packets(number, held.packets.into(), held.bytes.into());
            self.replays.begin(id, held.last, &self.held.history, outlet);
            *self.held.states.get(id) = State { cause: number, last: held.last, ..State::default() };
        }
        self.held.states.get(id).status = if cause == Cause::AUDIT { Status::Audited } else { Status::Released };
    }

    /// Takes note that an FTP control channel asks for a data channel, and names its `port`.
    pub(crate) fn handle_announcement(&mut self, id: FlowId, port: Option<u16>, outlet: &mut Outlet<'_>) {
        let (key, control) = (outlet.flows.key(id).into(), outlet.flows.handle(id));
        let given_up = match port {
            _ if self.settings.shares_link => Some(control),
            Some(port) => self.ftp.announce(&key, port, control),
            None => None,
        };
        if let Some(control) = given_up.and_then(|control| outlet.flows.resolve(control)) {
            self.release(control, Cause::FTP, outlet);
        }
    }

    /// Takes note of a new flow that may be FTP data. The screen can tell only if it reads the control channel.
    pub(crate) fn handle_data_channel(&mut self, id: FlowId, outlet: &mut Outlet<'_>) {
        let control =
            self.ftp.begin(id, &outlet.flows.key(id).into()).and_then(|control| outlet.flows.resolve(control));
        if self.settings.shares_link || control.is_some_and(|control| self.is_released(control)) {
            self.release(id, Cause::FTP, outlet);
        }
    }

    /// Drops the history of a flow that no sensor needs, and answers whether it did.
    fn discard(&mut self, id: FlowId, outlet: &mut Outlet<'_>) -> bool {
        if self.held.states.get(id).is_stale {
            self.review(&[id], outlet);
        }
        let has_history = self.held.states.get(id).packets > 0;
        if has_history {
            self.counters.filtered += u64::from(self.held.take(id).packets);
        }
        has_history
    }

    /// Takes note that a flow's tuple has a new connection, which owes nothing to a history that was dropped.
    pub(crate) fn renew(&mut self, id: FlowId) {
        if self.held.states.get(id).status == Status::Closed {
            *self.held.states.get(id) = State::default();
        }
    }

    /// Forgets a flow that has no packet in the round. What it has in the history goes to its sensor.
    pub(crate) fn end(&mut self, id: FlowId, outlet: &mut Outlet<'_>) {
        if self.holds(id) {
            self.release(id, Cause::FORGOTTEN, outlet);
            self.replays.flush(id, &self.held.history, outlet);
        }
        self.ftp.take_control(id);
        *self.held.states.get(id) = State::default();
    }

    /// `flow_of` gives the flow of a packet that was inspected, by its index.
    fn apply(
        &mut self,
        judgements: Vec<Judgement>,
        flow_of: impl Fn(usize) -> Option<FlowId>,
        outlet: &mut Outlet<'_>,
    ) {
        for judgement in judgements {
            let Some(id) = judgement.packet.and_then(&flow_of).or_else(|| judgement.flow_in(outlet.flows)) else {
                continue;
            };
            match judgement.outcome {
                Outcome::Release(cause) => self.release(id, cause, outlet),
                // With a later packet, it is another flow, which the screen has yet to clear.
                Outcome::Cleared(latest) if self.held.states.get(id).latest <= latest => _ = self.discard(id, outlet),
                Outcome::Cleared(_) => {}
            }
        }
    }

    /// Empties the oldest segment of the history. A flow that begins there is dropped if it has closed, moved to the
    /// newest segment while that still frees memory, and otherwise released.
    fn make_room(&mut self, outlet: &mut Outlet<'_>, is_closed: impl Fn(FlowId, Key) -> bool) {
        let (mut flows, mut kept) = (self.held.history.oldest_flows().to_vec(), Vec::new());
        let mut room = self.held.history.segment_size() / 4 * 3;
        flows.sort_unstable_by_key(|&id| (self.held.states.get(id).size(), id));
        flows.dedup();
        for id in flows {
            let state = *self.held.states.get(id);
            if state.packets > 0 && self.held.history.is_in_oldest(state.first) {
                if outlet.time - state.latest >= CLOSE_LINGER && is_closed(id, outlet.flows.key(id)) {
                    if self.discard(id, outlet) {
                        self.held.states.get(id).status = Status::Closed;
                        self.counters.closed_early += 1;
                    }
                } else if let Some(left) = room.checked_sub(state.size()) {
                    room = left;
                    kept.push(id);
                } else {
                    self.release(id, Cause::HISTORY_FULL, outlet);
                }
            }
            if self.replays.next_of(id).is_some_and(|next| self.held.history.is_in_oldest(next)) {
                self.replays.flush(id, &self.held.history, outlet);
            }
        }
        kept.retain(|&id| !self.is_released(id));
        self.held.drop_oldest(&kept);
    }

    fn review_next(&mut self, outlet: &mut Outlet<'_>) {
        self.reviewed = outlet.now;
        let (mut ids, mut bytes) = (Vec::new(), 0);
        while bytes < REVIEW_BYTES
            && let Some(id) = self.stale.pop()
        {
            if self.held.states.get(id).is_stale {
                bytes += self.held.states.get(id).size();
                ids.push(id);
            }
        }
        self.review(&ids, outlet);
    }

    fn review(&mut self, ids: &[FlowId], outlet: &mut Outlet<'_>) {
        let (mut packets, mut owners) = (Burst::default(), Vec::new());
        for &id in ids {
            self.held.states.get(id).is_stale = false;
            self.held.copy(id, &mut packets);
            owners.resize(packets.len(), id);
        }
        let mut judgements = self.screen.review(packets);
        judgements.retain(|judgement| matches!(judgement.outcome, Outcome::Release(_)));
        self.apply(judgements, |index| owners.get(index).copied(), outlet);
    }

    /// Decides every flow, as at the end of the input. The round must be empty.
    pub(crate) fn finish(&mut self, outlet: &mut Outlet<'_>) {
        while !self.stale.is_empty() {
            self.review_next(outlet);
        }
        let judgements = self.screen.finish();
        self.apply(judgements, |_| None, outlet);
        for id in Vec::from_iter(outlet.flows.ids()) {
            self.discard(id, outlet);
        }
    }

    /// Releases every flow from now on.
    pub(crate) fn switch_off(&mut self, outlet: &mut Outlet<'_>) {
        self.unread = Some(Cause::SWITCHED_OFF);
        for id in Vec::from_iter(outlet.flows.ids().filter(|&id| self.holds(id))) {
            self.release(id, Cause::SWITCHED_OFF, outlet);
        }
    }

    /// Sends all that is released, whatever the pace.
    pub(crate) fn flush(&mut self, outlet: &mut Outlet<'_>) {
        self.replays.flush_all(&self.held.history, outlet);
    }

    /// The packets in the history that have not been sent.
    pub(crate) fn held(&self) -> u64 {
        self.held.packets + self.replays.packets()
    }

    pub(crate) fn counters(&self) -> TriageCounters {
        TriageCounters {
            released: self.causes.list(),
            undecided_flows: self.held.flows,
            history_bytes: self.held.history.memory() as u64,
            ..self.counters
        }
    }

    /// Gives back the memory of flows that have gone.
    pub(crate) fn shrink(&mut self, outlet: &Outlet<'_>) {
        self.held.states.shrink(outlet.flows);
    }
}

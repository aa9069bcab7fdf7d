//! Which flows are shunted, from when, and until when.

use weir_flow::{FlowId, PerFlow, Table, Tick};
use weir_packet::kernel_shunt::{FlowTuple, Offer, Report, Request, Scope};
use weir_packet::{Frame, Side, Time};
use weir_rules::{FlowNeeds, HeaderRules};

use super::cut::{Cut, Verdict};
use super::kernel::{Kernel, reason_of};
use super::records::{Progress, Records};
use super::watch::Watch;
use crate::config::{Encrypted, ShuntConfig};
use crate::connection::{Fit, TcpFlow};
use crate::counters::{Counters, Filtered};
use crate::flow::{Flow, Shunt};
use crate::subject::Subject;

const SIDES: [Side; 2] = [Side::Low, Side::High];
/// Stands for a scale that was not seen (RFC 7323 §2.3).
const MAX_WINDOW_SCALE: u8 = 14;

/// Says whether a frame's flow is to be shunted: the compiled form of `shunt.bpf`.
pub type ShuntFilter = Box<dyn FnMut(&Frame<'_>) -> bool + Send>;

#[derive(Default)]
struct State {
    watch: Watch,
    cut: Option<Box<Cut>>,
}

#[derive(Default)]
pub(crate) struct Shunter {
    protocols: Vec<Encrypted>,
    after: Option<u64>,
    pub(crate) filter: Option<ShuntFilter>,
    states: PerFlow<State>,
    kernel: Kernel,
    /// The flows that have been shunted.
    flows: u64,
    /// The packets that were forwarded only because a header-only rule could match them.
    wanted: u64,
}

impl Shunter {
    pub(crate) fn configure(&mut self, config: &ShuntConfig) {
        self.protocols = if config.encrypted { config.protocols.clone() } else { Vec::new() };
        self.after = config.after.map(|after| after.as_u64());
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        !self.protocols.is_empty() || self.after.is_some() || self.filter.is_some()
    }

    /// Whether a flow that is shunted for `reason` would be under the present settings too. A filter is asked again.
    #[inline]
    pub(crate) fn upholds(&self, reason: Filtered, bytes: u64) -> bool {
        match reason {
            Filtered::ShuntTls => self.protocols.contains(&Encrypted::Tls),
            Filtered::ShuntQuic => self.protocols.contains(&Encrypted::Quic),
            Filtered::ShuntSsh => self.protocols.contains(&Encrypted::Ssh),
            Filtered::ShuntSize => self.after.is_some_and(|after| bytes >= after),
            _ => false,
        }
    }

    /// Judges a packet of `flow`.
    #[inline(always)]
    pub(crate) fn judge(&mut self, subject: Subject<'_>, flow: &mut Flow, rules: &HeaderRules) -> Verdict {
        if flow.shunt == Shunt::Clear && self.after.is_none() && self.filter.is_none() {
            return Verdict::Forward;
        }
        self.judge_candidate(&subject, flow, rules)
    }

    #[inline(never)]
    fn judge_candidate(&mut self, subject: &Subject<'_>, flow: &mut Flow, rules: &HeaderRules) -> Verdict {
        let key = *subject.key;
        let ordered = match flow.shunt {
            Shunt::Shunted(reason @ (Filtered::ShuntSize | Filtered::ShuntBpf)) => Some(reason),
            _ if self.upholds(Filtered::ShuntSize, subject.bytes) => Some(Filtered::ShuntSize),
            _ if self.filter.as_mut().is_some_and(|filter| filter(&subject.packet.frame)) => Some(Filtered::ShuntBpf),
            Shunt::Clear => return Verdict::Forward,
            _ => None,
        };
        let mut records = None;
        match ordered {
            Some(reason) => self.shunt(subject, flow, reason),
            None if flow.shunt == Shunt::Resumed => {}
            None => match self.watch(subject, flow, &mut records) {
                Some((Progress::Opaque, reason)) if flow.shunt.reason().is_none() => {
                    let is_whole = subject.tcp.is_none_or(|(real, _)| !real.is_damaged);
                    if !(is_whole && self.upholds(reason, 0) && flow.needs(&key, rules).allows_shunt()) {
                        return Verdict::Forward;
                    }
                    self.shunt(subject, flow, reason);
                }
                Some((Progress::Opaque, _)) => {}
                _ if flow.shunt == Shunt::Resumed => {}
                Some((Progress::Settling, _)) => return Verdict::ForwardNow,
                _ => return Verdict::Forward,
            },
        }
        let needs = flow.needs(&key, rules);
        self.judge_shunted(subject, flow.shunt, records, needs, rules)
    }

    /// Follows a flow's protocol. Until the flow is cut, `records` is set to where they stood before the packet.
    fn watch(
        &mut self,
        subject: &Subject<'_>,
        flow: &mut Flow,
        records: &mut Option<Records>,
    ) -> Option<(Progress, Filtered)> {
        let Subject { id, side, packet, tcp, .. } = *subject;
        if flow.shunt == Shunt::Undecided {
            if packet.payload_len() == 0 {
                return None;
            }
            flow.shunt = Shunt::Clear;
            let watch = Watch::begin(&self.protocols, side, packet)?;
            self.states.get(id).watch = watch;
            flow.shunt = Shunt::Watched;
        }
        let state = self.states.get(id);
        if state.cut.is_none() {
            *records = state.watch.records();
        }
        let (progress, reason) = state.watch.advance(side, packet, tcp.map(|(_, review)| &review.segment))?;
        match progress {
            Progress::Violation => {
                let start = state.watch.records().map(|records| (side, records.violation(side)));
                self.resume(id, flow, tcp.map(|(real, _)| real), start);
            }
            Progress::Restart => {
                self.resume(id, flow, None, None);
                flow.shunt = Shunt::Watched;
            }
            _ => {}
        }
        Some((progress, reason))
    }

    fn shunt(&mut self, subject: &Subject<'_>, flow: &mut Flow, reason: Filtered) {
        let before = std::mem::replace(&mut flow.shunt, Shunt::Shunted(reason));
        if before == flow.shunt {
            return;
        }
        self.flows += u64::from(before.reason().is_none());
        if let Some(cut) = &mut self.states.get(subject.id).cut {
            cut.reason = reason;
            self.kernel.withdraw(&mut cut.offers);
            if let (Shunt::Resumed, Some(splice), Some((real, _))) = (before, &mut cut.splice, subject.tcp) {
                splice.cut_again(real);
            }
        }
    }

    /// Judges a packet of a flow that is shunted or has been. Packets pass whole until the first can be left out.
    fn judge_shunted(
        &mut self,
        subject: &Subject<'_>,
        shunt: Shunt,
        records: Option<Records>,
        needs: FlowNeeds,
        rules: &HeaderRules,
    ) -> Verdict {
        let mut is_wanted = || {
            let is_wanted = rules.could_match_in(needs, subject.packet);
            self.wanted += u64::from(is_wanted);
            is_wanted
        };
        let is_strict = rules.has_event_rules();
        match (&mut self.states.get(subject.id).cut, shunt) {
            (Some(cut), Shunt::Resumed) => {
                cut.judge(subject, is_strict, || subject.packet.payload_len() == 0 || is_wanted())
            }
            (Some(cut), _) => cut.judge(subject, is_strict, is_wanted),
            (cut, Shunt::Shunted(reason)) => {
                let can_cut = subject.tcp.is_none_or(|(real, review)| {
                    let is_rejected = is_strict && review.fit == Fit::Rejected && !real.is_damaged;
                    real.connection.is_established() && !review.is_control() && !is_rejected
                });
                if !can_cut || is_wanted() {
                    return Verdict::ForwardNow;
                }
                cut.insert(Box::new(Cut::new(subject, reason, records))).judge(subject, is_strict, || false)
            }
            _ => Verdict::Forward,
        }
    }

    /// Ends a flow's shunt. A TCP flow is `real`, and may have a side whose stream must be taken up at some `start`.
    pub(crate) fn resume(&mut self, id: FlowId, flow: &mut Flow, real: Option<&TcpFlow>, start: Option<(Side, u32)>) {
        let State { watch, cut } = self.states.get(id);
        flow.shunt = Shunt::Clear;
        let Some(present) = cut else { return };
        self.kernel.withdraw(&mut present.offers);
        let (Some(splice), Some(real)) = (&mut present.splice, real) else {
            *cut = None;
            return;
        };
        let is_encrypted = matches!(present.reason, Filtered::ShuntTls | Filtered::ShuntSsh);
        let records = watch.records().filter(|_| is_encrypted);
        for side in SIDES {
            let boundary = match start {
                Some((from, start)) if from == side => Some(start),
                _ => records.zip(real.sender(side).next()).and_then(|(records, next)| records.boundary(side, next)),
            };
            splice.resume(side, real, boundary);
        }
        flow.shunt = Shunt::Resumed;
    }

    /// Whether a report from the kernel has overtaken a flow's packet that came at `time`.
    #[inline]
    pub(crate) fn is_overtaken(&self, id: FlowId, time: Time) -> bool {
        self.states.peek(id).and_then(|state| state.cut.as_ref()).is_some_and(|cut| cut.offers.has_overtaken(time))
    }

    /// Forgets a flow that has ended.
    pub(crate) fn end(&mut self, id: FlowId, flow: &Flow) {
        if matches!(flow.shunt, Shunt::Shunted(_) | Shunt::Resumed) {
            self.withdraw(id);
            self.states.get(id).cut = None;
        }
    }

    pub(crate) fn set_kernel(&mut self, is_on: bool) {
        self.kernel.is_on = is_on;
    }

    #[inline]
    pub(crate) fn may_offer(&self) -> bool {
        self.kernel.is_on
    }

    /// Offers the flow of a packet that was just shunted, if it is time and the sensor needs nothing more of it.
    /// If `is_strict`, the sensor needs odd segments, and any segment of a damaged connection may be one.
    #[inline(never)]
    pub(crate) fn offer(&mut self, subject: Subject<'_>, flows: &Table<Flow>, is_strict: bool) {
        if !flows[subject.id].needs.is_some_and(FlowNeeds::allows_kernel_shunt) {
            return;
        }
        let Some(cut) = &mut self.states.get(subject.id).cut else { return };
        let packet = subject.packet;
        if is_strict && subject.tcp.is_some_and(|(real, _)| real.is_damaged) {
            return self.kernel.withdraw(&mut cut.offers);
        }
        if !cut.offers.is_due() || packet.tunnel().is_some() || !(packet.is_tcp() || packet.is_udp()) {
            return;
        }
        let mut next = [0; 2];
        if let (Some(splice), Some((real, review))) = (&cut.splice, subject.tcp) {
            if !splice.is_settled() || real.connection.is_closing() {
                return;
            }
            next = SIDES.map(|side| real.sender(side).next().unwrap_or(0));
            next[subject.side.index()] = review.segment.end();
        }
        let flow = FlowTuple {
            key: flows.key(subject.id).into(),
            vlans: SIDES.map(|side| flows.vlans(subject.id, side).ids()),
        };
        let watches_text = matches!(cut.reason, Filtered::ShuntTls | Filtered::ShuntQuic);
        let mut offer =
            Offer::new(flow, if watches_text { Scope::Ciphertext } else { Scope::All }, packet.time(), next);
        let scales = |real: &TcpFlow| SIDES.map(|side| real.connection.window_scale(side).unwrap_or(MAX_WINDOW_SCALE));
        offer.window_scales = subject.tcp.filter(|_| is_strict).map(|(real, _)| scales(real));
        self.kernel.offer(&mut cut.offers, offer, cut.reason);
    }

    /// Takes a shunted flow back from the kernel, if that has it. It may be offered again.
    pub(crate) fn withdraw(&mut self, id: FlowId) {
        if let Some(cut) = &mut self.states.get(id).cut {
            self.kernel.withdraw(&mut cut.offers);
        }
    }

    pub(crate) fn poll_request(&mut self) -> Option<Request> {
        self.kernel.poll()
    }

    /// Why the packets in a report were shunted.
    pub(crate) fn reason_of(report: &Report) -> Filtered {
        reason_of(report)
    }

    /// Takes in a report on a flow with the tuple of `id`, and tells whether it is about that very flow.
    pub(crate) fn handle_report(
        &mut self,
        (id, flow): (FlowId, &mut Flow),
        mut real: Option<&mut TcpFlow>,
        report: &Report,
        now: Tick,
    ) -> bool {
        let State { watch, cut: Some(cut) } = self.states.get(id) else { return false };
        if !cut.offers.handle_report(report) {
            return false;
        }
        if report.packets() > 0 {
            if let (Some(splice), Some(real)) = (&mut cut.splice, &mut real) {
                real.skip(&report.sides);
                splice.catch_up(real);
            }
            if let Watch::Records(records) = watch {
                for side in SIDES.into_iter().filter(|side| report.sides[side.index()].packets > 0) {
                    records.lose(side);
                }
            }
            if cut.needs_keep_alive(now) {
                self.kernel.withdraw(&mut cut.offers);
            }
        }
        if report.saw_plain_text && flow.shunt.reason().is_some() {
            self.resume(id, flow, real.as_deref(), None);
        }
        true
    }

    pub(crate) fn add_to(&self, counters: &mut Counters) {
        counters.header_rule_matches += self.wanted;
        counters.shunted_flows = self.flows;
    }

    /// Gives back the memory of flows that have gone.
    pub(crate) fn shrink(&mut self, flows: &Table<Flow>) {
        self.states.shrink(flows);
    }
}

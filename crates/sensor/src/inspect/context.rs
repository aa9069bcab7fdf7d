//! What every stage needs while a job is run.

use weir_eve::{Event, Members, Scene};
use weir_packet::{Burst, Time};
use weir_rules::{AppProto, Direction};

use crate::config::Config;
use crate::detector::Detector;
use crate::flow::FlowState;
use crate::needs::Needs;
use crate::observer::Observer;
use crate::shared::SharedAccess;
use crate::stats::Stats;
use crate::verdict::{Doubt, Verdict, VerdictKind};

pub(crate) struct Context<'a> {
    pub(crate) detector: &'a Detector,
    pub(crate) config: &'a Config,
    pub(crate) shared: SharedAccess<'a>,
    pub(crate) stats: &'a mut Stats,
    pub(crate) observer: &'a mut dyn Observer,
    /// The time of the packet in hand, or of the flow's last one.
    pub(crate) now: Time,
    pub(crate) needs: &'a Needs,
    /// The packet in hand, by its place in a burst, with its number among all and the way that it travels.
    pub(crate) packet: Option<(&'a Burst, u32)>,
    pub(crate) number: Option<u64>,
    pub(crate) direction: Option<Direction>,
    /// Whether it is the outside of its tunnel that is being inspected.
    pub(crate) is_outside: bool,
    /// Its oddities.
    pub(crate) events: &'a mut Vec<&'static str>,
}

impl Context<'_> {
    /// Gives the observer an event of `flow`.
    pub(super) fn report(&mut self, event: &Event<'_>, flow: &FlowState) {
        self.report_with(event, flow, &|_| ());
    }

    /// The same, with further variables.
    pub(super) fn report_with(&mut self, event: &Event<'_>, flow: &FlowState, more: &dyn Fn(&mut Members)) {
        let (packet, detector, mut scene) = (
            self.packet.map(|(burst, index)| {
                let packet = burst.get(index as usize);
                if self.is_outside { packet.at_depth(0) } else { packet }
            }),
            self.detector,
            Scene::default(),
        );
        let variables = |m: &mut Members| {
            if let Some(variables) = &flow.variables {
                variables.describe(detector, m);
                more(m);
            }
        };
        scene.packet = packet.as_ref();
        scene.number = self.number;
        scene.direction = self.direction;
        scene.variables = if flow.variables.is_some() { Some(&variables) } else { None };
        self.observer.on_event_in(event, &scene);
    }

    /// Gives a verdict on `flow`, unless verdicts are off or it has had one of this kind.
    #[inline]
    pub(super) fn give_verdict(&mut self, flow: &mut FlowState, kind: VerdictKind) {
        if self.config.verdicts && flow.verdicts & kind.bit() == 0 {
            flow.verdicts |= kind.bit();
            // Only its control channel tells that a flow is FTP data.
            flow.passed |= self.config.only_verdicts && kind.is_suspicion() && flow.app != Some(AppProto::Ftp);
            let packet = self.packet.and(self.number);
            let verdict =
                Verdict { key: flow.key, vlans: flow.vlans, flow_id: flow.id(), time: self.now, packet, kind };
            self.observer.on_verdict(&verdict);
        }
    }

    #[inline]
    pub(super) fn doubt(&mut self, flow: &mut FlowState, doubt: Doubt) {
        self.give_verdict(flow, VerdictKind::Doubt(doubt));
    }
}

//! What every stage needs while a job is run.

use weir_packet::Time;

use crate::config::Config;
use crate::detector::Detector;
use crate::flow::FlowState;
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
}

impl Context<'_> {
    /// Gives a verdict on `flow`, unless verdicts are off or it has had one of this kind.
    #[inline]
    pub(super) fn give_verdict(&mut self, flow: &mut FlowState, kind: VerdictKind) {
        if self.config.verdicts && flow.verdicts & kind.bit() == 0 {
            flow.verdicts |= kind.bit();
            let verdict = Verdict { key: flow.key, vlans: flow.vlans, flow_id: flow.id(), time: self.now, kind };
            self.observer.on_verdict(&verdict);
        }
    }

    #[inline]
    pub(super) fn doubt(&mut self, flow: &mut FlowState, doubt: Doubt) {
        self.give_verdict(flow, VerdictKind::Doubt(doubt));
    }
}

//! One group's part of one capture thread: its selector, its splitter, and the inlets of its sensors.

use std::sync::Arc;

use weir_io::{Bpf, EventLog};
use weir_packet::{Burst, Frame, Time};
use weir_rules::{AddressSet, HeaderRules};
use weir_splitter::{Counters, Splitter};

use crate::outlet::Inlet;

/// Tells groups apart across reloads. It is never used again.
pub(crate) type LaneId = u64;

/// What a lane does to packets.
#[derive(Clone)]
pub(crate) struct Setup {
    /// False once the group has left the config.
    pub(crate) enabled: bool,
    pub(crate) selector: Option<Bpf>,
    pub(crate) stages: weir_splitter::Config,
    pub(crate) header_rules: HeaderRules,
    pub(crate) home_net: AddressSet,
    pub(crate) shunt_filter: Option<Bpf>,
    pub(crate) shunt_log: Option<EventLog>,
}

/// Where a lane sends them. Both lists are by slot.
#[derive(Clone, Default)]
pub(crate) struct Routes {
    pub(crate) members: Vec<weir_splitter::Member>,
    pub(crate) inlets: Vec<Option<Arc<Inlet>>>,
}

#[derive(Clone, Default)]
pub(crate) struct LaneCounters {
    pub(crate) splitter: Counters,
    /// Packets that the group's selector left out, and their bytes.
    pub(crate) unselected: (u64, u64),
    /// Packets that `capture.bpf` left out while the group existed.
    pub(crate) capture_filtered: u64,
    /// Packets that the kernel dropped while the group existed.
    pub(crate) capture_dropped: u64,
}

impl LaneCounters {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.splitter.merge(&other.splitter);
        self.unselected = (self.unselected.0 + other.unselected.0, self.unselected.1 + other.unselected.1);
        self.capture_filtered += other.capture_filtered;
        self.capture_dropped += other.capture_dropped;
    }
}

pub(crate) struct Lane {
    pub(crate) id: LaneId,
    pub(crate) splitter: Splitter,
    enabled: bool,
    selector: Option<Bpf>,
    shunt_log: Option<EventLog>,
    inlets: Vec<Option<Arc<Inlet>>>,
    ready: Vec<(usize, Burst)>,
    counters: LaneCounters,
}

impl Lane {
    pub(crate) fn new(id: LaneId, setup: Setup, routes: Routes) -> Self {
        let splitter = Splitter::new(setup.stages.clone(), &routes.members);
        let (selector, shunt_log, ready, counters) = Default::default();
        let mut lane =
            Self { id, splitter, enabled: true, selector, shunt_log, inlets: routes.inlets, ready, counters };
        lane.configure(setup);
        lane
    }

    pub(crate) fn configure(&mut self, setup: Setup) {
        self.splitter.reconfigure(setup.stages);
        self.splitter.set_rules(setup.header_rules, setup.home_net);
        self.splitter
            .set_shunt_filter(setup.shunt_filter.map(|mut bpf| Box::new(move |f: &Frame| bpf.matches(f)) as _));
        if !setup.enabled {
            self.splitter.finish();
        }
        (self.enabled, self.selector, self.shunt_log) = (setup.enabled, setup.selector, setup.shunt_log);
    }

    /// Changes the members. Deliver what that releases before the old inlets go, by [`Self::set_inlets`].
    pub(crate) fn set_members(&mut self, members: &[weir_splitter::Member]) {
        self.splitter.set_members(members);
    }

    pub(crate) fn set_inlets(&mut self, inlets: Vec<Option<Arc<Inlet>>>) {
        self.inlets = inlets;
    }

    #[inline]
    pub(crate) fn handle_frames(&mut self, frames: &[Frame<'_>]) {
        match &mut self.selector {
            _ if !self.enabled => {}
            None => self.splitter.handle_frames(frames),
            Some(selector) => {
                let mut selected = Vec::with_capacity(frames.len());
                let (packets, bytes) = &mut self.counters.unselected;
                for frame in frames {
                    if selector.matches(frame) {
                        selected.push(*frame);
                    } else {
                        (*packets, *bytes) = (*packets + 1, *bytes + frame.data.len() as u64);
                    }
                }
                self.splitter.handle_frames(&selected);
                // To a group that is being sent nothing, a busy link is a silent one.
                self.splitter.handle_timeout(frames.last().map_or(Time::ZERO, |frame| frame.time));
            }
        }
    }

    /// Counts packets that were lost before any group saw them.
    pub(crate) fn count_missed(&mut self, filtered: u64, dropped: u64) {
        if self.enabled {
            self.counters.capture_filtered += filtered;
            self.counters.capture_dropped += dropped;
        }
    }

    /// Takes the splitter's finished bursts, and returns whether there are any to deliver.
    pub(crate) fn collect(&mut self) -> bool {
        self.ready.extend(std::iter::from_fn(|| self.splitter.poll_burst()));
        !self.ready.is_empty()
    }

    pub(crate) fn deliver(&mut self) {
        for (slot, burst) in self.ready.drain(..) {
            let inlet = self.inlets.get(slot).and_then(Option::as_ref);
            inlet.expect("a slot without an inlet is down, and is given no packet").send(burst);
        }
    }

    /// Writes the true totals of the shunted flows that have ended.
    pub(crate) fn log_shunted(&mut self) -> weir_io::Result<()> {
        let mut lines = Vec::new();
        while let Some(flow) = self.splitter.poll_shunted() {
            serde_json::to_writer(&mut lines, &flow).expect("a flow is plain data");
            lines.push(b'\n');
        }
        self.shunt_log.as_ref().filter(|_| !lines.is_empty()).map_or(Ok(()), |log| log.write(&lines))
    }

    pub(crate) fn counters(&self) -> LaneCounters {
        LaneCounters { splitter: self.splitter.counters(), ..self.counters }
    }
}

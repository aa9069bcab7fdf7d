//! One group's part of one capture thread: its selector, its splitter, and the outputs to its sensors.

use std::sync::Arc;

use weir_flow::Clock;
use weir_packet::kernel_shunt::{FlowTuple, Report, Request};
use weir_packet::{Burst, Frame};
use weir_splitter::{Counters, Splitter, TriageCounters};

use super::screen::{ScreenHandle, Triage};
use super::selector::Selector;
use crate::output::OutputSender;
use crate::plan::Stages;
use crate::shunt_log::ShuntLog;

/// Tells groups apart across reloads. No value is used twice.
pub(crate) type GroupId = u64;

/// What a group does to packets, and where it logs the totals of its shunted flows.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) stages: Stages,
    pub(crate) shunt_log: Option<ShuntLog>,
    pub(crate) triage: Option<Triage>,
}

/// Where a group sends its packets. Both lists are in the order of the splitter's sensors.
#[derive(Clone, Default)]
pub(crate) struct Routes {
    pub(crate) members: Vec<weir_splitter::Member>,
    pub(crate) outputs: Vec<Option<Arc<OutputSender>>>,
}

/// The part of a group on whose word the kernel drops a flow.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Splitter,
    /// The bundled sensor with this index.
    Sensor(usize),
    Selector,
}

#[derive(Clone, Default)]
pub(crate) struct GroupCounters {
    pub(crate) splitter: Counters,
    pub(crate) triage: TriageCounters,
    /// What the group's selector left out.
    pub(crate) unselected_packets: u64,
    pub(crate) unselected_bytes: u64,
    /// Packets that `capture.bpf` left out while the group existed.
    pub(crate) capture_filtered: u64,
    /// Packets that the kernel dropped while the group existed.
    pub(crate) capture_dropped: u64,
    /// What the kernel's shunt dropped because a bundled sensor was finished with it. The splitter never saw it.
    pub(crate) bypassed_packets: u64,
    pub(crate) bypassed_bytes: u64,
    /// All the packets that the kernel's shunt dropped, on anyone's word.
    pub(crate) kernel_shunted: u64,
    /// Flows for which its table had no room.
    pub(crate) kernel_table_full: u64,
}

impl GroupCounters {
    pub(super) fn merge(&mut self, other: &Self) {
        self.splitter.merge(&other.splitter);
        self.triage.merge(&other.triage);
        self.unselected_packets += other.unselected_packets;
        self.unselected_bytes += other.unselected_bytes;
        self.capture_filtered += other.capture_filtered;
        self.capture_dropped += other.capture_dropped;
        self.bypassed_packets += other.bypassed_packets;
        self.bypassed_bytes += other.bypassed_bytes;
        self.kernel_shunted += other.kernel_shunted;
        self.kernel_table_full += other.kernel_table_full;
    }
}

pub(super) struct Pipeline {
    pub(super) id: GroupId,
    pub(super) splitter: Splitter,
    pub(super) outputs: Vec<Option<Arc<OutputSender>>>,
    /// Whether the group has left the config.
    is_closed: bool,
    selector: Option<Selector>,
    /// With a selector, the time of all frames, selected or not.
    clock: Clock,
    shunt_log: Option<ShuntLog>,
    pub(super) screen: ScreenHandle,
    /// Whether it has had triage, which needs to hear of backlogs and of the room in sinks.
    pub(super) has_triage: bool,
    /// Bursts that have been counted and not yet delivered, each with the index of its sensor.
    ready: Vec<(usize, Burst)>,
    counters: GroupCounters,
}

impl Pipeline {
    pub(super) fn new(id: GroupId, setup: Setup, routes: Routes) -> Self {
        let mut pipeline = Self {
            id,
            splitter: Splitter::new(setup.stages.splitter.clone(), &routes.members),
            outputs: routes.outputs,
            is_closed: false,
            selector: None,
            clock: Clock::default(),
            shunt_log: None,
            screen: ScreenHandle::default(),
            has_triage: false,
            ready: Vec::new(),
            counters: GroupCounters::default(),
        };
        pipeline.splitter.share_related_flows(setup.stages.related_flows.clone());
        pipeline.configure(setup);
        pipeline
    }

    pub(super) fn configure(&mut self, Setup { stages, shunt_log, triage }: Setup) {
        self.splitter.reconfigure(stages.splitter);
        self.splitter.set_rules(stages.header_rules, stages.home_net);
        let shunt_filter = stages.shunt_filter.map(|mut bpf| Box::new(move |frame: &Frame| bpf.matches(frame)) as _);
        self.splitter.set_shunt_filter(shunt_filter);
        self.is_closed = false;
        self.selector = stages.selector.map(Selector::new);
        self.shunt_log = shunt_log;
        self.has_triage |= triage.is_some();
        self.screen.configure(&mut self.splitter, triage);
    }

    /// Releases what the splitter holds, and takes no more frames.
    pub(super) fn close(&mut self) {
        self.splitter.finish();
        self.splitter.flush();
        self.is_closed = true;
    }

    /// Tells triage how much each sink could take of released flows. Half is left for the traffic that goes on.
    pub(super) fn report_room(&mut self) {
        for (slot, output) in self.outputs.iter().enumerate().filter(|_| self.has_triage) {
            if let Some(room) = output.as_ref().and_then(|output| output.room()) {
                self.splitter.report_room(slot, room / 2);
            }
        }
    }

    #[inline]
    pub(super) fn handle_frames(&mut self, frames: &[Frame<'_>]) {
        if self.is_closed {
            return;
        }
        let Some(selector) = &mut self.selector else { return self.splitter.handle_frames(frames) };
        let mut selected = Vec::with_capacity(frames.len());
        for frame in frames {
            self.clock.advance(frame.time);
            if selector.matches(frame) {
                selected.push(*frame);
            } else {
                self.counters.unselected_packets += 1;
                self.counters.unselected_bytes += frame.data.len() as u64;
            }
        }
        self.splitter.handle_frames(&selected);
        // The splitter's timers must also run while the selector takes nothing. A timeout is believed at once, so a
        // timestamp that leaps is passed on only when the next frame has confirmed it.
        let is_confirmed = self.clock.arrival() == self.clock.flow_time();
        if let Some(last) = frames.last().filter(|_| is_confirmed) {
            self.splitter.handle_timeout(last.time);
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.is_closed
    }

    /// Whether the selector is certain to take no packet of `flow`.
    pub(super) fn excludes(&mut self, flow: &FlowTuple) -> bool {
        self.selector.as_mut().is_some_and(|selector| selector.excludes(flow))
    }

    /// What the group asks of the kernel's shunt. Its sensors serve all capture threads, and so ask about other flows too.
    pub(super) fn kernel_requests(&mut self, is_ours: impl Fn(&FlowTuple) -> bool) -> Vec<(Owner, Request)> {
        let own = std::iter::from_fn(|| self.splitter.poll_kernel_request());
        let mut requests: Vec<_> = own.map(|request| (Owner::Splitter, request)).collect();
        for (index, output) in self.outputs.iter().enumerate() {
            let asked = output.iter().flat_map(|output| output.shunt_mailbox().take_requests(&is_ours));
            requests.extend(asked.map(|request| (Owner::Sensor(index), request)));
        }
        requests
    }

    /// Counts packets that the kernel dropped on the word of `owner`.
    pub(super) fn handle_kernel_report(&mut self, owner: Owner, report: &Report) {
        if self.is_closed {
            return;
        }
        self.counters.kernel_shunted += report.packets();
        match owner {
            Owner::Splitter => self.splitter.handle_kernel_report(report),
            Owner::Selector => {
                self.counters.unselected_packets += report.packets();
                self.counters.unselected_bytes += report.bytes();
            }
            Owner::Sensor(index) => {
                self.counters.bypassed_packets += report.packets();
                self.counters.bypassed_bytes += report.bytes();
                if let Some(Some(output)) = self.outputs.get(index) {
                    output.shunt_mailbox().report(*report);
                }
            }
        }
    }

    pub(super) fn count_kernel_table_full(&mut self) {
        self.counters.kernel_table_full += u64::from(self.is_open());
    }

    /// Counts packets that were lost before any group saw them.
    pub(super) fn count_missed(&mut self, filtered: u64, dropped: u64) {
        if !self.is_closed {
            self.counters.capture_filtered += filtered;
            self.counters.capture_dropped += dropped;
        }
    }

    /// Takes the splitter's finished bursts, and returns whether there are any to deliver.
    pub(super) fn collect(&mut self) -> bool {
        self.ready.extend(std::iter::from_fn(|| self.splitter.poll_burst()));
        !self.ready.is_empty()
    }

    pub(super) fn deliver(&mut self) {
        for (index, burst) in self.ready.drain(..) {
            let output = self.outputs.get(index).and_then(Option::as_ref);
            output.expect("a sensor without an output is down, and is given no packet").send(burst);
        }
    }

    /// Writes the true totals of the shunted flows that have ended.
    pub(super) fn log_shunted(&mut self) -> weir_io::Result<()> {
        self.shunt_log.as_ref().map_or(Ok(()), |log| log.write(std::iter::from_fn(|| self.splitter.poll_totals())))
    }

    pub(super) fn counters(&self) -> GroupCounters {
        GroupCounters { splitter: self.splitter.counters(), triage: self.splitter.triage_counters(), ..self.counters }
    }
}

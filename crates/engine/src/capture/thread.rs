//! A capture thread: it reads batches from one source and runs every group's pipeline over each.
//!
//! Packets cost it nothing beyond the splitters' own work. Commands, clocks and counters are handled once a batch.

use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use weir_io::{Read, Source, SourceStats};
use weir_packet::{Frame, Time};
use weir_splitter::{FlowSummary, Pressure};

use super::kernel_shunt::KernelShunt;
use super::pipeline::{GroupCounters, GroupId, Pipeline, Routes, Setup};
use crate::bundled::Bundled;
use crate::error::Result;
use crate::mode::Mode;

use super::backlog::Backlog;
use crate::summary::CaptureSummary;
use crate::threads::lock;

/// The longest wait for packets, and so the longest that a command or a counter is late.
const POLL: Duration = Duration::from_millis(50);
/// The same on a silent link, where waking is all that the thread costs. A frame ends the wait at once.
const IDLE_POLL: Duration = Duration::from_millis(250);
/// A link is silent after this many reads in a row that brought no frame and no request.
const SILENT_READS: u32 = 4;
/// A pipe that gives nothing for this long has gone quiet.
const QUIET_PIPE: Duration = Duration::from_millis(100);
/// Live frames older than this carry the times of a recording, as those from a ring can.
const MAX_FRAME_AGE: Duration = Duration::from_secs(5);
/// At the end of a live run, how long released flows may take to reach their sensors at their pace, and each step of that.
const LAST_REPLAYS: (Duration, Duration) = (Duration::from_secs(10), Duration::from_millis(5));
/// How many of its largest flows each group reports.
pub(crate) const LARGEST_FLOWS: usize = 10;

/// A change, applied between two batches.
#[derive(Clone)]
pub(crate) enum Command {
    /// Adds a group, or changes one and keeps its flows.
    Configure(GroupId, Box<Setup>, Routes),
    /// Changes where a group sends.
    Route(GroupId, Routes),
    /// Delivers what a group holds, and gives it no more packets. Its counters are final from then on.
    Close(GroupId),
    /// Forgets a closed group.
    Remove(GroupId),
    /// From now on, tell these bundled sensors what the source is like, and keep to their CPU budget.
    Attach(Arc<Bundled>),
    /// How each of a group's sensors keeps up, in the order of its routes.
    Pressure(GroupId, Vec<Pressure>),
    /// Asks for each group's largest flows.
    LargestFlows(Sender<Vec<(GroupId, FlowSummary)>>),
}

/// A capture thread's counters, all from one instant.
#[derive(Clone, Default)]
pub(super) struct Report {
    pub(super) capture: CaptureSummary,
    pub(super) groups: Vec<(GroupId, GroupCounters)>,
    pub(super) commands_applied: u64,
    /// When the thread last did its housekeeping.
    pub(super) at: Option<Instant>,
}

/// What one capture thread reads.
pub(crate) struct Input {
    pub(crate) source: Box<dyn Source>,
    pub(crate) kernel_shunt: Option<KernelShunt>,
    /// How often a live source has a batch while frames keep coming.
    pub(crate) batch_timeout: Duration,
    pub(crate) backlog: Backlog,
}

pub(super) struct CaptureThread {
    kernel_shunt: Option<KernelShunt>,
    batch_timeout: Duration,
    backlog: Backlog,
    commands: Receiver<Command>,
    commands_applied: u64,
    pipelines: Vec<Pipeline>,
    report: Arc<Mutex<Report>>,
    counts: CaptureSummary,
    mode: Mode,
    bundled: Option<Arc<Bundled>>,
}

impl CaptureThread {
    /// Reads `input` to its end. Whatever ends the reading, what has been read is delivered.
    pub(super) fn run(input: Input, commands: Receiver<Command>, report: Arc<Mutex<Report>>, mode: Mode) -> Result<()> {
        let Input { mut source, kernel_shunt, batch_timeout, backlog } = input;
        let counts = CaptureSummary::default();
        let mut thread = Self {
            kernel_shunt,
            batch_timeout,
            backlog,
            commands,
            commands_applied: 0,
            pipelines: Vec::new(),
            report,
            counts,
            mode,
            bundled: None,
        };
        let read = thread.read_all(&mut *source);
        thread.withdraw_from_kernel();
        for pipeline in &mut thread.pipelines {
            pipeline.splitter.finish();
        }
        thread.finish_replays();
        read.and(thread.keep_house(&mut *source))
    }

    fn read_all(&mut self, source: &mut dyn Source) -> Result<()> {
        let mut next_housekeeping = Instant::now();
        // How far the frames' clock is behind the machine's.
        let mut lag = Duration::ZERO;
        let mut idle_since = None;
        let mut is_busy = false;
        let mut empty_reads = 0u32;
        loop {
            let live = source.is_live();
            let longest = if empty_reads < SILENT_READS { POLL } else { IDLE_POLL };
            let timeout = if live { self.until_deadline(weir_io::now() - lag, is_busy).min(longest) } else { POLL };
            let read = source.read_shared(timeout);
            // A change that was made during the wait holds for the frames that ended it.
            let had_requests = self.apply_commands();
            let (read, chunk) = read?;
            is_busy = matches!(read, Read::Frames([_, ..]));
            empty_reads = if is_busy || had_requests { 0 } else { empty_reads.saturating_add(1) };
            match read {
                Read::Frames(frames @ [.., last]) => {
                    idle_since = None;
                    self.counts.packets += frames.len() as u64;
                    self.counts.bytes += frames.iter().map(|frame| frame.data.len() as u64).sum::<u64>();
                    if live {
                        let age = weir_io::now() - last.time;
                        lag = Some(age).filter(|age| *age > MAX_FRAME_AGE).unwrap_or_default();
                        self.report_backlog(frames, age - lag);
                    }
                    if let Some(shunt) = &mut self.kernel_shunt {
                        shunt.handle_frames(frames, &mut self.pipelines);
                    } else {
                        for pipeline in &mut self.pipelines {
                            pipeline.splitter.set_chunk(chunk);
                            pipeline.handle_frames(frames);
                            pipeline.splitter.set_chunk(None);
                        }
                    }
                }
                // A batch that `capture.bpf` has emptied carries no time, so it counts as silence.
                Read::Frames([]) | Read::Idle if live => {
                    let now = weir_io::now() - lag;
                    if let Some(shunt) = &mut self.kernel_shunt {
                        shunt.handle_silence(now, &mut self.pipelines);
                    }
                    for pipeline in &mut self.pipelines {
                        pipeline.report_room();
                        pipeline.splitter.handle_timeout(now);
                    }
                }
                // The packet clock of a stalled pipe stands still, so no timeout would ever release what is held.
                Read::Idle if idle_since.get_or_insert_with(Instant::now).elapsed() >= QUIET_PIPE => {
                    for pipeline in &mut self.pipelines {
                        pipeline.splitter.flush();
                    }
                }
                Read::Frames([]) | Read::Idle => {}
                Read::End => return Ok(()),
            }
            if let Some(shunt) = &mut self.kernel_shunt {
                shunt.handle_requests(&mut self.pipelines);
                shunt.collect_counts(&mut self.pipelines, Instant::now());
            }
            // The sensor must hear of offloading before it gets the frames that showed it.
            if let Some(bundled) = self.bundled.as_ref().filter(|bundled| is_busy && bundled.watches_for_offloading())
                && source.stats().offloaded_checksums
            {
                bundled.note_offloading();
            }
            self.deliver();
            if Instant::now() >= next_housekeeping {
                self.keep_house(source)?;
                if let Some(budget) = self.bundled.as_ref().and_then(|bundled| bundled.budget.as_ref()) {
                    budget.pace_capture();
                }
                next_housekeeping = Instant::now() + POLL;
            }
        }
    }

    /// Tells triage how the thread and the sinks keep up, before it has `frames`, the last of which is `age` old.
    fn report_backlog(&mut self, frames: &[Frame<'_>], age: Duration) {
        if self.pipelines.iter().any(|pipeline| pipeline.has_triage) {
            let is_behind = self.backlog.handle_frames(frames, age);
            for pipeline in &mut self.pipelines {
                pipeline.splitter.report_backlog(is_behind);
                pipeline.report_room();
            }
        }
    }

    /// Lets the flows that triage has released reach their sensors.
    fn finish_replays(&mut self) {
        let began = Instant::now();
        while self.pipelines.iter().any(|pipeline| pipeline.splitter.is_replaying()) && began.elapsed() < LAST_REPLAYS.0
        {
            self.deliver();
            std::thread::sleep(LAST_REPLAYS.1);
            for pipeline in &mut self.pipelines {
                pipeline.report_room();
                if let Some(due) = pipeline.splitter.next_deadline() {
                    pipeline.splitter.handle_timeout(due);
                }
            }
        }
        for pipeline in &mut self.pipelines {
            pipeline.splitter.flush();
        }
    }

    /// On a busy link the next batch runs the timers. Waking for each one before it would cost more than the packets do.
    fn until_deadline(&self, now: Time, is_busy: bool) -> Duration {
        let least = Duration::from_millis(1) + if is_busy { self.batch_timeout } else { Duration::ZERO };
        let deadline = self.pipelines.iter().filter_map(|pipeline| pipeline.splitter.next_deadline()).min();
        deadline.map_or(Duration::MAX, |deadline| (deadline - now).max(least))
    }

    /// Counters go first, so that no sink is ever seen to have delivered a packet that has not come in.
    fn deliver(&mut self) {
        let mut has_bursts = false;
        for pipeline in &mut self.pipelines {
            has_bursts |= pipeline.collect();
        }
        if !has_bursts {
            return;
        }
        self.publish();
        for pipeline in &mut self.pipelines {
            pipeline.deliver();
        }
    }

    fn withdraw_from_kernel(&mut self) {
        if let Some(shunt) = &mut self.kernel_shunt {
            shunt.withdraw_all(&mut self.pipelines);
        }
    }

    fn publish(&mut self) {
        let dropped = self.kernel_shunt.as_mut().map(KernelShunt::take_dropped).unwrap_or_default();
        self.counts.packets += dropped.packets;
        self.counts.bytes += dropped.bytes;
        let mut report = lock(&self.report);
        report.capture = self.counts.clone();
        report.commands_applied = self.commands_applied;
        report.groups.clear();
        report.groups.extend(self.pipelines.iter().map(|pipeline| (pipeline.id, pipeline.counters())));
    }

    /// The work that need not be done for each batch.
    fn keep_house(&mut self, source: &mut dyn Source) -> Result<()> {
        let SourceStats { bpf_filtered, dropped, malformed, .. } = source.stats();
        for pipeline in &mut self.pipelines {
            pipeline.count_missed(bpf_filtered - self.counts.filtered, dropped - self.counts.dropped);
        }
        self.counts.filtered = bpf_filtered;
        self.counts.dropped = dropped;
        self.counts.malformed = malformed;
        if let Some(bundled) = &self.bundled {
            bundled.set_real_time(source.is_live());
        }
        self.deliver();
        self.publish();
        lock(&self.report).at = Some(Instant::now());
        let logged = self.pipelines.iter_mut().map(Pipeline::log_shunted).fold(Ok(()), Result::and);
        self.pipelines.iter().try_for_each(|pipeline| pipeline.screen.take_error())?;
        source.check_rereads()?;
        // A service outlives a full disk, and the log counts the lines that it loses.
        if self.mode == Mode::Job { Ok(logged?) } else { Ok(()) }
    }

    /// Returns whether any command was more than the report of pressure that each tick sends.
    fn apply_commands(&mut self) -> bool {
        let mut had_requests = false;
        while let Ok(command) = self.commands.try_recv() {
            had_requests |= !matches!(command, Command::Pressure(..));
            self.apply(command);
            self.commands_applied += 1;
        }
        had_requests
    }

    fn apply(&mut self, command: Command) {
        if matches!(command, Command::Configure(..) | Command::Route(..) | Command::Close(_)) {
            self.withdraw_from_kernel();
        }
        match command {
            Command::Configure(id, setup, routes) => {
                if let Some(pipeline) = self.pipeline(id) {
                    pipeline.configure(*setup);
                    self.deliver();
                    self.route(id, routes);
                } else {
                    let mut pipeline = Pipeline::new(id, *setup, routes);
                    pipeline.splitter.set_kernel_shunt(self.kernel_shunt.is_some());
                    self.pipelines.push(pipeline);
                }
            }
            Command::Route(id, routes) => self.route(id, routes),
            Command::Close(id) => {
                if let Some(pipeline) = self.pipeline(id) {
                    pipeline.close();
                    self.deliver();
                }
            }
            Command::Remove(id) => self.pipelines.retain(|pipeline| pipeline.id != id),
            Command::Attach(bundled) => self.bundled = Some(bundled),
            Command::Pressure(id, pressures) => {
                let Some(pipeline) = self.pipeline(id) else { return };
                for (index, pressure) in pressures.into_iter().enumerate() {
                    pipeline.splitter.report_pressure(index, pressure);
                }
            }
            Command::LargestFlows(reply) => {
                let largest = |it: &Pipeline| std::iter::repeat(it.id).zip(it.splitter.largest_flows(LARGEST_FLOWS));
                let _too_late = reply.send(self.pipelines.iter().flat_map(largest).collect());
            }
        }
    }

    /// What the change of members releases goes to the old outputs, before they are let go of.
    fn route(&mut self, id: GroupId, routes: Routes) {
        let Some(index) = self.pipelines.iter().position(|pipeline| pipeline.id == id) else { return };
        self.pipelines[index].splitter.set_members(&routes.members);
        self.deliver();
        self.pipelines[index].outputs = routes.outputs;
    }

    fn pipeline(&mut self, id: GroupId) -> Option<&mut Pipeline> {
        self.pipelines.iter_mut().find(|pipeline| pipeline.id == id)
    }
}

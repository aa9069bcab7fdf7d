//! A capture thread: it reads batches from one source and runs every group's lane over each.
//!
//! Packets cost it nothing beyond the splitters' own work. Commands, clocks and counters are handled once a batch.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use weir_io::{Read, Source, SourceStats};
use weir_packet::Time;
use weir_splitter::{FlowSummary, Pressure};

use crate::budget::Budget;
use crate::bundled::{Bundled, FileFeed};
use crate::crew::{Crew, Done};
use crate::lane::{Lane, LaneCounters, LaneId, Routes, Setup};
use crate::{CaptureSummary, Mode, Result, lock};

/// The longest wait for packets, and so the longest that a command or a counter is late.
const POLL: Duration = Duration::from_millis(50);
/// A pipe that gives nothing for this long has gone quiet.
const QUIET_PIPE: Duration = Duration::from_millis(100);
/// Live frames older than this carry the times of a recording, as those from a ring can.
const MAX_FRAME_AGE: Duration = Duration::from_secs(5);
/// How many of its largest flows each lane reports.
pub(crate) const LARGEST_FLOWS: usize = 10;

/// A change, applied between two batches.
#[derive(Clone)]
pub(crate) enum Command {
    /// Adds a lane, or changes one and keeps its flows.
    Plan(LaneId, Option<Box<Setup>>, Routes),
    Remove(LaneId),
    /// From now on, tell these bundled sensors if the source shows offloading, and keep to their CPU budget.
    Watch(Arc<Bundled>),
    /// By slot.
    Pressure(LaneId, Vec<Pressure>),
    Survey(Sender<Vec<(LaneId, FlowSummary)>>),
}

/// A capture thread's counters, all from one instant.
#[derive(Clone, Default)]
pub(crate) struct Report {
    pub(crate) capture: CaptureSummary,
    pub(crate) lanes: Vec<(LaneId, LaneCounters)>,
    pub(crate) at: Option<Instant>,
}

/// The engine's handle on its capture threads.
#[derive(Default)]
pub(crate) struct Captures {
    threads: Vec<(Sender<Command>, Arc<Mutex<Report>>, Done)>,
}

impl Captures {
    pub(crate) fn add(&mut self, source: Box<dyn Source>, cpu: Option<usize>, mode: Mode, crew: &mut Crew) {
        let (sender, commands) = channel();
        let report = Arc::<Mutex<Report>>::default();
        let (lanes, counts) = Default::default();
        let thread =
            Thread { source, commands, lanes, report: report.clone(), counts, mode, watcher: None, budget: None };
        let done = crew.spawn("weir-capture", move || {
            cpu.map(weir_io::process::pin_thread).transpose()?;
            thread.run()
        });
        self.threads.push((sender, report, done));
    }

    /// Adds a bundled sensor that reads `source` itself.
    pub(crate) fn add_sensor(&mut self, source: Box<dyn Source>, bundled: Arc<Bundled>, crew: &mut Crew) {
        let (report, mut files) = (Arc::<Mutex<Report>>::default(), FileFeed::new(source));
        let published = report.clone();
        let done = crew.spawn("weir-worker", move || {
            bundled.run(Box::new(|patience| {
                let next = files.next(patience);
                lock(&published).capture = files.counts.clone();
                next
            }))
        });
        self.threads.push((channel().0, report, done));
    }

    pub(crate) fn send(&self, command: &Command) {
        for (sender, ..) in &self.threads {
            let _ended = sender.send(command.clone());
        }
    }

    pub(crate) fn reports(&self) -> Vec<Report> {
        self.threads.iter().map(|(_, report, _)| lock(report).clone()).collect()
    }

    /// How long the least lively thread has not been heard from.
    pub(crate) fn silence(&self) -> Duration {
        let running = self.threads.iter().filter(|(.., done)| !done.get());
        running.filter_map(|(_, report, _)| lock(report).at).map(|at| at.elapsed()).max().unwrap_or_default()
    }

    pub(crate) fn are_done(&self) -> bool {
        self.threads.iter().all(|(.., done)| done.get())
    }
}

struct Thread {
    source: Box<dyn Source>,
    commands: Receiver<Command>,
    lanes: Vec<Lane>,
    report: Arc<Mutex<Report>>,
    counts: CaptureSummary,
    mode: Mode,
    watcher: Option<Arc<Bundled>>,
    budget: Option<Arc<Budget>>,
}

impl Thread {
    /// Whatever ends the reading, what has been read is delivered.
    fn run(mut self) -> Result<()> {
        let read = self.read_all();
        self.lanes.iter_mut().for_each(|lane| lane.splitter.finish());
        read.and(self.tidy())
    }

    fn read_all(&mut self) -> Result<()> {
        let live = self.source.is_live();
        let mut next_tidy = Instant::now();
        // How far the frames' clock is behind ours.
        let mut lag = Duration::ZERO;
        let mut idle_since = None;
        loop {
            while let Ok(command) = self.commands.try_recv() {
                self.obey(command);
            }
            let timeout = if live { self.until_deadline(weir_io::now() - lag) } else { POLL };
            match self.source.read(timeout)? {
                Read::Frames(frames) => {
                    idle_since = None;
                    self.counts.packets += frames.len() as u64;
                    self.counts.bytes += frames.iter().map(|frame| frame.data.len() as u64).sum::<u64>();
                    self.lanes.iter_mut().for_each(|lane| lane.handle_frames(frames));
                    if let Some(last) = frames.last().filter(|_| live) {
                        lag = Some(weir_io::now() - last.time).filter(|age| *age > MAX_FRAME_AGE).unwrap_or_default();
                    }
                }
                Read::Idle if live => {
                    let now = weir_io::now() - lag;
                    self.lanes.iter_mut().for_each(|lane| lane.splitter.handle_timeout(now));
                }
                // Its packets' clock has stopped, so no timeout would ever pass.
                Read::Idle if idle_since.get_or_insert_with(Instant::now).elapsed() >= QUIET_PIPE => {
                    self.lanes.iter_mut().for_each(|lane| lane.splitter.flush());
                }
                Read::Idle => {}
                Read::End => return Ok(()),
            }
            self.deliver();
            if Instant::now() >= next_tidy {
                self.tidy()?;
                self.budget.iter().for_each(|budget| budget.pace_capture());
                next_tidy = Instant::now() + POLL;
            }
        }
    }

    fn until_deadline(&self, now: Time) -> Duration {
        let deadline = self.lanes.iter().filter_map(|lane| lane.splitter.next_deadline()).min();
        deadline.map_or(POLL, |deadline| (deadline - now).clamp(Duration::from_millis(1), POLL))
    }

    /// Counters go first, so that no sink is ever seen to have delivered a packet that has not come in.
    fn deliver(&mut self) {
        if self.lanes.iter_mut().fold(false, |any, lane| any | lane.collect()) {
            self.publish();
            if let Some(bundled) = self.watcher.take_if(|_| self.source.stats().offloaded_checksums) {
                bundled.note_offloading();
            }
            self.lanes.iter_mut().for_each(Lane::deliver);
        }
    }

    fn publish(&self) {
        let mut report = lock(&self.report);
        report.capture = self.counts.clone();
        report.lanes.clear();
        report.lanes.extend(self.lanes.iter().map(|lane| (lane.id, lane.counters())));
    }

    /// The work that need not be done for each batch.
    fn tidy(&mut self) -> Result<()> {
        let SourceStats { bpf_filtered, dropped, malformed, .. } = self.source.stats();
        for lane in &mut self.lanes {
            lane.count_missed(bpf_filtered - self.counts.filtered, dropped - self.counts.dropped);
        }
        (self.counts.filtered, self.counts.dropped, self.counts.malformed) = (bpf_filtered, dropped, malformed);
        self.deliver();
        self.publish();
        lock(&self.report).at = Some(Instant::now());
        let logged = self.lanes.iter_mut().map(Lane::log_shunted).fold(Ok(()), Result::and);
        // A service outlives a full disk, and the log counts the lines that it loses.
        if self.mode == Mode::Job { Ok(logged?) } else { Ok(()) }
    }

    fn obey(&mut self, command: Command) {
        let position = |id| self.lanes.iter().position(|lane| lane.id == id);
        match command {
            Command::Plan(id, setup, routes) => match position(id) {
                Some(i) => {
                    if let Some(setup) = setup {
                        self.lanes[i].configure(*setup);
                        self.deliver();
                    }
                    self.lanes[i].set_members(&routes.members);
                    self.deliver();
                    self.lanes[i].set_inlets(routes.inlets);
                }
                None => self.lanes.extend(setup.map(|setup| Lane::new(id, *setup, routes))),
            },
            Command::Watch(bundled) => (self.budget, self.watcher) = (bundled.budget.clone(), Some(bundled)),
            Command::Remove(id) => self.lanes.retain(|lane| lane.id != id),
            Command::Pressure(id, pressures) => {
                if let Some(i) = position(id) {
                    for (slot, pressure) in pressures.into_iter().enumerate() {
                        self.lanes[i].splitter.report_pressure(slot, pressure);
                    }
                }
            }
            Command::Survey(reply) => {
                let largest = |lane: &Lane| std::iter::repeat(lane.id).zip(lane.splitter.largest_flows(LARGEST_FLOWS));
                let _too_late = reply.send(self.lanes.iter().flat_map(largest).collect());
            }
        }
    }
}

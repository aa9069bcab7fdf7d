//! The engine's side of the capture threads: commands go to them, and reports come back.

use std::cell::Cell;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use weir_io::Source;

use super::pipeline::{GroupCounters, GroupId};
use super::thread::{CaptureThread, Command, Input, Report};
use crate::bundled::{Bundled, FileFeed, run_sensor};
use crate::error::Result;
use crate::mode::Mode;
use crate::summary::CaptureSummary;
use crate::threads::{ThreadHandle, Threads, lock};

#[derive(Default)]
pub(crate) struct Captures {
    threads: Vec<Capture>,
    commands_sent: Cell<u64>,
}

struct Capture {
    commands: Sender<Command>,
    report: Arc<Mutex<Report>>,
    thread: ThreadHandle,
}

impl Captures {
    /// Adds a capture thread. All must be added before the first command is sent.
    pub(crate) fn add(&mut self, input: Input, cpu: Option<usize>, mode: Mode, threads: &mut Threads) {
        let (commands, inbox) = channel();
        let report = Arc::<Mutex<Report>>::default();
        let published = report.clone();
        let thread = threads.spawn("weir-capture", move || -> Result<()> {
            cpu.map(weir_io::process::pin_thread).transpose()?;
            CaptureThread::run(input, inbox, published, mode)
        });
        self.threads.push(Capture { commands, report, thread });
    }

    /// Adds a bundled sensor that reads `source` itself, and takes no commands.
    pub(crate) fn add_sensor(&mut self, source: Box<dyn Source>, bundled: Arc<Bundled>, threads: &mut Threads) {
        let report = Arc::<Mutex<Report>>::default();
        let published = report.clone();
        let mut files = FileFeed::new(source, bundled.config.flow.memory.0);
        let thread = threads.spawn("weir-worker", move || {
            let feed = |patience| {
                let next = files.next(patience);
                lock(&published).capture = files.counts.clone();
                next
            };
            run_sensor(&bundled, Box::new(feed), None)
        });
        self.threads.push(Capture { commands: channel().0, report, thread });
    }

    /// Sends a command to every thread, and returns its number for [`Reports::include`].
    pub(crate) fn send(&self, command: &Command) -> u64 {
        for capture in &self.threads {
            let _ended = capture.commands.send(command.clone());
        }
        self.commands_sent.set(self.commands_sent.get() + 1);
        self.commands_sent.get()
    }

    pub(crate) fn reports(&self) -> Reports {
        Reports(self.threads.iter().map(|capture| lock(&capture.report).clone()).collect())
    }

    /// The longest time for which a running thread has not reported.
    pub(crate) fn silence(&self) -> Duration {
        let running = self.threads.iter().filter(|capture| !capture.thread.is_done());
        running.filter_map(|capture| lock(&capture.report).at).map(|at| at.elapsed()).max().unwrap_or_default()
    }

    pub(crate) fn are_done(&self) -> bool {
        self.threads.iter().all(|capture| capture.thread.is_done())
    }
}

/// The latest report of each capture thread.
pub(crate) struct Reports(Vec<Report>);

impl Reports {
    /// Whether every thread had applied the command with this number when it made its report.
    pub(crate) fn include(&self, command: u64) -> bool {
        self.0.iter().all(|report| report.commands_applied >= command)
    }

    /// One group's counters, over all threads.
    pub(crate) fn group(&self, id: GroupId) -> GroupCounters {
        let mut sum = GroupCounters::default();
        for (_, part) in self.0.iter().flat_map(|report| &report.groups).filter(|(group, _)| *group == id) {
            sum.merge(part);
        }
        sum
    }

    /// What the sources delivered, over all threads.
    pub(crate) fn capture(&self) -> CaptureSummary {
        let mut sum = CaptureSummary::default();
        for Report { capture, .. } in &self.0 {
            sum.packets += capture.packets;
            sum.bytes += capture.bytes;
            sum.dropped += capture.dropped;
            sum.filtered += capture.filtered;
            sum.malformed += capture.malformed;
        }
        sum
    }
}

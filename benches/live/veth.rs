//! The live splitter between two veth pairs.
//!
//! On veth the copy into the receive ring is made by the sender, and is in nobody's figure here. Delivery to the far
//! end of the outgoing pair is made by the forwarder, and is in both figures.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use weir_io::process::children_cpu_time;
use weir_io::{CaptureConfig, FileSource, IfaceSink, Stop, WhenFull, net, open_live};
use weir_tests::hosts::{Host, Pace, Replayed, host, weir_on};
use weir_tests::{Process, Summary, scratch};

use crate::{ROUNDS, bare, median, mpps};

/// How much of the capture is replayed: two million of the smallest frames.
const REPLAYED_BYTES: u64 = 152_000_000;
/// No frame has to be cut.
const MTU: u32 = 65_535;
/// A rate that both forwarders keep up with on any machine.
const STEADY: Pace = Pace::PacketsPerSecond(400e3);

struct Bed {
    sender: Host,
    middle: Host,
    _sensor: Host,
    folder: tempfile::TempDir,
    capture: PathBuf,
}

struct Run {
    offered: Replayed,
    summary: Summary,
    cpu: Duration,
}

impl Bed {
    fn new(whole: &Path) -> Self {
        let (sender, middle, sensor, folder) = (host(), host(), host(), scratch());
        sender.connect("out", &middle, "tap", MTU).and_then(|()| middle.connect("to", &sensor, "in", MTU)).unwrap();
        let capture = folder.path().join("part.pcap");
        io::copy(&mut File::open(whole).unwrap().take(REPLAYED_BYTES), &mut File::create(&capture).unwrap()).unwrap();
        Self { sender, middle, _sensor: sensor, folder, capture }
    }

    fn replay(&self, pace: Pace) -> Replayed {
        let mut source = FileSource::open(&[&self.capture], None, &Stop::default()).unwrap();
        let mut sink = self.sender.run(|| IfaceSink::open("out", None, WhenFull::Wait(Stop::default()))).unwrap();
        net::replay(&mut source, &mut sink, pace).unwrap()
    }

    /// The CPU time is that of the whole process, from start to exit.
    fn split(&self, options: &str, pace: Pace) -> Run {
        let (before, summary) = (children_cpu_time(), self.folder.path().join("summary.json"));
        let mut command = weir_on(&self.middle);
        let mut weir =
            Process::spawn(command.args(["split", "-i", "tap", "--summary"]).arg(&summary).args(options.split(' ')));
        weir.wait_for("capturing from");
        let offered = self.replay(pace);
        weir.stop();
        Run { offered, summary: Summary::read(summary), cpu: children_cpu_time() - before }
    }

    /// The same span is timed, from opening the ring to closing it.
    fn bare(&self, pace: Pace) -> f64 {
        let (stop, (opened, is_open)) = (Stop::default(), std::sync::mpsc::channel());
        let forward = || {
            let mut source = open_live(&["tap"], &CaptureConfig::default(), None, 1, &stop)?.remove(0);
            opened.send(()).unwrap();
            let sent = bare::forward(&mut *source, &bare::raw_socket("to"));
            drop(source);
            Ok(mpps(sent, weir_io::process::thread_cpu_time()))
        };
        thread::scope(|scope| {
            let forwarding = scope.spawn(|| self.middle.run(forward).unwrap());
            is_open.recv().unwrap();
            self.replay(pace);
            stop.request();
            forwarding.join().unwrap()
        })
    }
}

/// Packets per CPU second of the splitter with default stages, against the bare loop.
pub(crate) fn forward(capture: &Path) {
    let bed = Bed::new(capture);
    let round = |_| {
        let (bare, Run { summary, cpu, .. }) = (bed.bare(STEADY), bed.split("--to iface:to", STEADY));
        let (sent, filtered) = (summary.count("packets_out"), summary.count("filtered"));
        let (handled, sent) = (mpps(sent + filtered, cpu), mpps(sent, cpu));
        println!("bare loop {bare:.2}, splitter {handled:.2} handled and {sent:.2} sent, Mpps per core");
        (handled / bare, sent / bare)
    };
    let (handled, sent): (Vec<_>, Vec<_>) = (0..2 * ROUNDS - 1).map(round).unzip();
    println!(
        "splitter against the bare loop: {:.0}% handled, {:.0}% sent",
        100.0 * median(handled),
        100.0 * median(sent)
    );
}

/// The highest rate at which nothing is dropped or shed, and what a core does at that rate.
pub(crate) fn loss_free(capture: &Path) {
    let bed = Bed::new(capture);
    for (sink, threads) in [("null", 1), ("null", 2), ("iface:to", 1), ("iface:to", 2)] {
        let options = format!("--to {sink} --set capture.threads={threads} --set overload.shed=false");
        let (mut pace, mut runs) = (Pace::Unlimited, Vec::new());
        while runs.len() < ROUNDS {
            let run = bed.split(&options, pace);
            if run.summary.count("dropped") == 0 {
                runs.push(run);
            } else {
                pace = Pace::PacketsPerSecond(0.85e6 * mpps(run.offered.packets, run.offered.elapsed));
                runs.clear();
            }
        }
        let rates = |time: fn(&Run) -> Duration| {
            let rate = median(runs.iter().map(|run| mpps(run.offered.packets, time(run))));
            let Replayed { packets, bytes, .. } = runs[0].offered;
            format!("{rate:.2} Mpps, {:.2} Gbit/s", rate * 8e-3 * bytes as f64 / packets as f64)
        };
        let limit = if pace == Pace::Unlimited { " (all that the sender can)" } else { "" };
        let (offered, per_core) = (rates(|run| run.offered.elapsed), rates(|run| run.cpu));
        println!("to {sink}, {threads} capture thread(s): no loss at {offered}{limit}; per core {per_core}");
    }
}

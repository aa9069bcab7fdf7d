//! A sender, a forwarder and a sensor's host, joined by two veth pairs.
//!
//! On veth the copy into the receive ring is made by the sender, and is in nobody's figure here. Delivery to the far
//! end of the outgoing pair is made by the forwarder, and is in every figure.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use weir_io::process::{children_cpu_time, thread_cpu_time};
use weir_io::{FileSource, IfaceSink, Stop, WhenFull, net};
use weir_tests::hosts::{Host, Pace, Replayed, host};
use weir_tests::{Process, Summary, scratch, weir_path};

use crate::mpps;

/// How much of the capture is replayed: two million of the smallest frames.
const REPLAYED_BYTES: u64 = 152_000_000;

/// `out` leads to the forwarder's `tap`, and the forwarder's `to` leads to the sensor.
pub(crate) struct Bed {
    sender: Host,
    pub(crate) middle: Host,
    _sensor: Host,
    pub(crate) folder: tempfile::TempDir,
    capture: PathBuf,
}

pub(crate) struct Run {
    pub(crate) offered: Replayed,
    pub(crate) summary: Summary,
    /// That of the whole process, from start to exit.
    pub(crate) cpu: Duration,
    /// The part of it from just before the first packet to just after the last.
    pub(crate) cpu_under_load: Duration,
}

impl Bed {
    pub(crate) fn new(whole: &Path, mtu: u32) -> Self {
        let (sender, middle, sensor, folder) = (host(), host(), host(), scratch());
        sender.connect("out", &middle, "tap", mtu).and_then(|()| middle.connect("to", &sensor, "in", mtu)).unwrap();
        let capture = folder.path().join("part.pcap");
        io::copy(&mut File::open(whole).unwrap().take(REPLAYED_BYTES), &mut File::create(&capture).unwrap()).unwrap();
        Self { sender, middle, _sensor: sensor, folder, capture }
    }

    fn replay(&self, pace: Pace) -> Replayed {
        let mut source = FileSource::open(&[&self.capture], None, &Stop::default()).unwrap();
        let mut sink = self.sender.run(|| IfaceSink::open("out", None, WhenFull::Wait(Stop::default()))).unwrap();
        net::replay(&mut source, &mut sink, pace).unwrap()
    }

    pub(crate) fn split(&self, options: &str, pace: Pace) -> Run {
        self.split_with(weir_path(), options, pace)
    }

    pub(crate) fn split_with(&self, program: &Path, options: &str, pace: Pace) -> Run {
        let (before, summary) = (children_cpu_time(), self.folder.path().join("summary.json"));
        let mut command = self.middle.command(program);
        let mut weir =
            Process::spawn(command.args(["split", "-i", "tap", "--summary"]).arg(&summary).args(options.split(' ')));
        weir.wait_for("capturing from");
        thread::sleep(Duration::from_millis(200));
        let ready = exact_cpu_time(&weir);
        let offered = self.replay(pace);
        thread::sleep(Duration::from_millis(200));
        let cpu_under_load = exact_cpu_time(&weir) - ready;
        weir.stop();
        Run { offered, summary: Summary::read(summary), cpu: children_cpu_time() - before, cpu_under_load }
    }

    /// Millions of packets per CPU second of `forward`, from opening its sockets to closing them. It calls its second
    /// argument when it is ready, runs until it is stopped, and returns the number of frames that it sent.
    pub(crate) fn bare(&self, pace: Pace, forward: impl FnOnce(&Stop, &dyn Fn()) -> u64 + Send) -> f64 {
        let (stop, (opened, is_open)) = (Stop::default(), std::sync::mpsc::channel());
        let timed = || Ok(mpps(forward(&stop, &|| opened.send(()).unwrap()), thread_cpu_time()));
        thread::scope(|scope| {
            let forwarding = scope.spawn(|| self.middle.run(timed).unwrap());
            is_open.recv().unwrap();
            self.replay(pace);
            stop.request();
            forwarding.join().unwrap()
        })
    }
}

fn exact_cpu_time(process: &Process) -> Duration {
    let clock = nix::time::ClockId::pid_cpu_clock_id(nix::unistd::Pid::from_raw(process.id() as i32));
    clock.and_then(|clock| clock.now()).unwrap().into()
}

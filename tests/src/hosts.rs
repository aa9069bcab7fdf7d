//! Test hosts: network namespaces that are linked to nothing but each other, and vanish when they are dropped.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

pub use weir_io::net::{Namespace as Host, Pace, Replayed};
use weir_io::{CaptureConfig, IfaceSink, Sink, Source, SourceStats, Stop, WhenFull};

use crate::traffic::{self, Record};

/// A new host, which owns the addresses of all test traffic.
pub fn host() -> Host {
    let host = bare_host();
    host.own_trace_ranges().unwrap();
    host
}

/// A new host without addresses, to be given its own with [`address`].
pub fn bare_host() -> Host {
    Host::new().unwrap()
}

/// A sender whose `out` is linked to the `tap` of a receiver.
pub fn pair() -> (Host, Host) {
    let (sender, receiver) = (host(), host());
    link(&sender, "out", &receiver, "tap");
    (sender, receiver)
}

/// Joins two hosts with a veth pair whose MTU is 1500.
pub fn link(a: &Host, a_name: &str, b: &Host, b_name: &str) {
    a.connect(a_name, b, b_name, 1500).unwrap();
    crate::wait_until("the link is up", || {
        a.interface(a_name).unwrap().is_up() && b.interface(b_name).unwrap().is_up()
    });
}

/// Gives an interface an address such as `192.0.2.1/24`.
pub fn address(host: &Host, interface: &str, address: &str) {
    let (address, prefix) = address.split_once('/').unwrap();
    host.interface(interface).unwrap().add_address(address.parse().unwrap(), prefix.parse().unwrap()).unwrap();
}

/// Runs a command line such as `ip link show` on a host, and returns its output.
#[track_caller]
pub fn configure(host: &Host, line: &str) -> String {
    let (program, arguments) = line.split_once(' ').unwrap();
    crate::run(host.command(program).args(arguments.split(' '))).success().stdout
}

/// A command that runs `weir` on a host.
pub fn weir_on(host: &Host) -> Command {
    host.command(crate::weir_path())
}

/// Sends `records` on one of a host's interfaces, and expects all of them to leave.
#[track_caller]
pub fn replay(host: &Host, interface: &str, records: &[Record], pace: Pace) -> Replayed {
    let mut sink = host.run(|| IfaceSink::open(interface, None, WhenFull::Wait(Stop::default()))).unwrap();
    let replayed = weir_io::net::replay(&mut traffic::source(records), &mut sink, pace).unwrap();
    sink.finish().unwrap();
    assert_eq!(sink.stats().packets, records.len() as u64, "{:?}", sink.stats());
    replayed
}

/// Records what a live source yields, on a thread of its own.
pub struct Listener {
    records: Arc<Mutex<Vec<Record>>>,
    stop: Stop,
    thread: Option<JoinHandle<SourceStats>>,
}

impl Listener {
    /// Listens on one of a host's interfaces.
    pub fn on(host: &Host, interface: &str) -> Self {
        Self::open(host, &[interface], &CaptureConfig::default(), None, 1).remove(0)
    }

    /// Listens on any live inputs, with one listener per capture thread.
    pub fn open(host: &Host, inputs: &[&str], config: &CaptureConfig, bpf: Option<&str>, threads: usize) -> Vec<Self> {
        let stop = Stop::default();
        let sources = host.run(|| weir_io::open_live(inputs, config, bpf, threads, &stop)).unwrap();
        sources.into_iter().map(|source| Self::start(source, stop.clone())).collect()
    }

    /// Listens on a source that `stop` ends.
    pub fn start(mut source: Box<dyn Source>, stop: Stop) -> Self {
        let records = Arc::<Mutex<Vec<Record>>>::default();
        let (shared, mut batch) = (records.clone(), Vec::new());
        let thread = thread::spawn(move || {
            while traffic::read_into(&mut *source, &mut batch) {
                shared.lock().unwrap().append(&mut batch);
            }
            source.stats()
        });
        Self { records, stop, thread: Some(thread) }
    }

    /// How many frames have come.
    pub fn count(&self) -> usize {
        self.records.lock().unwrap().len()
    }

    /// The frames so far.
    pub fn records(&self) -> Vec<Record> {
        self.records.lock().unwrap().clone()
    }

    /// Waits until at least `count` frames have come.
    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        crate::wait_until(&format!("{count} frames have come"), || self.count() >= count);
    }

    /// Stops, and returns everything that was sent before now. The kernel must have dropped nothing.
    #[track_caller]
    pub fn finish(self) -> Vec<Record> {
        let (records, stats) = self.finish_with_stats();
        assert_eq!(stats.dropped, 0, "the listener fell behind");
        records
    }

    /// Stops, and returns the frames and the source's counts.
    pub fn finish_with_stats(mut self) -> (Vec<Record>, SourceStats) {
        self.stop.request();
        let stats = self.thread.take().unwrap().join().unwrap();
        (self.records(), stats)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.request();
    }
}

//! `weir run` on test hosts.

mod af_xdp;
mod failover;
mod health;
mod inline;
mod kernel_shunt;
mod operate;
mod overload;
mod recorder;
mod reload;
mod triage;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;
use weir_packet::build::{self, Path};
use weir_tests::hosts::{Host, Listener, Pace, host, link, replay, weir_on};
use weir_tests::traffic::{Record, timed};
use weir_tests::{Finished, Process, Summary, run, scratch, wait_until};

/// A sender whose `out` is linked to the `tap` of the host that Weir runs on.
struct Site {
    sender: Host,
    host: Host,
    folder: TempDir,
}

impl Site {
    fn new() -> Self {
        let site = Self { sender: host(), host: host(), folder: scratch() };
        link(&site.sender, "out", &site.host, "tap");
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Links the interface `name` to a new host, and listens there.
    fn sensor(&self, name: &str) -> (Host, Listener) {
        let sensor = host();
        link(&self.host, name, &sensor, "in");
        let listener = Listener::on(&sensor, "in");
        (sensor, listener)
    }

    /// Writes the config. Its paths are relative to the site's folder.
    fn configure(&self, body: &str) {
        let capture = if body.contains("inline.") { "" } else { "capture.interfaces = ['tap']\n" };
        let head = "version = 1\ncontrol.socket = 'control.sock'\nlog.dir = 'logs'\ncapture.ring_size = '16MiB'\n";
        fs::write(self.path("weir.toml"), [head, capture, body].concat()).unwrap();
    }

    #[track_caller]
    fn start(&self, body: &str) -> Process {
        self.configure(body);
        let mut command = weir_on(&self.host);
        command.current_dir(self.folder.path()).args(["run", "-c", "weir.toml", "--summary", "summary.json"]);
        let mut weir = Process::spawn(&mut command);
        weir.wait_for("capturing from");
        weir
    }

    /// Stops Weir, and checks that its counters add up.
    #[track_caller]
    fn stop(&self, mut weir: Process) -> Summary {
        weir.stop();
        Summary::read(self.path("summary.json"))
    }

    /// Runs a subcommand that talks to the running Weir.
    fn ask(&self, arguments: &[&str]) -> Finished {
        run(weir_on(&self.host).current_dir(self.folder.path()).args(arguments).args(["--socket", "control.sock"]))
    }

    #[track_caller]
    fn status(&self) -> Value {
        serde_json::from_str(&self.ask(&["status", "--json"]).success().stdout).unwrap()
    }

    /// Waits until the sensors, in order, are in these states.
    #[track_caller]
    fn wait_for_states(&self, states: &[&str]) -> Value {
        self.wait_for(&format!("the sensors are {states:?}"), |status| {
            status["sensors"].as_array().unwrap().iter().map(|sensor| &sensor["state"]).eq(states)
        })
    }

    #[track_caller]
    fn wait_for(&self, what: &str, ready: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        wait_until(what, || {
            status = self.status();
            ready(&status)
        });
        status
    }

    /// Sends `records`, and waits until Weir has read them and holds nothing.
    #[track_caller]
    fn send(&self, records: &[Record]) {
        let total = self.status()["capture"]["packets"].as_u64().unwrap() + records.len() as u64;
        replay(&self.sender, "out", records, Pace::PacketsPerSecond(50_000.0));
        self.wait_for("the packets have passed", |status| status["capture"]["packets"] == total && status["held"] == 0);
    }

    /// The status code and body of a request to the default HTTP address.
    fn http(&self, method: &str, path: &str) -> (u16, String) {
        let mut stream = self.host.run(|| Ok(TcpStream::connect("127.0.0.1:9747").unwrap())).unwrap();
        write!(stream, "{method} {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }
}

/// One packet of each of `flows`, which says its flow and its `round`.
fn round(flows: std::ops::Range<u16>, round: u16) -> Vec<Record> {
    timed(flows.map(|flow| {
        let path = Path::new(&format!("10.128.0.1:{}", 20_000 + flow), "198.18.0.1:9000");
        path.udp(&[flow.to_be_bytes(), round.to_be_bytes()].concat())
    }))
}

/// The flow and round of a packet made by [`round`].
fn label((_, frame): &Record) -> (u16, u16) {
    let payload = build::decode(frame).payload();
    (u16::from_be_bytes([payload[0], payload[1]]), u16::from_be_bytes([payload[2], payload[3]]))
}

/// For each flow and round, the sensor that got it. No packet may have come twice.
fn destinations(sensors: &[Vec<Record>]) -> BTreeMap<(u16, u16), usize> {
    let all = sensors.iter().enumerate().flat_map(|(i, records)| records.iter().map(move |record| (label(record), i)));
    let map: BTreeMap<_, _> = all.collect();
    assert_eq!(map.len(), sensors.iter().map(Vec::len).sum::<usize>());
    map
}

/// The sensors that `flows` went to in one round.
fn used(destinations: &BTreeMap<(u16, u16), usize>, flows: std::ops::Range<u16>, round: u16) -> BTreeSet<usize> {
    flows.map(|flow| destinations[&(flow, round)]).collect()
}

/// Signals a supervised sensor's process, as `status` names it.
fn signal_sensor(sensor: &Value, signal: weir_tests::Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(sensor["pid"].as_i64().unwrap() as i32), signal).unwrap();
}

/// A group whose `count` sensors are tcpdumps that keep nothing. Ubuntu 24.04's first tcpdump crashes if it has both `-Z root` and `-w`.
fn supervised(count: u32) -> String {
    format!(
        "[[group]]\nsupervise.count = {count}\nsupervise.command = ['tcpdump', '-Z', 'root', '-i', '{{iface}}', 'len = 0']\n"
    )
}

/// The interface that a supervised sensor captures from.
fn link_of(sensor: &Value) -> &str {
    sensor["sink"].as_str().unwrap().strip_prefix("veth:").unwrap()
}

//! `weir split` between interfaces.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use weir_packet::build::{self, Wrap};
use weir_tests::hosts::{Host, Listener, Pace, host, link, replay, weir_on};
use weir_tests::traffic::{self, canary_rules};
use weir_tests::{Process, Signal, Summary, assert_same_findings, findings, require, scratch, suricata, wait_until};

/// sender:`out` → `tap`:splitter:`to0`, `to1` → `in0`, `in1`:sensors
struct Network {
    sender: Host,
    splitter: Host,
    sensors: Host,
}

impl Network {
    fn new() -> Self {
        let network = Self { sender: host(), splitter: host(), sensors: host() };
        link(&network.sender, "out", &network.splitter, "tap");
        link(&network.splitter, "to0", &network.sensors, "in0");
        link(&network.splitter, "to1", &network.sensors, "in1");
        network
    }

    /// Starts the splitter, which leaves `summary.json` in `folder`.
    fn split(&self, folder: &Path, options: &str) -> Process {
        let mut command = weir_on(&self.splitter);
        command.args("split -i tap --to iface:to0 --summary summary.json -S".split(' ')).arg(canary_rules());
        let mut weir = Process::spawn(command.args(options.split_whitespace()).current_dir(folder));
        weir.wait_for("capturing from");
        weir
    }
}

#[test]
fn two_suricatas_behind_the_splitter_lose_no_finding_at_200_mbit() {
    require!(Root, Suricata);
    let (network, folder, rules, records) = (Network::new(), scratch(), canary_rules(), traffic::sample(800));
    let logs = [0, 1].map(|n| folder.path().join(n.to_string()));
    let mut sensors = [0, 1].map(|n| suricata::live(&network.sensors, &format!("in{n}"), &rules, &logs[n]));
    let reference = suricata::offline(&rules, &traffic::write(folder.path().join("in.pcap"), &records), folder.path());

    let mut weir = network.split(folder.path(), "--to iface:to1");
    replay(&network.sender, "out", &records, Pace::BitsPerSecond(200e6));
    weir.stop();
    let eves = logs.map(|log| log.join("eve.json"));
    wait_until("the sensors have caught up", || findings(&eves).len() >= reference.len());
    sensors.iter_mut().for_each(|sensor| _ = sensor.stop());

    assert_same_findings(&reference, &findings(&eves));
    assert!(eves.iter().all(|eve| findings([eve]).len() > reference.len() / 3));
    let summary = Summary::read(folder.path().join("summary.json"));
    assert_eq!((summary.count("packets_in"), summary.count("dropped")), (records.len() as u64, 0));
    assert!(summary.count("filtered") > 0);
}

#[test]
fn a_lone_packet_on_a_silent_link_arrives_within_the_timeout() {
    require!(Root);
    let (network, folder) = (Network::new(), scratch());
    let (_weir, sensor) = (network.split(folder.path(), ""), Listener::on(&network.sensors, "in0"));
    let tap = Listener::on(&network.splitter, "tap");
    // Both ends are timed by the kernel. A loaded machine can hold up any one packet, so there are several tries.
    let delay = |n: usize| {
        let frame = build::Path::new(&format!("10.128.0.1:{}", 40_000 + n), "198.18.0.1:9000").udp(b"lone");
        replay(&network.sender, "out", &traffic::timed([frame]), Pace::Unlimited);
        [&tap, &sensor].iter().for_each(|listener| listener.wait_for(n + 1));
        sensor.records()[n].0 - tap.records()[n].0
    };
    assert!((0..20).map(delay).any(|delay| (Duration::from_millis(10)..=Duration::from_millis(100)).contains(&delay)));
}

#[test]
fn with_two_capture_threads_every_flow_reaches_one_sensor_in_order() {
    require!(Root);
    let (network, folder) = (Network::new(), scratch());
    // Plain, fragmented and tunnelled flows, in both directions. A packet's TTL is its place in its flow, and its
    // source MAC holds the flow's number.
    let flow = |n: u8| {
        let path = build::Path::new(&format!("10.128.0.{n}:4000"), "198.18.0.1:9000");
        let datagram = |turn: u8| {
            let mut path = if turn.is_multiple_of(2) { path } else { path.reversed() };
            path.ttl = turn;
            let pieces = if turn % 5 == 4 {
                build::fragments(&path.udp(&[0; 900]), 400, turn.into())
            } else {
                vec![path.udp(b"x")]
            };
            let wrap = [None, Some(Wrap::Vlan(5)), Some(Wrap::Vxlan), Some(Wrap::Gre)][usize::from(n % 4)];
            pieces.into_iter().map(move |piece| wrap.map_or(piece.clone(), |wrap| wrap.apply(&piece)))
        };
        (1..60).flat_map(datagram).map(|frame| [&frame[..11], &[n], &frame[12..]].concat()).collect()
    };
    let records = traffic::timed(traffic::interleave((1..=120).map(flow).collect(), 40));
    let sensors = ["in0", "in1"].map(|name| Listener::on(&network.sensors, name));
    let mut weir = network.split(folder.path(), "--to iface:to1 --set capture.threads=2");
    replay(&network.sender, "out", &records, Pace::PacketsPerSecond(100e3));
    weir.stop();

    let by_flow = |records: Vec<traffic::Record>| {
        let mut flows = BTreeMap::<u8, Vec<Vec<u8>>>::new();
        records.into_iter().for_each(|(_, frame)| flows.entry(frame[11]).or_default().push(frame));
        flows
    };
    let (sent, [first, second]) = (by_flow(records), sensors.map(|sensor| by_flow(sensor.finish())));
    assert!(first.len() > 30 && second.len() > 30 && first.len() + second.len() == sent.len());
    assert!(first.iter().chain(&second).all(|(flow, frames)| *frames == sent[flow]));
}

#[test]
fn sigint_and_sigterm_flush_everything() {
    require!(Root);
    let (network, folder, records) = (Network::new(), scratch(), traffic::sample(3));
    for (signal, backend) in [(Signal::SIGINT, "af-packet"), (Signal::SIGTERM, "libpcap")] {
        let sensor = Listener::on(&network.sensors, "in0");
        let options = format!("--set locality.timeout=10s --set filter.mode=off --set capture.backend={backend}");
        let mut weir = network.split(folder.path(), &options);
        replay(&network.sender, "out", &records, Pace::Unlimited);
        weir.signal(signal).wait().success();
        assert_eq!(sensor.finish().len(), records.len());
    }
}

#[test]
fn the_splitter_outlives_its_interfaces_going_down() {
    require!(Root);
    let (network, folder) = (Network::new(), scratch());
    let (mut weir, sensor) = (network.split(folder.path(), ""), Listener::on(&network.sensors, "in0"));
    let query = traffic::timed([build::Path::new("10.128.0.1:4000", "198.18.0.1:53").udp(b"query")]);
    for (name, words) in [("tap", "tap is down"), ("to0", "to0 is down")] {
        let interface = network.splitter.interface(name).unwrap();
        interface.set_up(false).unwrap();
        weir.wait_for(words);
        interface.set_up(true).unwrap();
        let before = sensor.count();
        wait_until("packets flow again", || {
            replay(&network.sender, "out", &query, Pace::Unlimited);
            sensor.count() > before
        });
    }
    weir.stop();
    assert_eq!(Summary::read(folder.path().join("summary.json")).count("packets_out"), sensor.finish().len() as u64);
}

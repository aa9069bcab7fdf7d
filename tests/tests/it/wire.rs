//! What a link, the kernel or the sensor at the other end does to what Weir sends.

use std::process::Command;

use weir_io::net::{create_veth, join_ports, unjoin_ports};
use weir_io::{CaptureConfig, DropReason, IfaceSink, Sink, Stop, VxlanSink, WhenFull};
use weir_packet::Time;
use weir_packet::build::{self, Conversation, Path, Wrap};
use weir_tests::frames::{self, burst};
use weir_tests::hosts::{Host, Listener, Pace, address, bare_host, configure, host, link, replay, weir_on};
use weir_tests::{
    Process, Summary, findings, folder_with, require, run, scratch, suricata, traffic, wait_until, write_file,
};

/// A host whose `out`, 192.0.2.1, is linked to the other's `in`, 192.0.2.2. Neither has to ask for the other's MAC.
fn neighbours() -> (Host, Host) {
    let (near, far) = (bare_host(), bare_host());
    link(&near, "out", &far, "in");
    address(&near, "out", "192.0.2.1/24");
    address(&far, "in", "192.0.2.2/24");
    let mac = far.interface("in").unwrap().mac().unwrap().unwrap();
    configure(&near, &format!("ip neigh replace 192.0.2.2 lladdr {mac} dev out"));
    (near, far)
}

fn vxlan(host: &Host, when_full: WhenFull) -> VxlanSink {
    host.run(|| VxlanSink::open("192.0.2.2:4789".parse().unwrap(), 1, when_full)).unwrap()
}

/// A router advertisement that offers a default route for half an hour.
fn router_advertisement() -> Vec<u8> {
    let path = Path { ttl: 255, ..Path::new("[fe80::1]:0", "[ff02::1]:0") };
    let mut frame = path.icmp(134, 0, [64, 0, 0x07, 0x08], &[0; 8]);
    frame[..6].copy_from_slice(&[0x33, 0x33, 0, 0, 0, 1]);
    frame
}

fn default_routes(host: &Host) -> String {
    configure(host, "ip -6 route show default")
}

/// Runs Weir as `nobody` with a group that is `first` and after a reload `then`, and which sends to the far host over
/// the captured link. Expects one mirrored packet to be captured once.
fn assert_no_feedback(first: &str, then: Option<&str>) {
    let (near, far) = neighbours();
    let config = |group: &str| {
        let control = "control.user = 'nobody'\ncontrol.socket = 'control.sock'\ncapture.ring_size = '4MiB'";
        format!("version = 1\ncapture.interfaces = ['out']\n{control}\n[[group]]\n{group}\n")
    };
    let folder = folder_with(&[("weir.toml", &config(first))]);
    run(Command::new("chmod").arg("777").arg(folder.path())).success();
    let weir = |arguments: &str| {
        let mut command = weir_on(&near);
        command.current_dir(folder.path()).args(arguments.split(' '));
        command
    };
    let mut daemon = Process::spawn(&mut weir("run -c weir.toml --summary summary.json"));
    daemon.wait_for("running as nobody");
    if let Some(group) = then {
        write_file(&folder, "weir.toml", config(group));
        run(&mut weir("reload --socket control.sock")).success();
    }
    wait_until("the sensor is up", || {
        let status = run(&mut weir("status --json --socket control.sock")).stdout;
        status.contains("192.0.2.2:4789") && status.contains("\"up\"")
    });

    let inner = Listener::open(&far, &["vxlan:192.0.2.2:4789"], &CaptureConfig::default(), None, 1).remove(0);
    replay(&far, "in", &traffic::timed([frames::datagram(b"once")]), Pace::Unlimited);
    inner.wait_for(1);
    daemon.stop();
    assert_eq!(Summary::read(folder.path().join("summary.json")).count("packets_in"), 1);
}

#[test]
fn a_vxlan_sink_discovered_after_privileges_are_dropped_is_not_captured() {
    require!(Root, Program("ip"));
    assert_no_feedback("discover.name = '192.0.2.2:4789'", None);
}

#[test]
fn a_vxlan_sink_added_by_a_reload_after_privileges_are_dropped_is_not_captured() {
    require!(Root, Program("ip"));
    assert_no_feedback("to = ['vxlan:192.0.2.2:4790']", Some("to = ['vxlan:192.0.2.2:4789']"));
}

#[test]
fn a_vxlan_sink_that_cannot_be_marked_is_refused_beside_a_capture() {
    require!(Root, Program("ip"));
    let (near, _far) = neighbours();
    let _capture = Listener::on(&near, "out");
    let opened = near.run(|| {
        weir_io::process::keep_capabilities(&[])?;
        VxlanSink::open("192.0.2.2:4789".parse().unwrap(), 1, WhenFull::Drop)
    });
    let error = opened.err().expect("the sink opened").to_string();
    assert!(error.contains("vxlan:192.0.2.2:4789 out of the capture") && error.contains("CAP_NET_"), "{error}");
}

#[test]
fn the_host_neither_obeys_nor_speaks_on_a_sensors_veth() {
    require!(Root, Program("ip"));
    let (host, records) = (bare_host(), traffic::timed([router_advertisement()]));
    host.run(|| create_veth("near", "far", 1500)).unwrap();
    wait_until("the link is up", || host.interface("near").unwrap().is_up());
    let sensor = Listener::on(&host, "far");
    // An address, such as a network manager may add, is announced with MLD and a neighbour solicitation.
    configure(&host, "ip address add fe80::2/64 dev near");
    wait_until("the address is announced", || !configure(&host, "ip address show dev near").contains("tentative"));
    replay(&host, "near", &records, Pace::Unlimited);
    assert_eq!(traffic::frames(&sensor.finish()), traffic::frames(&records));
    assert_eq!(default_routes(&host), "");
}

#[test]
fn the_host_neither_obeys_nor_speaks_on_inline_ports_until_they_are_parted() {
    require!(Root, Program("ip"));
    let (left, middle, right) = (host(), bare_host(), host());
    link(&left, "wire", &middle, "a");
    link(&right, "wire", &middle, "b");
    middle.run(|| join_ports("a", "b")).unwrap();
    let (listener, records) = (Listener::on(&right, "wire"), traffic::timed([router_advertisement()]));
    configure(&middle, "ip address add fe80::2/64 dev b");
    wait_until("the address is announced", || !configure(&middle, "ip address show dev b").contains("tentative"));
    replay(&left, "wire", &records, Pace::Unlimited);
    assert_eq!(traffic::frames(&listener.finish()), traffic::frames(&records));
    assert_eq!(default_routes(&middle), "");

    middle.run(|| unjoin_ports("a", "b")).unwrap();
    replay(&right, "wire", &records, Pace::Unlimited);
    wait_until("the host takes the route", || default_routes(&middle).contains("fe80::1"));
}

#[test]
fn frames_that_a_qdisc_drops_in_silence_are_counted_once() {
    require!(Root, Program("ip"), Program("tc"));
    let frame = frames::datagram(&[0; 1000]);
    for (child, sinks) in
        [("pfifo_head_drop", "i"), ("pfifo_head_drop", "v"), ("pfifo_head_drop", "iv"), ("pfifo", "iv")]
    {
        let (near, far) = neighbours();
        configure(&near, "tc qdisc add dev out root handle 1: tbf rate 40mbit burst 5000 limit 1000000");
        configure(&near, &format!("tc qdisc add dev out parent 1:1 {child} limit 20"));
        let (listener, wait) = (Listener::on(&far, "in"), || WhenFull::Wait(Stop::default()));
        let open = |kind| -> Box<dyn Sink> {
            match kind {
                'i' => Box::new(near.run(|| IfaceSink::open("out", None, wait())).unwrap()),
                _ => Box::new(vxlan(&near, wait())),
            }
        };
        let mut sinks: Vec<_> = sinks.chars().map(open).collect();
        let frames = burst([&frame; 500], Time::ZERO);
        for sink in &mut sinks {
            sink.send(&frames).unwrap();
        }
        wait_until("the qdisc is empty", || {
            configure(&near, "tc -s qdisc show dev out").matches("backlog 0b").count() == 2
        });
        let mut delivered = 0;
        for sink in &mut sinks {
            sink.finish().unwrap();
            let stats = sink.stats();
            assert_eq!(stats.packets + stats.dropped[DropReason::Full], 500, "{stats:?}");
            assert!(stats.bytes.abs_diff(stats.packets * frame.len() as u64) < 100, "{stats:?}");
            delivered += stats.packets as usize;
        }
        let arrived = listener.finish().iter().filter(|(_, frame)| build::decode(frame).is_udp()).count();
        assert_eq!((delivered, arrived == 500 * sinks.len()), (arrived, child == "pfifo"), "{child}");
    }
}

#[test]
fn suricata_finds_offloaded_and_labelled_frames_in_vxlan() {
    require!(Root, Suricata, Program("ip"));
    let (near, far) = neighbours();
    let folder = scratch();
    let rules = write_file(&folder, "needle.rules", "alert tcp any any -> any any (content:\"needle\"; sid:1;)\n");
    let _sensor = suricata::live(&far, "in", &rules, folder.path());

    let mut sink = vxlan(&near, WhenFull::Drop);
    let wraps = [Wrap::Mpls, Wrap::Pseudowire, Wrap::Pppoe, Wrap::Nsh, Wrap::Vlan(7), Wrap::QinQ(8, 9)];
    let cases = [None].into_iter().chain(wraps.map(Some)).flat_map(|wrap| [(wrap, 100), (wrap, 30_000)]);
    for (n, (wrap, length)) in cases.enumerate() {
        let data = [&vec![b'x'; length / 2][..], b"needle", &vec![b'x'; length / 2]].concat();
        let plain = Conversation::over(frames::path(n as u32, 7000)).open().mss(60_000).request(&data).close().take();
        let wrapped = plain.iter().map(|frame| wrap.map_or_else(|| frame.clone(), |wrap| wrap.apply(frame)));
        sink.send(&burst(wrapped, Time::ZERO)).unwrap();
    }
    let eve = folder.path().join("eve.json");
    wait_until("Suricata has found all 14", || findings([&eve]).len() == 14);
}

#[test]
fn vxlan_counts_the_frames_that_it_cannot_cut_to_the_sensors_snap_length() {
    require!(Root, Program("ip"));
    let (near, _far) = neighbours();
    let mut sink = vxlan(&near, WhenFull::Drop);
    let long = [frames::datagram(&[0; 9000]), frames::datagram(&[0; 9200]), frames::segment(0, &[0; 9200])];
    sink.send(&burst(long, Time::ZERO)).unwrap();
    sink.finish().unwrap();
    assert!(sink.stats().packets == 3 && sink.counters().contains(&("vxlan_over_snap_length", 1)));
}

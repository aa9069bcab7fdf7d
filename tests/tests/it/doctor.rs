//! `weir doctor`, on test interfaces.

use weir_packet::build::{self, Wrap};
use weir_tests::hosts::{Host, Pace, host, link, replay, weir_on};
use weir_tests::traffic::{self, Record};
use weir_tests::{Process, require, run, scratch, weir_in};

/// What the doctor says about `interfaces` after each of the sender's has carried its traffic.
fn examine(sender: &Host, tap: &Host, interfaces: &[&str], traffic: &[(&str, &[Record])]) -> String {
    let mut doctor = Process::spawn(weir_on(tap).args(["doctor", "--sample", "1s"]).args(interfaces));
    doctor.wait_for("sampling");
    traffic.iter().for_each(|(interface, records)| _ = replay(sender, interface, records, Pace::Unlimited));
    doctor.wait().success().stdout
}

#[test]
fn gro_is_named_when_it_is_on_and_is_left_on() {
    require!(Root, Program("ethtool"));
    let (sender, tap) = (host(), host());
    link(&sender, "out", &tap, "tap");
    let report = || run(weir_on(&tap).args(["doctor", "tap", "--sample", "0s"])).success().stdout;
    assert!(report().contains("No problem found") && !report().contains("GRO"), "{}", report());
    run(tap.command("ethtool").args(["-K", "tap", "gro", "on"])).success();
    assert!(report().contains("GRO is on for tap") && report().contains("ethtool -K tap gro off"), "{}", report());
    assert!(tap.interface("tap").unwrap().offloads().gro);
    run(weir_on(&tap).args(["doctor", "absent0"])).failure(1, &["no such interface: absent0"]);
}

#[test]
fn a_one_sided_tap_is_named_until_its_other_interface_is_given() {
    require!(Root);
    let (sender, tap) = (host(), host());
    link(&sender, "requests", &tap, "tap0");
    link(&sender, "responses", &tap, "tap1");
    let is_request = |(_, frame): &Record| build::decode(frame).src_port() > build::decode(frame).dst_port();
    let (requests, responses): (Vec<_>, Vec<_>) = traffic::sample(10).into_iter().partition(is_request);
    let traffic = [("requests", &requests[..]), ("responses", &responses[..])];

    let half = examine(&sender, &tap, &["tap0"], &traffic);
    assert!(half.contains("The tap is one-sided: 100.0% of flows"), "{half}");
    let whole = examine(&sender, &tap, &["tap0", "tap1"], &traffic);
    assert!(!whole.contains("one-sided") && whole.contains("0 of 20"), "{whole}");
    assert!(!whole.contains("Nothing arrived"), "{whole}");
    let broken = examine(&sender, &tap, &["tap0", "tap1"], &traffic[..1]);
    assert!(broken.contains("Nothing arrived on tap1") && !broken.contains("Nothing arrived on tap0"), "{broken}");
}

#[test]
fn the_advice_for_a_trunk_leaves_one_copy_of_each_packet_and_each_flow_on_one_vlan() {
    require!(Root);
    let (sender, tap, folder) = (host(), host(), scratch());
    link(&sender, "out", &tap, "tap");
    let originals = traffic::sample(4);
    let on_trunk = |(time, frame): &Record| {
        let is_request = build::decode(frame).src_port() > build::decode(frame).dst_port();
        let vlans = if is_request { [10, 20] } else { [20, 10] };
        vlans.map(|vlan| (*time, Wrap::Vlan(vlan).apply(frame)))
    };
    let trunk: Vec<_> = originals.iter().flat_map(on_trunk).collect();
    let report = examine(&sender, &tap, &["tap"], &[("out", &trunk)]);
    assert!(report.contains("duplicates on a second VLAN") && report.contains("--set filter.dedup=true"), "{report}");

    traffic::write(folder.path().join("in.pcap"), &trunk);
    let arguments = "split -r in.pcap --to pcap:out --set filter.mode=off --set filter.dedup=true";
    run(&mut weir_in(&folder, arguments)).success();
    let forwarded = traffic::read(folder.path().join("out"));
    assert_eq!(forwarded.len(), originals.len());
    assert!(forwarded.iter().all(|(_, frame)| build::decode(frame).vlans() == [10]));
}

#[test]
fn it_says_what_saves_cpu_here_and_what_stands_in_the_way() {
    require!(Root, Program("setpriv"));
    let (sender, tap) = (host(), host());
    link(&sender, "out", &tap, "tap");
    let row = |report: &str, name: &str| report.lines().find(|line| line.contains(name)).unwrap().to_owned();
    let arguments = ["doctor", "tap", "--sample", "0s"];
    let report = run(weir_on(&tap).args(arguments)).success().stdout;
    assert!(row(&report, "kernel shunt").contains("yes") && row(&report, "AF_XDP capture").contains("yes"), "{report}");
    assert!(row(&report, "this machine").contains("ring:") && row(&report, "behind").contains("xdp:"), "{report}");

    let mut unprivileged = tap.command("setpriv");
    unprivileged.args(["--bounding-set=-all", "--inh-caps=-all"]).arg(weir_tests::weir_path());
    let report = run(unprivileged.args(arguments)).success().stdout;
    assert!(row(&report, "kernel shunt").contains("CAP_BPF") && row(&report, "AF_XDP sink").contains("CAP_NET_RAW"));

    weir_tests::hosts::address(&tap, "tap", "192.0.2.1/24");
    let report = run(weir_on(&tap).args(arguments)).success().stdout;
    assert!(row(&report, "AF_XDP capture").contains("has the address 192.0.2.1"), "{report}");
}

//! Triage on a live link.

use std::fs;

use weir_tests::hosts::{Pace, replay};
use weir_tests::traffic::{self, frames, timed};
use weir_tests::{data, events, require, rings, wait_until};

use super::Site;
use crate::triage::{RULE, talk};

const TRIAGE: &str = "rules.files = ['test.rules']\nfilter.mode = 'off'\ntriage.enabled = true\n";

fn site_with_rule() -> Site {
    let site = Site::new();
    fs::write(site.path("test.rules"), RULE).unwrap();
    site
}

/// Sends `frames`, and waits until Weir has read them.
fn send(site: &Site, frames: &[Vec<u8>]) {
    let total = site.status()["packets_in"].as_u64().unwrap() + frames.len() as u64;
    replay(&site.sender, "out", &timed(frames.to_vec()), Pace::PacketsPerSecond(5000.0));
    site.wait_for("the packets are read", |status| status["packets_in"] == total);
}

#[test]
fn the_audit_reports_a_rule_that_only_the_fleet_has() {
    require!(Root, Suricata);
    let site = site_with_rule();
    fs::write(site.path("fleet.rules"), [RULE, &RULE.replace("attack", "secret").replace("sid:1", "sid:77")].concat())
        .unwrap();
    let mut weir = site.start(&format!(
        "{TRIAGE}triage.audit = 1.0\n[[group]]\nsupervise.dir = {:?}\n\
         supervise.command = [{:?}, '-c', {:?}, '-S', {:?}, '-l', '{{dir}}', '--af-packet={{iface}}']\n",
        site.path("suricata"),
        weir_tests::suricata::program(),
        data("suricata.yaml"),
        site.path("fleet.rules"),
    ));
    site.wait_for_states(&["up"]);
    let mut port = 1000;
    wait_until("Suricata reads its link", || {
        port += 1;
        send(&site, &talk(port, 10, "attack"));
        fs::metadata(site.path("suricata/eve.json")).is_ok_and(|file| file.len() > 0)
    });
    send(&site, &talk(999, 10, "secret"));

    weir.wait_for("triage would have missed sid 77 from 10.128.0.1:999");
    assert_eq!(site.status()["triage"]["misses"], 1);
    assert!(site.http("GET", "/metrics").1.contains("weir_triage_misses_total 1\n"));
    assert!(site.ask(&["status"]).success().stdout.contains("77"));
    site.stop(weir);
}

#[test]
fn a_reload_decides_the_held_flows_again() {
    require!(Root);
    let site = site_with_rule();
    let weir = site.start(&format!("{TRIAGE}triage.audit = 0\n[[group]]\nto = ['pcap:out']\n"));
    send(&site, &[talk(1, 5000, "secret"), talk(2, 5000, "goodbye")].concat());
    let status = site.wait_for("both are held", |status| status["triage"]["undecided_flows"] == 2);
    assert_eq!(status["packets_out"], 0);
    fs::write(site.path("test.rules"), RULE.replace("attack", "secret")).unwrap();
    site.ask(&["reload"]).success();
    site.wait_for("one is released", |status| status["triage"]["released"]["match"] == 1);
    site.stop(weir);
    assert_eq!(frames(&traffic::read(site.path("out"))), talk(1, 5000, "secret"));
}

#[test]
fn a_release_larger_than_the_ring_does_not_overflow_it() {
    require!(Root, Program("tcpdump"));
    let (site, name, flow) = (site_with_rule(), rings::unique_name(), talk(1, 3 << 20, "attack"));
    let weir = site.start(&format!(
        "{TRIAGE}stream.depth = 0\nsink.queue = '1MiB'\nsink.ring.size = '1MiB'\n[[group]]\nto = ['ring:{name}']\n"
    ));
    let mut reader = rings::tcpdump(&format!("{name}-0"), &site.path("got.pcap"), &[]);
    site.wait_for_states(&["up"]);
    send(&site, &flow);
    site.wait_for("the flow is sent", |status| status["packets_out"] == flow.len());
    site.stop(weir);
    let size = 24 + flow.iter().map(|frame| 16 + frame.len() as u64).sum::<u64>();
    wait_until("the reader has it", || fs::metadata(site.path("got.pcap")).unwrap().len() + 8192 > size);
    reader.stop();
    assert!(frames(&traffic::read(site.path("got.pcap"))) == flow);
}

#[test]
fn shutdown_sends_a_release_that_is_under_way() {
    require!(Root);
    let (site, flow) = (site_with_rule(), talk(1, 500_000, "attack"));
    let weir =
        site.start(&format!("{TRIAGE}triage.audit = 0\ntriage.replay_rate = '10kbit'\n[[group]]\nto = ['pcap:out']\n"));
    send(&site, &flow);
    let status = site.wait_for("it is released", |status| status["triage"]["released"]["match"] == 1);
    assert!(status["held"].as_u64() > Some(100), "{status}");
    site.stop(weir);
    assert!(frames(&traffic::read(site.path("out"))) == flow);
}

#[test]
fn extract_takes_a_flow_out_of_a_running_weir() {
    require!(Root);
    let (site, flow) = (site_with_rule(), talk(1, 5000, "attack"));
    let weir = site.start(&format!("{TRIAGE}[[group]]\nto = ['null']\n"));
    send(&site, &[talk(2, 5000, "goodbye"), flow.clone()].concat());
    let eve = site.path("logs/eve.json");
    wait_until("the alert is logged", || fs::read_to_string(&eve).is_ok_and(|text| text.ends_with('\n')));
    let id = events(&eve)[0]["flow_id"].to_string();
    wait_until("the flow is whole", || {
        site.ask(&["extract", &id, "-o", "flow.pcap"]).success();
        frames(&traffic::read(site.path("flow.pcap"))) == flow
    });
    site.ask(&["extract", "5", "-o", "none.pcap"]).failure(1, &["5", "history"]);
    assert!(!site.path("none.pcap").exists());
    site.stop(weir);
}

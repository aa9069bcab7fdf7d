//! `weir verify`.

use std::fs;
use std::path::Path;
use std::process::Command;

use weir_tests::{data, require, run, scratch, suricata, traffic, weir};

fn verify(folder: &Path, rules: &Path) -> Command {
    let mut command = weir();
    command.arg("verify").arg("-r").arg(traffic::write(folder.join("in.pcap"), &traffic::sample(40)));
    command.arg("-S").arg(rules).arg("--summary").arg(folder.join("summary.json"));
    command
}

fn summary(folder: &Path) -> serde_json::Value {
    serde_json::from_slice(&fs::read(folder.join("summary.json")).unwrap()).unwrap()
}

/// Expects a loss, all of it blamed on `stage`.
fn blames(command: &mut Command, folder: &Path, stage: &str) {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("Lost in the {stage} stage")), "{output:?}");
    assert_eq!(summary(folder)["blame"].as_object().unwrap().keys().collect::<Vec<_>>(), [stage]);
}

#[test]
fn the_defaults_lose_nothing_and_save_packets() {
    let folder = scratch();
    run(verify(folder.path(), &traffic::canary_rules()).args(["-n", "3", "--shunt", "--runs", "2"])).success();
    let summary = summary(folder.path());
    assert_eq!([&summary["without"]["findings"], &summary["with"]["findings"]], [200, 200]);
    assert_eq!(summary["balanced"]["packets"], summary["without"]["packets"]);
    assert!(summary["with"]["packets"].as_u64() < summary["without"]["packets"].as_u64());
}

#[test]
fn a_rule_that_counts_across_flows_is_lost_to_balancing_without_steering() {
    let folder = scratch();
    let rules = folder.path().join("count.rules");
    let threshold = "threshold:type both,track by_rule,count 40,seconds 60";
    fs::write(&rules, format!("alert tcp any any -> any 80 (msg:\"many\"; flags:S; {threshold}; sid:1;)\n")).unwrap();
    run(verify(folder.path(), &rules).args(["-n", "4", "--shunt"])).success();
    blames(verify(folder.path(), &rules).args(["-n", "4", "--set", "balance.steer=false"]), folder.path(), "balance");
}

#[test]
fn a_group_of_a_config_file_is_verified_without_opening_its_sinks() {
    let folder = scratch();
    let config = folder.path().join("weir.toml");
    let groups =
        "[[group]]\nname='safe'\nto=['iface:absent0']\n[[group]]\nname='cut'\nto=['iface:absent1']\nshunt.after='1kB'";
    fs::write(&config, format!("version=1\ncapture.interfaces=['absent2']\n{groups}")).unwrap();
    let command = || {
        let mut command = verify(folder.path(), &traffic::canary_rules());
        command.arg("-c").arg(&config);
        command
    };
    run(&mut command()).success();
    blames(command().args(["--group", "cut"]), folder.path(), "shunt");
    run(command().args(["--group", "other"])).failure(2, &["no group"]);
}

#[test]
fn suricata_loses_findings_to_the_textbook_stages() {
    require!(Suricata);
    let folder = scratch();
    for (setting, stage) in [("filter.mode=stateless", "filter"), ("locality.key=destination", "locality")] {
        let mut command = verify(folder.path(), &traffic::canary_rules());
        traffic::write(folder.path().join("in.pcap"), &traffic::greeted(20));
        command.args(["--with", "suricata", "--suricata", suricata::program(), "--set", setting]);
        command.arg("--suricata-config").arg(data("suricata.yaml"));
        blames(&mut command, folder.path(), stage);
    }
}

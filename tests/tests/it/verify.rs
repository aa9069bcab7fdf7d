//! `weir verify`.

use std::fs;
use std::path::Path;
use std::process::Command;

use weir_tests::{data, require, run, scratch, suricata, traffic, weir, write_file};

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

/// Verifies with a shunt that hides the second HTTP exchange of each client, and returns the text.
fn reports_what_a_shunt_hides(folder: &Path, options: &[&str]) -> String {
    let output = run(verify(folder, &traffic::canary_rules()).args(["--set", "shunt.after=1kB"]).args(options));
    assert_eq!(output.code, Some(1), "{output:?}");
    let summary = summary(folder);
    let (records, flows) = (&summary["records"], &summary["flows"]);
    assert_eq!([&records["http"]["without"], &records["http"]["missing"]], [80, 40], "{records}");
    assert_eq!([&records["dns"]["without"], &records["dns"]["missing"], &records["dns"]["changed"]], [80, 0, 0]);
    assert_eq!([&records["flow"]["without"], &flows["with_under_half_the_bytes"]], [120, 40], "{summary}");
    assert_eq!(flows["without"]["packets"], summary["without"]["packets"]);
    assert_eq!(flows["with"]["packets"], summary["with"]["packets"]);
    output.stdout
}

#[test]
fn every_type_of_record_is_compared() {
    let text = reports_what_a_shunt_hides(scratch().path(), &[]);
    assert!(text.starts_with("Net saving: ") && text.contains("flows with under half their bytes"), "{text}");
}

#[test]
fn every_type_of_suricatas_records_is_compared() {
    require!(Suricata);
    reports_what_a_shunt_hides(scratch().path(), &["--with", "suricata", "--suricata", suricata::program()]);
}

#[test]
fn suricata_starts_each_run_with_fresh_thresholds() {
    require!(Suricata);
    let folder = scratch();
    let rule = "alert tcp any any -> any 80 (flags:S; threshold:type limit,track by_src,count 1,seconds 86400; sid:1;)";
    let mut command = verify(folder.path(), &write_file(&folder, "limit.rules", rule));
    run(command.args(["--with", "suricata", "--suricata", suricata::program()])).success();
    assert_eq!(summary(folder.path())["with"]["findings"], 40);
}

#[test]
fn rules_that_only_suricata_runs_take_one_line() {
    let folder = scratch();
    let canary = fs::read_to_string(traffic::canary_rules()).unwrap();
    let event = |sid| format!("alert tcp any any -> any any (content:\"a\"; nfq_set_mark:1/1; sid:{sid};)\n");
    let rules = write_file(&folder, "stock.rules", (101..=120).map(event).collect::<String>() + &canary);
    let output = run(&mut verify(folder.path(), &rules)).success();
    assert!(
        output.stderr.contains("`weir rules check` lists them") && !output.stderr.contains("sid 101"),
        "{output:?}"
    );
}

#[test]
fn the_net_saving_pays_for_sending_over_each_kind_of_link() {
    require!(Root);
    for link in ["iface", "vxlan", "ring", "pcap", "none"] {
        let folder = scratch();
        run(verify(folder.path(), &traffic::canary_rules()).args(["--link", link])).success();
        let summary = summary(folder.path());
        let seconds = |value: &serde_json::Value| value.as_f64().unwrap();
        let (sending, splitter) = (seconds(&summary["sending_cpu_seconds"]), seconds(&summary["splitter_cpu_seconds"]));
        assert!(summary["link"] == link && (sending > 0.0) == (link != "none") && splitter > sending, "{summary}");
        let left = (seconds(&summary["with"]["cpu_seconds"]) + splitter) / seconds(&summary["without"]["cpu_seconds"]);
        assert!((seconds(&summary["net_saving"]) - (1.0 - left)).abs() < 1e-6, "{summary}");
        assert_eq!(summary["net_saving_beyond_noise"], false, "one run shows no noise");
    }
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

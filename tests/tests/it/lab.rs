//! `weir lab` and `weir rules profile`, on small input.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use weir_tests::{data, repository, require, run, scratch, suricata, traffic, weir};

const SMALL: &str = "version = 1
[lab]
repeats = 2
sensors = 2
balance.sensors = [2, 64]
locality = { policies = ['sd', 'td'], buffers = [8], sizes = ['64KiB'], sensors = [1] }
parallel.workers = [2]
[lab.loss]
loads = [0.5, 2.0]
duration = '50ms'
batch_timeouts = ['1ms']
ring_sizes = []
queues = []
search_steps = 1
";

/// An experiment on the sample traffic, with short sweeps.
fn lab(experiment: &str, folder: &Path, rules: &Path) -> Command {
    fs::write(folder.join("lab.toml"), SMALL).unwrap();
    let mut command = weir();
    command.args(["lab", experiment, "-c"]).arg(folder.join("lab.toml")).arg("-S").arg(rules);
    command.arg("-r").arg(traffic::write(folder.join("in.pcap"), &traffic::sample(60)));
    command
}

/// The filter experiment with Suricata, on traffic that it cannot follow without the handshake.
fn filter_with_suricata(folder: &Path, rules: &Path) -> Value {
    let mut command = lab("filter", folder, rules);
    traffic::write(folder.join("in.pcap"), &traffic::greeted(10));
    command.arg("--set").arg(format!("lab.suricata={}", suricata::program()));
    results(command.args(["--with", "suricata", "--repeats", "1"]), folder)
}

/// Runs an experiment, checks what every report has, and returns `results.json`.
#[track_caller]
fn results(command: &mut Command, folder: &Path) -> Value {
    let out = folder.join("out");
    run(command.arg("-o").arg(&out)).success();
    let read = |name: &str| fs::read_to_string(out.join(name)).unwrap();
    let (results, page): (Value, _) = (serde_json::from_str(&read("results.json")).unwrap(), read("report.html"));
    assert!(page.contains("<svg") && !page.contains("<script") && !page.contains("NaN"));
    assert!(read("results.csv").lines().skip(1).all(|line| line.starts_with(results["experiment"].as_str().unwrap())));
    assert!(!results["conclusions"].as_array().unwrap().is_empty());
    run(weir().args(["check", "-c"]).arg(out.join("recommended.toml"))).success();
    results
}

/// The median of a metric, in the row with this series and label.
#[track_caller]
fn median(results: &Value, section: &str, [series, label]: [&str; 2], metric: &str) -> f64 {
    let section = results["sections"].as_array().unwrap().iter().find(|it| it["id"] == section).unwrap();
    let row = section["rows"].as_array().unwrap().iter().find(|row| row["series"] == series && row["label"] == label);
    let median = row.and_then(|row| row["metrics"][metric]["median"].as_f64());
    median.unwrap_or_else(|| panic!("no {metric} for {series} {label} in {section}"))
}

#[track_caller]
fn assert_has_fields(new: &Value, old: &Value) {
    assert_eq!(std::mem::discriminant(new), std::mem::discriminant(old), "{old}");
    for (name, old) in old.as_object().into_iter().flatten() {
        assert_has_fields(&new[name], old);
    }
    if let (Some(new), Some(old)) = (new.get(0), old.get(0)) {
        assert_has_fields(new, old);
    }
}

#[test]
fn filter_shows_what_each_mode_removes_and_loses_with_suricata() {
    require!(Suricata);
    let folder = scratch();
    let results = filter_with_suricata(folder.path(), &traffic::canary_rules());
    let figures = |mode| ["packets_removed", "findings_lost"].map(|it| median(&results, "modes", ["", mode], it));
    assert_eq!(figures("off"), [0.0, 0.0]);
    assert!(figures("safe")[0] > 10.0 && figures("safe")[1] == 0.0 && figures("stateless")[1] > 0.0);
    assert_eq!(results["recommended"]["filter.mode"], "safe");
    // One round shows nothing of the noise.
    assert!(!results["conclusions"].to_string().contains("saves"), "{}", results["conclusions"]);
    assert_eq!(results["sections"][0]["rows"][1]["within_noise"][0], "sensor_cpu_saved");
}

#[test]
fn balance_shows_that_a_larger_fleet_is_less_even() {
    let folder = scratch();
    let results = results(&mut lab("balance", folder.path(), &traffic::canary_rules()), folder.path());
    let excess = |series, sensors| median(&results, "sensors", [series, sensors], "busiest_packets");
    assert!(excess("five-tuple hash", "2") < 30.0 && excess("five-tuple hash", "64") > excess("least-loaded", "2"));
}

#[test]
fn locality_lengthens_runs_loses_nothing_and_proposes_types() {
    let folder = scratch();
    let results = results(&mut lab("locality", folder.path(), &traffic::canary_rules()), folder.path());
    let of = |policy, metric| median(&results, "policies", ["", policy], metric);
    assert!(of("td", "mean_run") > 5.0 * of("off", "mean_run"));
    assert_eq!([of("td", "findings"), of("td", "findings_lost"), of("sd", "findings_lost")], [300.0, 0.0, 0.0]);
    assert!(results["conclusions"].to_string().contains("Proposed traffic types: port-7000, web."), "{results}");
}

#[test]
fn parallel_measures_every_mode_on_many_flows_and_on_one() {
    let folder = scratch();
    let results = results(&mut lab("parallel", folder.path(), &traffic::canary_rules()), folder.path());
    for mode in ["static", "conservative", "optimistic"] {
        assert_eq!(median(&results, "many", [mode, "2"], "findings"), 300.0);
        assert!(median(&results, "one", [mode, "2"], "speed_up") > 0.0);
    }
}

#[test]
fn loss_replays_in_private_namespaces() {
    require!(Root);
    let folder = scratch();
    let mut command = lab("loss", folder.path(), &traffic::canary_rules());
    let results = results(command.args(["--repeats", "1"]), folder.path());
    for (section, row) in [("rates", ["steady", "0.5"]), ("rates", ["own bursts", "2"]), ("remedies", ["", "shedding"])]
    {
        assert!(median(&results, section, row, "offered_rate") > 0.0);
        assert!((0.0..=100.0).contains(&median(&results, section, row, "packet_loss")));
    }
    assert!(results["notes"].to_string().contains("slow replay"), "{results}");
}

#[test]
fn size_falls_back_on_synthetic_input_and_says_that_it_is_an_estimate() {
    let folder = scratch();
    let mut command = weir();
    let results =
        results(command.args(["lab", "size", "--gbps", "400", "--sample", "2MB", "--repeats", "1"]), folder.path());
    assert!(median(&results, "estimate", ["", "filter and locality"], "cores") > 1.0);
    assert!(results["title"].as_str().unwrap().ends_with("An estimate") && results["inputs"]["capture"] == "synthetic");

    let cores = |label| median(&results, "estimate", ["", label], "cores");
    let labels = ["plain flow hash", "filter and locality", "also least-loaded, shunting"];
    let conclusions = results["conclusions"].to_string();
    let chosen = labels.into_iter().find(|label| conclusions.contains(&format!("Gbit/s: “{label}”"))).unwrap();
    assert!(labels.into_iter().all(|label| cores(chosen) <= cores(label)), "{conclusions}");

    // Version 0.1.0 wrote these. Its config still loads, and a reader of its results finds every field.
    let stored: Value = serde_json::from_slice(&fs::read(data("lab-results-0.1.0.json")).unwrap()).unwrap();
    assert_has_fields(&results, &stored);
    fs::write(folder.path().join("out/stored.toml"), stored["recommended_config"].as_str().unwrap()).unwrap();
    run(weir().current_dir(folder.path().join("out")).args(["check", "-c", "stored.toml"])).success();

    run(weir().args(["lab", "size", "-o"]).arg(folder.path())).failure(2, &["--gbps"]);
}

#[test]
fn messages_and_file_names_stay_text() {
    require!(Suricata);
    let folder = scratch();
    let rules = folder.path().join("<img src=x>.rules");
    let hostile =
        fs::read_to_string(traffic::canary_rules()).unwrap().replace("msg:\"", "msg:\"<script>alert(1)</script>");
    fs::write(&rules, hostile).unwrap();
    // A report names the rules that lose findings, as these do to the stateless filter.
    filter_with_suricata(folder.path(), &rules);
    let page = fs::read_to_string(folder.path().join("out/report.html")).unwrap();
    assert!(
        page.contains("&lt;img src=x&gt;.rules") && page.contains("&lt;script&gt;alert(1)") && !page.contains("<img")
    );
}

#[test]
fn the_example_sweeps_are_valid_and_a_bad_one_is_placed() {
    let folder = scratch();
    let balance = || {
        let mut command = weir();
        command.args(["lab", "balance", "--sample", "1MB", "-c"]).arg(repository().join("config/lab.toml"));
        command
    };
    assert_eq!(results(&mut balance(), folder.path())["sections"][0]["rows"].as_array().unwrap().len(), 24);
    run(balance().args(["--set", "lab.locality.policies=tdd", "-o"]).arg(folder.path())).failure(2, &["tdd"]);
}

#[test]
fn profile_counts_each_rules_work_and_says_why_it_is_costly() {
    let folder = scratch();
    let rules = folder.path().join("costly.rules");
    let costly = r#"alert tcp any any -> any any (msg:"no literal"; pcre:"/x{40}.*y.*z/"; sid:99;)"#;
    fs::write(&rules, fs::read_to_string(traffic::canary_rules()).unwrap() + costly).unwrap();
    let capture = traffic::write(folder.path().join("in.pcap"), &traffic::sample(20));
    let output = run(weir().args(["rules", "profile", "--json", "-S"]).arg(&rules).arg("-r").arg(capture)).success();
    let profile: Value = serde_json::from_str(&output.stdout).unwrap();
    let rule = |sid: u64| profile["rules"].as_array().unwrap().iter().find(|rule| rule["sid"] == sid).unwrap();
    assert!(rule(99)["checks"].as_u64().unwrap() > 100 && rule(99)["alerts"] == 0 && rule(1)["alerts"] == 20);
    assert!(rule(99)["reasons"].to_string().contains("no content that must be present"), "{profile}");
}

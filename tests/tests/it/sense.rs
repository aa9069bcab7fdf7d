//! `weir sense` and the `sensor` sink, as real processes with real threads.

use std::fs;
use std::path::Path;
use std::process::Command;

use weir_packet::build::Conversation;
use weir_tests::hosts::Pace;
use weir_tests::{Process, Signal, Summary, hosts, require, suricata, traffic};
use weir_tests::{assert_same_findings, events, findings, run, scratch, wait_until, weir, write_file};

const FLOWBITS: &str = r#"
alert tcp any any -> any any (msg:"set"; content:"set-the-bit"; flowbits:set,b; noalert; sid:1;)
alert tcp any any -> any any (msg:"read"; content:"read-the-bit"; flowbits:isset,b; sid:2;)
"#;

fn sense(capture: &Path, rules: &Path, logs: &Path) -> Command {
    let mut command = weir();
    command.arg("sense").arg("-r").arg(capture).arg("-S").arg(rules).arg("-l").arg(logs);
    command.arg("--summary").arg(logs.with_extension("json"));
    command
}

#[test]
fn it_raises_suricatas_findings_alone_and_behind_the_splitter() {
    require!(Suricata);
    let (dir, rules) = (scratch(), traffic::canary_rules());
    let capture = traffic::write(dir.path().join("in.pcap"), &traffic::sample(40));
    let reference = suricata::offline(&rules, &capture, &dir.path().join("suricata"));
    let [alone, split] = ["alone", "split"].map(|name| dir.path().join(name));
    run(&mut sense(&capture, &rules, &alone)).success();
    run(weir()
        .args(["split", "-n", "3", "--to", "sensor", "-r"])
        .arg(&capture)
        .arg("-S")
        .arg(&rules)
        .arg("-l")
        .arg(&split))
    .success();
    for logs in [&alone, &split] {
        assert_same_findings(&reference, &findings([logs.join("eve.json")]));
    }
    let alerts = Summary::read(alone.with_extension("json")).count("alerts");
    assert_eq!(fs::read_to_string(alone.join("fast.log")).unwrap().lines().count() as u64, alerts);
}

#[test]
fn a_flowbit_set_and_read_far_apart_holds_in_every_mode() {
    let dir = scratch();
    let rules = write_file(&dir, "bits.rules", FLOWBITS);
    let flow = |n: u16| {
        let filler = vec![b'.'; if n == 0 { 900_000 } else { 30_000 }];
        let mut flow = Conversation::new(&format!("10.128.0.1:{}", 2000 + n), "198.18.0.1:9000");
        flow.open().response(b"read-the-bit").response(&filler).response(b"set-the-bit").response(&filler);
        flow.response(b"read-the").response(b"-bit").close().take()
    };
    let frames = traffic::interleave((0..12).map(flow).collect(), 4);
    let capture = traffic::write(dir.path().join("in.pcap"), &traffic::timed(frames));
    for mode in ["static", "conservative", "optimistic"] {
        for (round, workers) in ["1", "2", "4", "8"].repeat(3).into_iter().enumerate() {
            let logs = dir.path().join(format!("{mode}-{round}"));
            let flags = ["--workers", workers, "--parallel", mode, "--set", "stream.depth=0"];
            run(sense(&capture, &rules, &logs).args(flags)).success();
            let eve = logs.join("eve.json");
            assert_eq!((events(&eve).len(), findings([&eve]).len()), (12, 12), "{mode} with {workers}");
        }
    }
}

#[test]
fn workers_share_thresholds_and_obey_threshold_config() {
    let dir = scratch();
    let rules = "alert tcp any any -> any any (flags:S; sid:1;)\nalert tcp any any -> any any (flags:S; sid:2;)\n";
    let rules = write_file(&dir, "syn.rules", rules);
    let limits = "threshold gen_id 1, sig_id 1, type threshold, track by_dst, count 100, seconds 600\n\
                  suppress gen_id 1, sig_id 2, track by_src, ip 10.128.0.0/24\n";
    let limits = format!("rules.threshold={}", write_file(&dir, "limits.config", limits).display());
    let flow = |n: u16| Conversation::new(&format!("10.128.0.1:{}", 2000 + n), "198.18.0.1:80").open().take();
    let capture = traffic::write(dir.path().join("in.pcap"), &traffic::timed((0..5000).flat_map(flow)));
    let logs = dir.path().join("logs");
    run(sense(&capture, &rules, &logs).args(["--workers", "4", "--set", &limits])).success();
    assert_eq!(events(logs.join("eve.json")).len(), 50);
}

#[test]
fn optional_records_go_to_every_target() {
    let dir = scratch();
    let capture = traffic::write(dir.path().join("in.pcap"), &traffic::sample(4));
    let [logs, copy] = ["logs", "copy.json"].map(|name| dir.path().join(name));
    let types = r#"eve.types=["flow","http","dns","stats"]"#;
    let targets = format!("eve.targets={}", copy.display());
    run(sense(&capture, &traffic::canary_rules(), &logs).args(["--set", types, "--set", &targets])).success();
    let records = events(logs.join("eve.json"));
    let kinds: std::collections::BTreeSet<_> = records.iter().map(|it| it["event_type"].as_str().unwrap()).collect();
    assert_eq!(Vec::from_iter(kinds), ["dns", "flow", "http", "stats"]);
    assert_eq!(events(&copy), records);

    let all = dir.path().join("all");
    run(sense(&capture, &traffic::canary_rules(), &all).args(["--set", "eve.types=all"])).success();
    for kind in ["alert", "dns", "fileinfo", "flow", "http", "netflow", "stats"] {
        assert!(events(all.join("eve.json")).iter().any(|record| record["event_type"] == kind), "{kind}");
    }
}

#[test]
fn bad_settings_and_a_full_disk_are_named() {
    let (dir, rules) = (scratch(), traffic::canary_rules());
    let (capture, logs) = (traffic::write(dir.path().join("in.pcap"), &traffic::sample(4)), dir.path().join("logs"));
    run(sense(&capture, &rules, &logs).args(["--workers", "0"])).failure(2, &["--workers", "from 1 to 256"]);
    run(sense(&capture, &rules, &logs).args(["--set", "stream.deph=0"])).failure(2, &["depth"]);
    run(sense(&capture, &rules, &logs).args(["--set", "eve.targets=/dev/full"])).failure(1, &["/dev/full"]);
}

#[test]
fn live_it_alerts_at_once_and_takes_new_rules_and_logs_on_sighup() {
    require!(Root);
    let (dir, tap, appliance) = (scratch(), hosts::host(), hosts::host());
    hosts::link(&tap, "tap0", &appliance, "in0");
    let rules = write_file(&dir, "live.rules", FLOWBITS);
    let (eve, rotated) = (dir.path().join("eve.json"), dir.path().join("eve.json.1"));
    let mut command = hosts::weir_on(&appliance);
    let mut sensor = Process::spawn(
        command.args(["sense", "-i", "in0", "--workers", "2", "-S"]).arg(&rules).arg("-l").arg(dir.path()),
    );
    sensor.wait_for("capturing from");
    let mut flow = Conversation::new("10.128.0.1:2000", "198.18.0.1:9000");
    let send = |frames| hosts::replay(&tap, "tap0", &traffic::timed(frames), Pace::Unlimited);
    let has_line = |path: &Path| fs::read(path).is_ok_and(|text| text.ends_with(b"\n"));

    send(flow.open().request(b"set-the-bit read-the-bit").take());
    wait_until("the first alert", || has_line(&eve));
    fs::rename(&eve, &rotated).unwrap();
    fs::write(&rules, FLOWBITS.replace("sid:2", "sid:3").replace("read-the-bit", "another-word")).unwrap();
    sensor.signal(Signal::SIGHUP).wait_for("reloaded");
    send(flow.request(b"another-word").take());
    wait_until("the second alert", || has_line(&eve));
    sensor.stop().success();
    let sids = |path| events(path).iter().map(|it| it["alert"]["signature_id"].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!((sids(&rotated), sids(&eve)), (vec![2], vec![3]));
}

//! Weir says when it cannot detect or cannot record, and when it can again.

use std::path::Path as FilePath;

use weir_tests::{Signal, data, events, require, rings, traffic, weir_path};

use super::*;

/// Fires on each packet of a [`round`].
const RULE: &str = "alert udp any any -> any 9000 (msg:\"each packet\"; dsize:4; sid:1;)\n";
const SENSOR: &str = "rules.files = ['test.rules']\n[[group]]\nto = ['sensor']\n";

fn site_with_rule() -> Site {
    let site = Site::new();
    fs::write(site.path("test.rules"), RULE).unwrap();
    site
}

/// Waits until the health check fails with `words`, and checks that the metrics and the status agree.
#[track_caller]
fn wait_for_problem(site: &Site, condition: &str, words: &str) {
    wait_until(words, || matches!(site.http("GET", "/healthz"), (503, body) if body.contains(words)));
    let page = site.http("GET", "/metrics").1;
    assert!(page.contains("\nweir_healthy 0\n"), "{page}");
    assert!(!page.contains(&format!("weir_problems{{condition=\"{condition}\"}} 0")), "{page}");
    assert!(site.status()["conditions"].as_array().unwrap().iter().any(|it| it["condition"] == condition));
}

#[track_caller]
fn wait_for_health(site: &Site) {
    wait_until("the health check passes", || site.http("GET", "/healthz").0 == 200);
}

#[track_caller]
fn wait_for_events(eve: &FilePath, count: usize) {
    wait_until(&format!("{count} events are logged"), || eve.exists() && events(eve).len() == count);
}

#[test]
fn a_deleted_log_or_folder_is_made_again_and_health_fails_while_it_cannot_be() {
    require!(Root);
    let site = site_with_rule();
    let mut weir = site.start(SENSOR);
    let eve = site.path("logs/eve.json");

    fs::remove_file(&eve).unwrap();
    site.send(&round(0..3, 0));
    wait_for_events(&eve, 3);
    weir.wait_for("eve.json was deleted");
    assert!(site.http("GET", "/metrics").1.contains("weir_problem_onsets_total{condition=\"log_failing\"} 1\n"));

    fs::rename(site.path("logs"), site.path("old")).unwrap();
    fs::write(site.path("logs"), "a file in the folder's place").unwrap();
    fs::remove_dir_all(site.path("old")).unwrap();
    site.send(&round(0..5, 1));
    wait_for_problem(&site, "log_failing", "cannot open logs/eve.json");
    site.ask(&["reload"]).failure(1, &["logs"]);

    fs::remove_file(site.path("logs")).unwrap();
    wait_for_health(&site);
    wait_for_events(&eve, 5);
    weir.wait_for("writing to logs/eve.json again");
    site.ask(&["reload"]).success();
    assert_eq!(site.stop(weir).count("alerts"), 8);
}

#[test]
fn a_full_disk_fails_health_and_reloads_and_costs_nothing_once_it_has_room_again() {
    require!(Root, Program("unshare"));
    let site = site_with_rule();
    site.configure(SENSOR);
    // The small disk exists only in Weir's own mount namespace, which the test reaches through /proc.
    let script = r#"mkdir logs && mount -t tmpfs -o size=256k none logs && exec "$@""#;
    let mut command = site.host.command("unshare");
    command.current_dir(site.folder.path()).args(["--mount", "sh", "-c", script, "sh"]).arg(weir_path());
    let mut weir = Process::spawn(command.args(["run", "-c", "weir.toml", "--summary", "summary.json"]));
    weir.wait_for("capturing from");
    let disk = PathBuf::from(format!("/proc/{}/cwd/logs", weir.id()));
    fs::write(disk.join("filler"), vec![0; 512 << 10]).unwrap_err();

    site.send(&round(0..20, 0));
    wait_for_problem(&site, "log_failing", "logs/eve.json: No space left on device");
    site.ask(&["reload"]).failure(1, &["logs/eve.json: No space left on device"]);

    fs::remove_file(disk.join("filler")).unwrap();
    wait_for_health(&site);
    wait_for_events(&disk.join("eve.json"), 20);
    weir.wait_for("writing to logs/eve.json again");
    site.ask(&["reload"]).success();
    assert!(
        site.http("GET", "/metrics").1.contains("weir_log_lines_total{log=\"logs/eve.json\",result=\"written\"} 20\n")
    );
    assert_eq!(site.stop(weir)["warnings"], serde_json::json!([]));
}

#[test]
fn an_emptied_rule_file_is_taken_only_by_force_and_then_fails_health() {
    require!(Root);
    let site = site_with_rule();
    let mut weir = site.start(SENSOR);
    fs::write(site.path("test.rules"), "").unwrap();
    site.ask(&["reload"]).failure(1, &["--force"]);
    assert_eq!(site.status()["rules"]["loaded"], 1);
    let page = site.http("GET", "/metrics").1;
    assert!(page.contains("\nweir_healthy 1\n") && page.contains("weir_problems{condition=\"reload_failed\"} 1"));

    site.ask(&["reload", "--force"]).success();
    wait_for_problem(&site, "no_rules", "no rule to run");

    fs::write(site.path("test.rules"), RULE).unwrap();
    weir.signal(Signal::SIGUSR2).wait_for("the bundled sensor has rules again");
    wait_for_health(&site);
    site.send(&round(0..4, 0));
    assert_eq!(site.stop(weir).count("alerts"), 4);
}

#[test]
fn a_lost_capture_link_and_its_return_are_logged() {
    require!(Root);
    let site = site_with_rule();
    let mut weir = site.start(SENSOR);
    let out = site.sender.interface("out").unwrap();
    out.set_up(false).unwrap();
    weir.wait_for("tap has no link");
    wait_for_problem(&site, "capture_down", "tap");
    out.set_up(true).unwrap();
    weir.wait_for("capturing from tap again");
    wait_for_health(&site);
    site.stop(weir);
}

#[test]
fn a_sensor_process_that_is_stopped_is_down_even_behind_a_wrapper() {
    require!(Root, Program("tcpdump"));
    let site = Site::new();
    let wrapper = "['sh', '-c', 'tcpdump -Z root -i {iface} len = 0 & echo $! >child; wait']";
    let mut weir = site.start(&format!("[[group]]\nsupervise.command = {wrapper}\n"));
    let parent = site.wait_for_states(&["up"])["sensors"][0].clone();
    let pid: u32 = fs::read_to_string(site.path("child")).unwrap().trim().parse().unwrap();
    for process in [parent, serde_json::json!({ "pid": pid })] {
        signal_sensor(&process, Signal::SIGSTOP);
        assert_eq!(site.wait_for_states(&["down"])["sensors"][0]["faults"][0], "stalled");
        wait_for_problem(&site, "no_sensor", "group main has no working sensor");
        weir.wait_for(&format!("a signal has stopped process {}", process["pid"]));
        signal_sensor(&process, Signal::SIGCONT);
        assert_eq!(site.wait_for_states(&["up"])["sensors"][0]["restarts"], 0);
        wait_for_health(&site);
    }
    site.stop(weir);
}

#[test]
fn a_ring_reader_that_is_stopped_is_down_though_weir_did_not_start_it() {
    require!(Root, Program("tcpdump"));
    let site = Site::new();
    let name = rings::unique_name();
    let weir = site.start(&format!("[[group]]\nto = ['ring:{name}']\n"));
    let mut reader = rings::tcpdump(&format!("{name}-0"), &site.path("read.pcap"), &[]);
    site.wait_for_states(&["up"]);
    reader.signal(Signal::SIGSTOP);
    replay(&site.sender, "out", &round(0..10, 0), Pace::Unlimited);
    assert_eq!(site.wait_for_states(&["down"])["sensors"][0]["faults"][0], "stalled");
    wait_for_problem(&site, "no_sensor", "group main has no working sensor");
    reader.signal(Signal::SIGCONT);
    wait_for_health(&site);
    assert_eq!(site.stop(weir).count("packets_out"), 10);
}

#[test]
fn a_half_written_rule_file_is_refused_and_the_old_rules_still_alert() {
    require!(Root);
    let site = Site::new();
    let others: String = (2..30).map(|sid| RULE.replace("9000", "9").replace("sid:1", &format!("sid:{sid}"))).collect();
    let whole = others + RULE;
    fs::write(site.path("test.rules"), &whole).unwrap();
    let mut weir = site.start(SENSOR);
    let half: String = whole.split_inclusive('\n').take(14).collect();
    for (text, words) in [(&half[..], "had 29 rules and now has 14"), (&whole[..whole.len() - 20], "half written")] {
        fs::write(site.path("test.rules"), text).unwrap();
        site.ask(&["reload"]).failure(1, &["test.rules", words]);
    }
    weir.signal(Signal::SIGHUP);
    site.wait_for("the signal is refused too", |status| status["reloads"]["failed"] == 3);
    site.send(&round(0..4, 0));
    assert_eq!(site.stop(weir).count("alerts"), 4);
}

#[test]
fn rules_that_switch_a_stage_off_are_named_everywhere_until_they_are_overridden() {
    require!(Root);
    let site = Site::new();
    fs::write(site.path("test.rules"), "alert tcp any any -> any any (flags:A; dsize:0; sid:77;)\n").unwrap();
    let config = "rules.files = ['test.rules']\nshunt.encrypted = true\n[[group]]\nto = ['null']\n";
    let assert_named = |text: &str| {
        for stage in ["filter", "shunt"] {
            let words = [&format!("the {stage} is off"), "sid 77", "the sensors get", "filter.ignore_sids=[77]"];
            assert!(text.lines().any(|line| words.iter().all(|word| line.contains(word))), "{text}");
        }
    };
    let mut weir = site.start(config);
    assert_named(&weir.output());
    assert_named(
        &run(weir_on(&site.host).current_dir(&site.folder).args(["check", "-c", "weir.toml"])).success().stderr,
    );
    assert_named(&site.ask(&["status"]).success().stdout);
    assert!(site.http("GET", "/metrics").1.contains("weir_group_stage_off{group=\"main\",stage=\"filter\"} 1\n"));

    site.configure(&format!("{config}filter.ignore_sids = [77]\n"));
    site.ask(&["reload"]).success();
    assert_eq!(site.status()["stages_off"], serde_json::json!([]));
    site.configure(config);
    site.ask(&["reload"]).success();
    assert_named(weir.stop().stderr.split_once("\nstage ").unwrap().1);
    assert_eq!(Summary::read(site.path("summary.json"))["stages_off"][0]["sids"][0], 77);
}

#[test]
fn the_alerts_of_supervised_suricatas_are_counted() {
    require!(Root, Program("suricata"));
    let site = Site::new();
    let command = format!(
        "['suricata', '-c', {:?}, '-S', {:?}, '-l', '{{dir}}', '--runmode', 'single', '--af-packet={{iface}}', \
         '--set', 'af-packet.0.cluster-id={{id}}', '--set', 'af-packet.0.ring-size=2048']",
        data("suricata.yaml"),
        traffic::canary_rules(),
    );
    let weir = site.start(&format!("[[group]]\nsupervise.count = 2\nsupervise.command = {command}\n"));
    site.wait_for_states(&["up"; 2]);
    let logs = ["sensor-0", "sensor-1"].map(|name| site.path("logs/main").join(name));
    for folder in &logs {
        let console = || fs::read_to_string(folder.join("console.log")).unwrap();
        wait_until("Suricata reads packets", || console().contains(weir_tests::suricata::READY));
    }
    site.send(&traffic::sample(8));
    let logged = || logs.iter().map(|folder| events(folder.join("eve.json")).len() as u64).sum::<u64>();
    let status = site.wait_for("the alerts show", |status| logged() >= 40 && status["alerts"] == logged());
    assert!(status["latest_alerts"][0]["sid"].as_u64() > Some(0), "{status}");
    assert!(site.ask(&["status"]).success().stdout.contains(" from main/sensor-1"));
    assert!(site.http("GET", "/metrics").1.contains("weir_sensor_alerts_total{group=\"main\",sensor=\"sensor-0\"}"));
    assert_eq!(site.stop(weir).count("alerts"), logged());
}

//! Changing a running Weir.

use weir_tests::{Signal, require, traffic};

use super::*;

#[test]
fn twenty_reloads_of_rules_members_and_stages_lose_and_move_nothing() {
    require!(Root);
    let site = Site::new();
    let (_hosts, listeners): (Vec<_>, Vec<_>) = ["a", "b", "c"].into_iter().map(|name| site.sensor(name)).unzip();
    let config = |n: usize| {
        let rules: String =
            (0..=n).map(|i| format!("alert tcp any any -> any {i} (flags:A; sid:{};)\n", i + 1)).collect();
        fs::write(site.path("my.rules"), rules).unwrap();
        let to = ["'iface:a', 'iface:b'", "'iface:c', 'iface:b,weight=3'", "'iface:a', 'iface:c'"][n % 3];
        let extra = if n % 4 == 1 { "[[group]]\nname = 'extra'\nto = ['null']\n" } else { "" };
        format!("rules.files = ['my.rules']\nlocality.buffers = {}\n[[group]]\nto = [{to}]\n{extra}", 8 + n % 2 * 8)
    };
    let weir = site.start(&config(0));
    // Each round adds flows, and each reload comes while a round is being sent.
    let flows = |n: u16| 0..50 * (n + 1);
    for n in 1..=20 {
        std::thread::scope(|scope| {
            scope.spawn(|| replay(&site.sender, "out", &round(flows(n), n), Pace::PacketsPerSecond(10_000.0)));
            site.configure(&config(n.into()));
            site.ask(&["reload"]).success();
        });
    }
    assert_eq!(site.status()["reloads"]["ok"], 20);
    let summary = site.stop(weir);
    assert_eq!((summary.count("dropped"), &summary["rules"]["loaded"]), (0, &21.into()));
    let got: Vec<_> = listeners.into_iter().map(Listener::finish).collect();
    let went = destinations(&got);
    assert_eq!(went.len(), (1..=20).map(|n| flows(n).len()).sum::<usize>());
    assert!(went.iter().all(|((flow, _), sensor)| went[&(*flow, 20)] == *sensor), "a flow moved");
    for records in &got {
        let mut latest = BTreeMap::new();
        assert!(!records.is_empty() && records.iter().map(label).all(|(flow, n)| latest.insert(flow, n) < Some(n)));
    }
}

#[test]
fn a_reload_on_a_silent_link_holds_for_the_very_next_packet() {
    require!(Root);
    let site = Site::new();
    let config = |port: u16| format!("[[group]]\nbpf = 'port {port}'\nto = ['null']\n");
    let weir = site.start(&config(9));
    // By then the capture thread sleeps for long, and the reload does not wake it.
    std::thread::sleep(std::time::Duration::from_millis(500));
    site.configure(&config(9000));
    site.ask(&["reload"]).success();
    replay(&site.sender, "out", &round(0..10, 0), Pace::Unlimited);
    assert_eq!(site.stop(weir).count("packets_out"), 10);
}

#[test]
fn a_bad_file_leaves_the_old_config_running_and_says_why() {
    require!(Root);
    let site = Site::new();
    let good = "[[group]]\nprofile = 'recorder'\nto = ['pcap:out']\n";
    let mut weir = site.start(good);
    site.configure(&format!("{good}filter.mdoe = 'off'\n"));
    weir.signal(Signal::SIGHUP)
        .wait_for("weir.toml:9:8: group.0.filter.mdoe: unknown key `mdoe`; did you mean `mode`?");
    for (body, words) in [
        (format!("rules.files = ['missing.rules']\n{good}"), "missing.rules"),
        (format!("capture.threads = 2\n{good}"), "[capture] needs a restart"),
        (format!("{good}[[group]]\nname = 'new'\nto = ['iface:missing']\n"), "no such interface"),
        (format!("{good}sink.rotate.size = '1MiB'\n"), "cannot be changed while it is open"),
    ] {
        site.configure(&body);
        site.ask(&["reload"]).failure(1, &["old config keeps running", words]);
    }
    site.send(&round(0..10, 0));
    let status = site.status();
    assert_eq!((&status["reloads"]["failed"], status["groups"].as_array().unwrap().len()), (&5.into(), 1));
    site.configure(good);
    weir.signal(Signal::SIGHUP).wait_for("reloaded");
    site.send(&round(0..10, 1));
    site.stop(weir);

    site.stop(site.start(good));
    assert_eq!(traffic::read(site.path("out")).len(), 20, "neither a reload nor a restart costs the recording");
}

#[test]
fn supervised_sensors_come_go_and_restart_with_their_config() {
    require!(Root, Program("tcpdump"));
    let site = Site::new();
    let weir = site.start(&supervised(1));
    let first = site.wait_for_states(&["up"])["sensors"][0].clone();
    let reload = |body: &str| {
        site.configure(body);
        site.ask(&["reload"]).success();
    };
    reload(&supervised(2));
    let sensors = site.wait_for_states(&["up"; 2])["sensors"].clone();
    assert_eq!(sensors[0]["pid"], first["pid"]);
    reload(&supervised(1).replace("'-i'", "'-n', '-i'"));
    let status = site.wait_for_states(&["up"]);
    assert_ne!(status["sensors"][0]["pid"], first["pid"]);
    assert!(
        site.host.interface(link_of(&sensors[1])).is_err()
            && !fs::exists(format!("/proc/{}", sensors[1]["pid"])).unwrap()
    );
    site.stop(weir);
}

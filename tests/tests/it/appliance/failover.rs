//! Sensors that die, pause, return and are drained.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use weir_tests::hosts::address;
use weir_tests::{Signal, require};

use super::*;

#[test]
fn a_killed_sensors_flows_move_within_a_second_and_no_other_flow_moves() {
    require!(Root, Program("tcpdump"));
    let site = Site::new();
    let weir = site.start(&supervised(3));
    let sensors = site.wait_for_states(&["up"; 3])["sensors"].clone();
    let listeners: Vec<_> = (0..3).map(|i| Listener::on(&site.host, link_of(&sensors[i]))).collect();
    site.send(&round(0..90, 0));

    let enough = AtomicBool::new(false);
    let (killed_at, rounds) = std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let send = |n: &u16| replay(&site.sender, "out", &round(0..90, *n), Pace::PacketsPerSecond(4000.0)).packets;
            (1..).take_while(|_| !enough.load(Ordering::Relaxed)).inspect(|n| assert_eq!(send(n), 90)).count() as u16
        });
        wait_until("the replay is under way", || listeners[1].count() > 100);
        let killed_at = weir_io::now();
        signal_sensor(&sensors[1], Signal::SIGKILL);
        site.wait_for("it is back", |status| {
            status["sensors"][1]["restarts"] == 1 && status["sensors"][1]["state"] == "up"
        });
        enough.store(true, Ordering::Relaxed);
        (killed_at, sender.join().unwrap())
    });
    site.wait_for("all is read", |status| status["capture"]["packets"] == 90 * (u64::from(rounds) + 1));
    site.send(&round(0..180, rounds + 1));

    // The listeners see even what was sent to the dead process, so every packet has a destination.
    let got: Vec<_> = listeners.into_iter().map(Listener::finish).collect();
    let went = destinations(&got);
    for flow in 0..90 {
        let mut path: Vec<_> = (0..=rounds + 1).map(|n| went[&(flow, n)]).collect();
        path.dedup();
        let as_promised = if path[0] == 1 { path.len() == 2 } else { path.len() == 1 };
        assert!(as_promised, "flow {flow} went to {path:?}");
    }
    let last_to_the_dead = got[1].iter().rfind(|record| label(record).0 < 90).unwrap().0;
    assert!(last_to_the_dead - killed_at < Duration::from_secs(1), "{:?}", last_to_the_dead - killed_at);
    assert_eq!(used(&went, 90..180, rounds + 1), [0, 1, 2].into(), "it gets new flows again");

    assert_eq!(site.stop(weir).count("dropped"), 0);
    assert!(site.host.interface(link_of(&sensors[0])).is_err(), "the links are removed on exit");
}

#[test]
fn a_paused_sensor_and_a_blocked_group_cost_the_others_nothing() {
    require!(Root, Program("tcpdump"));
    let site = Site::new();
    let slow = "[[group]]\nname = 'slow'\nprofile = 'recorder'\nto = ['null,rate=10kbit']\nsink.queue = '64KiB'\n";
    let weir = site.start(&format!("{}{slow}", supervised(3)));
    let sensors = site.wait_for_states(&["up"; 4])["sensors"].clone();
    let listeners: Vec<_> = (0..3).map(|i| Listener::on(&site.host, link_of(&sensors[i]))).collect();
    signal_sensor(&sensors[1], Signal::SIGSTOP);
    let records: Vec<_> = (0..100).flat_map(|n| round(0..300, n)).collect();
    replay(&site.sender, "out", &records, Pace::PacketsPerSecond(50_000.0));
    let summary = site.stop(weir);
    let went = destinations(&listeners.into_iter().map(Listener::finish).collect::<Vec<_>>());
    assert_eq!((went.len(), &summary["groups"][0]["packets_out"]), (30_000, &30_000.into()));
    assert!(summary["groups"][1]["dropped"]["queue_full"].as_u64() > Some(29_000), "{}", *summary);
}

#[test]
fn a_lost_link_a_failing_probe_and_a_drain_each_keep_new_flows_away() {
    require!(Root);
    let site = Site::new();
    let (hosts, listeners): (Vec<_>, Vec<_>) = ["a", "b", "c"].into_iter().map(|name| site.sensor(name)).unzip();
    let probed = site.host.run(|| Ok(TcpListener::bind("127.0.0.1:8000").unwrap())).unwrap();
    let weir = site.start("[[group]]\nto = ['iface:a', 'iface:b,probe=tcp://127.0.0.1:8000', 'iface:c']\n");
    site.send(&round(0..60, 0));

    site.ask(&["drain", "c"]).success();
    site.send(&round(0..120, 1));
    site.ask(&["drain", "--undo", "main/c"]).success();
    site.ask(&["drain", "d"]).failure(1, &["no sensor `d`", "main/a"]);

    drop(probed);
    assert_eq!(site.wait_for_states(&["up", "down", "up"])["sensors"][1]["faults"][0], "probe");
    hosts[0].interface("in").unwrap().set_up(false).unwrap();
    assert_eq!(site.wait_for_states(&["down", "down", "up"])["sensors"][0]["faults"][0], "link");
    site.send(&round(0..120, 2));
    assert_eq!(site.http("GET", "/healthz").0, 200);

    site.host.interface("c").unwrap().set_up(false).unwrap();
    site.wait_for_states(&["down"; 3]);
    site.send(&round(200..260, 3));
    assert_eq!(site.http("GET", "/healthz"), (503, "group main has no working sensor\n".into()));
    hosts[0].interface("in").unwrap().set_up(true).unwrap();
    site.wait_for_states(&["up", "down", "down"]);
    site.send(&round(0..120, 4));

    let lost = site.stop(weir).count("dropped");
    let went = destinations(&listeners.into_iter().map(Listener::finish).collect::<Vec<_>>());
    let doubted = went.iter().filter(|((_, round), sensor)| (*round, **sensor) == (3, 1)).count() as u64;
    assert!(doubted > 0 && doubted + lost == 60, "with all down, one that only fails its probe is still fed");
    assert!((0..60).all(|flow| went[&(flow, 0)] == went[&(flow, 1)]), "a drain moves no established flow");
    let rounds = [used(&went, 0..60, 0), used(&went, 60..120, 1), used(&went, 0..120, 2), used(&went, 0..120, 4)];
    assert_eq!(rounds, [[0, 1, 2].into(), [0, 1].into(), [2].into(), [0].into()]);
}

#[test]
fn after_a_crash_the_next_start_removes_what_was_left() {
    require!(Root, Program("tcpdump"), Program("setpriv"));
    let site = Site::new();
    // As a sensor that changes its user does, this one loses the signal that would end it with Weir.
    let mut weir = site.start(&supervised(1).replace("['tcpdump'", "['setpriv', '--pdeathsig', 'clear', 'tcpdump'"));
    let sensor = site.wait_for_states(&["up"])["sensors"][0].clone();
    let second = run(weir_on(&site.host).current_dir(site.folder.path()).args(["run", "-c", "weir.toml"]));
    second.failure(1, &["another weir is using control.sock"]);

    weir.signal(Signal::SIGKILL).wait();
    let is_running = || fs::read(format!("/proc/{}/cmdline", sensor["pid"])).is_ok_and(|line| !line.is_empty());
    assert!(is_running() && site.host.interface(link_of(&sensor)).is_ok());
    let weir = site.start("[[group]]\nto = ['null']\n");
    assert!(!is_running() && site.host.interface(link_of(&sensor)).is_err());
    site.stop(weir);
}

#[test]
fn members_follow_a_dns_name_and_two_splitters_agree_on_each_flow() {
    require!(Root, Program("unshare"));
    let (site, fleet) = (Site::new(), host());
    link(&site.host, "up", &fleet, "in");
    address(&site.host, "up", "192.0.2.1/24");
    let listen = |last: u8| {
        address(&fleet, "in", &format!("192.0.2.{last}/24"));
        Listener::open(&fleet, &[&format!("vxlan:192.0.2.{last}:4789")], &Default::default(), None, 1).remove(0)
    };
    let listeners = [11, 12, 13].map(listen);
    let publish = |lasts: &[u8]| {
        let lines: String = lasts.iter().map(|last| format!("192.0.2.{last} sensors.test\n")).collect();
        fs::write(site.path("hosts"), lines).unwrap();
    };
    publish(&[11, 12]);
    fs::write(site.path("nsswitch.conf"), "hosts: files\n").unwrap();
    site.configure(
        "[[group]]\ndiscover = { name = 'sensors.test', refresh = '100ms' }\nhealth.drain_timeout = '100ms'\n",
    );
    let script = "mount --bind hosts /etc/hosts && mount --bind nsswitch.conf /etc/nsswitch.conf && exec \"$0\" run -c weir.toml";
    let mut command = site.host.command("unshare");
    command.current_dir(site.folder.path()).env("RESOLV_MULTI", "on").args(["--mount", "sh", "-c", script]);
    let mut weir = Process::spawn(command.arg(weir_tests::weir_path()));
    weir.wait_for("DNS gives");
    site.send(&round(0..60, 0));
    publish(&[11, 12, 13]);
    site.wait_for_states(&["up"; 3]);
    site.send(&round(0..120, 1));
    publish(&[12, 13]);
    site.wait_for_states(&["up"; 2]);
    site.send(&round(120..180, 2));
    weir.stop();

    let weir = site.start("[[group]]\nto = ['vxlan:192.0.2.13:4789', 'vxlan:192.0.2.12']\n");
    site.send(&round(120..180, 3));
    site.stop(weir);
    let went = destinations(&listeners.map(Listener::finish));
    assert!((0..60).all(|flow| went[&(flow, 0)] == went[&(flow, 1)]), "a new member takes no established flow");
    assert_eq!([used(&went, 60..120, 1), used(&went, 120..180, 2)], [[0, 1, 2].into(), [1, 2].into()]);
    assert!((120..180).all(|flow| went[&(flow, 2)] == went[&(flow, 3)]));
}

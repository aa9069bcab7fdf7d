//! Watching a running Weir, and how it behaves towards its machine.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;
use std::time::Duration;

use weir_tests::{Signal, require, traffic};

use super::*;

/// The sum of a metric's samples for one group.
fn metric(page: &str, name: &str, group: &str) -> u64 {
    let samples = page.lines().filter(|line| line.starts_with(&format!("weir_group_{name}{{group=\"{group}\"")));
    samples.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

#[test]
fn the_metrics_pass_promtool_and_add_up_at_any_instant() {
    require!(Root, Program("promtool"));
    let (site, sample) = (Site::new(), traffic::sample(200));
    let groups = "[[group]]\nname = 'ids'\nto = ['sensor']\ncount = 2\n[[group]]\nname = 'web'\nbpf = 'port 80'\nto = ['pcap:web']\n";
    let weir = site.start(&format!("capture.threads = 2\n{groups}"));
    let check = || {
        let page = site.http("GET", "/metrics").1;
        for group in ["ids", "web"] {
            let parts = ["packets_out_total", "filtered_total", "dropped_total", "held_packets"];
            let sum: u64 = parts.iter().map(|name| metric(&page, name, group)).sum();
            assert_eq!(metric(&page, "packets_in_total", group), sum, "{page}");
        }
        page
    };
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| site.send(&sample));
        wait_until("the sample has passed", || !check().is_empty() && sender.is_finished());
    });
    let page = check();
    assert_eq!(
        (metric(&page, "packets_in_total", "web"), metric(&page, "held_packets", "web")),
        (sample.len() as u64, 0)
    );
    fs::write(site.path("metrics"), page).unwrap();
    let input = Stdio::from(fs::File::open(site.path("metrics")).unwrap());
    Process::spawn_with(std::process::Command::new("promtool").args(["check", "metrics"]), input, None)
        .wait()
        .success();

    assert_eq!([("POST", "/metrics"), ("GET", "/reload")].map(|(method, path)| site.http(method, path).0), [405, 404]);
    assert!(site.ask(&["status"]).success().stdout.contains("filtered: merged_ack"));
    assert!(site.status()["largest_flows"][0]["flow"].as_str().unwrap().ends_with(":80"));
    site.stop(weir);
    site.ask(&["status"]).failure(1, &["no weir is running"]);
}

#[test]
fn an_idle_weir_wakes_seldom() {
    require!(Root);
    let site = Site::new();
    link(&site.sender, "out2", &site.host, "tap2");
    let _sensor = site.sensor("a");
    fs::write(site.path("test.rules"), "alert udp any any -> any any (content:\"x\"; sid:1;)\n").unwrap();
    let to = format!("['iface:a', 'ring:{}', 'sensor']", weir_tests::rings::unique_name());
    site.configure(&format!("rules.files = ['test.rules']\n[[group]]\nto = {to}\n"));
    let mut command = weir_on(&site.host);
    command.current_dir(&site.folder).args(["run", "-c", "weir.toml", "--set", "capture.interfaces=['tap','tap2']"]);
    let mut weir = Process::spawn(&mut command);
    let threads = format!("/proc/{}/task", weir.wait_for("capturing from").id());
    let sleeps_of = |thread: fs::DirEntry| {
        let status = fs::read_to_string(thread.path().join("status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse::<i64>().ok())
    };
    let sleeps = || fs::read_dir(&threads).unwrap().flatten().filter_map(sleeps_of).sum::<i64>();
    // A wake-up costs up to 0.01% of a core.
    wait_until("a second passes with fewer than 25 wake-ups", || {
        let before = sleeps();
        std::thread::sleep(std::time::Duration::from_secs(1));
        (0..25).contains(&(sleeps() - before))
    });
    weir.stop();
}

#[test]
fn it_drops_privileges_and_keeps_its_socket_to_itself() {
    require!(Root);
    let site = Site::new();
    let (_sensor, listener) = site.sensor("a");
    fs::set_permissions(site.folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    // Bit 13 is CAP_NET_RAW, which a reload needs in order to open another interface.
    for (to, capabilities) in [("pcap:out", 0), ("sensor", 0), ("iface:a", 1 << 13)] {
        let weir = site.start(&format!("control.user = 'nobody'\n[[group]]\nto = ['{to}']\n"));
        site.ask(&["reload"]).success();
        assert_eq!(weir.output().contains("with only CAP_NET_RAW"), capabilities != 0, "{}", weir.output());
        site.send(&round(0..5, 0));
        for thread in fs::read_dir(format!("/proc/{}/task", weir.id())).unwrap() {
            let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
            assert!(status.contains("Uid:\t65534\t65534\t65534"), "{status}");
            assert!(status.contains(&format!("CapPrm:\t{capabilities:016x}")), "{status}");
        }
        assert_eq!(site.path("control.sock").metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(site.stop(weir).count("packets_out"), 5);
    }
    assert_eq!(listener.finish().len(), 5);
}

#[test]
fn a_log_that_root_left_behind_is_reported_with_the_user_who_cannot_write_it() {
    require!(Root);
    let site = Site::new();
    fs::set_permissions(site.folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    fs::create_dir(site.path("logs")).unwrap();
    fs::write(site.path("logs/eve.json"), "").unwrap();
    site.configure("control.user = 'nobody'\n[[group]]\nto = ['sensor']\n");
    let mut command = weir_on(&site.host);
    let mut weir = Process::spawn(command.current_dir(site.folder.path()).args(["run", "-c", "weir.toml"]));
    weir.wait().failure(1, &["`nobody`", "logs/eve.json", "Permission denied"]);
}

#[test]
fn systemd_hears_of_the_start_the_watchdog_a_reload_and_the_stop() {
    require!(Root);
    let site = Site::new();
    let systemd = UnixDatagram::bind(site.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let expect = |words: &str| {
        let mut message = [0; 100];
        while !systemd.recv(&mut message).map(|len| message[..len].starts_with(words.as_bytes())).unwrap() {}
    };
    site.configure("[[group]]\nto = ['null']\n");
    let mut command = weir_on(&site.host);
    command.current_dir(site.folder.path()).env("NOTIFY_SOCKET", site.path("notify")).env("WATCHDOG_USEC", "300000");
    let mut weir = Process::spawn(command.args(["run", "-c", "weir.toml"]));
    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(expect);
    weir.signal(Signal::SIGHUP);
    ["RELOADING=1\nMONOTONIC_USEC=", "READY=1"].into_iter().for_each(expect);
    weir.stop();
    expect("STOPPING=1");
}

#[test]
fn a_recorders_full_disk_does_not_stop_the_other_groups() {
    require!(Root);
    let site = Site::new();
    fs::create_dir(site.path("full")).unwrap();
    std::os::unix::fs::symlink("/dev/full", site.path("full/sensor-0.pcap")).unwrap();
    let mut weir = site.start("[[group]]\nto = ['null']\n[[group]]\nname = 'recorder'\nto = ['pcap:full']\n");
    site.send(&round(0..10, 0));
    weir.wait_for("No space left");
    site.send(&round(0..10, 1));
    let summary = site.stop(weir);
    assert_eq!((summary.count("packets_out"), summary.count("dropped")), (20, 20));
}

#[test]
fn a_signal_flushes_every_buffer_and_mismatches_are_reported_at_the_start() {
    require!(Root);
    let (site, sensor) = (Site::new(), host());
    site.host.connect("small", &sensor, "in", 1280).unwrap();
    wait_until("the link is up", || site.host.interface("small").unwrap().is_up());
    let listener = Listener::on(&sensor, "in");
    let mut weir = site.start("locality.timeout = '60s'\n[[group]]\nto = ['iface:small']\n");
    assert!(weir.output().contains("tap has MTU 1500 but iface:small has 1280"), "{}", weir.output());
    replay(&site.sender, "out", &round(0..50, 0), Pace::Unlimited);
    site.wait_for("all is held", |status| status["held"] == 50);
    weir.signal(Signal::SIGINT).wait().success();
    assert_eq!(listener.finish().len(), 50);
}

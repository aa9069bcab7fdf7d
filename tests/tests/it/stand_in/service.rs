//! The service, with the tools that operators have round Suricata.

use std::fs;
use std::net::UdpSocket;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde_json::Value;
use weir_tests::hosts::{address, bare_host, link, weir_on};
use weir_tests::{Process, Signal, events, require, run, scratch, wait_until, weir_path};

use super::{command, prepare};

/// Debian's own, which the package of Suricata installs.
const STOCK: &str = "/etc/suricata/suricata.yaml";

const OLD: u32 = 1_000_001;
const NEW: u32 = 1_000_002;

fn ask(socket: &Path, request: &str) -> Value {
    let answer: Value =
        serde_json::from_str(&run(Command::new("suricatasc").args(["-c", request]).arg(socket)).stdout).unwrap();
    assert_eq!(answer["return"], "OK", "{request}: {answer}");
    answer["message"].clone()
}

/// Ends the process in the background if the test has not.
struct Daemon(Option<Pid>);

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(id) = self.0 {
            _ = kill(id, Signal::SIGKILL);
        }
    }
}

#[test]
fn an_update_a_reload_and_a_rotation_under_traffic_lose_no_alert() {
    require!(Root, Suricata, Program("suricata-update"), Program("suricatasc"), Program("logrotate"));
    let (dir, sensor, sender) = (scratch(), bare_host(), bare_host());
    link(&sensor, "eth0", &sender, "eth0");
    address(&sensor, "eth0", "10.128.0.1/24");
    address(&sender, "eth0", "10.128.0.2/24");
    let at = |name: &str| dir.path().join(name);
    let shown = |name: &str| at(name).display().to_string();
    // Only the stock config's paths change, so that the machine's own files stay as they are.
    let stock = fs::read_to_string(STOCK)
        .unwrap()
        .replace("/var/log/suricata", &shown("log"))
        .replace("/var/lib/suricata", &shown("lib"));
    let stock =
        stock.replace("/var/run/suricata/", "/var/run/").replace("/var/run/suricata-command.socket", &shown("socket"));
    assert!(stock.contains(&shown("socket")));
    fs::write(at("suricata.yaml"), stock).unwrap();
    fs::create_dir(at("log")).unwrap();
    symlink(weir_path(), at("suricata")).unwrap();
    let update = |sids: &[u32], reload: &str| {
        let rules =
            sids.iter().map(|sid| format!("alert udp any any -> any 9 (msg:\"m\"; content:\"attack\"; sid:{sid};)\n"));
        fs::write(at("local.rules"), String::from_iter(rules)).unwrap();
        let mut update = sensor.command("suricata-update");
        update.args([
            "--suricata",
            &shown("suricata"),
            "--suricata-conf",
            &shown("suricata.yaml"),
            "-D",
            &shown("lib"),
            "--no-check-certificate",
        ]);
        let done = run(update.args([
            "--url",
            &format!("file://{}", shown("local.rules")),
            "--ignore",
            "*events.rules",
            "--force",
            "--reload-command",
            reload,
        ]));
        let done = done.success();
        assert!((done.stdout + &done.stderr).contains("Testing with suricata -T"));
    };
    update(&[OLD], "true");

    // The command line of Debian's unit file.
    run(sensor.command(at("suricata")).args([
        "-D",
        "--af-packet",
        "-c",
        &shown("suricata.yaml"),
        "--pidfile",
        &shown("pid"),
    ]))
    .success();
    let mut daemon = Daemon(Some(Pid::from_raw(fs::read_to_string(at("pid")).unwrap().trim().parse().unwrap())));
    let (socket, is_done) =
        (sender.run(|| Ok(UdpSocket::bind("10.128.0.2:0").unwrap())).unwrap(), AtomicBool::new(false));
    let _sink = sensor.run(|| Ok(UdpSocket::bind("10.128.0.1:9").unwrap())).unwrap();
    let alerts = |file: &str, sid: u32| {
        events(at(file)).iter().filter(|it| it["alert"]["signature_id"] == sid && it["in_iface"] == "eth0").count()
    };
    let sent = std::thread::scope(|scope| {
        let send = |_: &u32| {
            std::thread::sleep(Duration::from_millis(5));
            !is_done.load(Relaxed) && socket.send_to(b"attack", "10.128.0.1:9").is_ok()
        };
        let traffic = scope.spawn(move || (0..8000).take_while(send).count());
        wait_until("the first rule alerts", || alerts("log/eve.json", OLD) > 0);
        update(&[OLD, NEW], &format!("suricatasc -c reload-rules {}", shown("socket")));
        wait_until("the new rule alerts", || alerts("log/eve.json", NEW) > 0);
        let rotation = format!(
            "{} {{\nrotate 1\nnocreate\nsu root root\npostrotate\nkill -HUP $(cat {})\nendscript\n}}\n",
            shown("log/eve.json"),
            shown("pid")
        );
        fs::write(at("rotation"), rotation).unwrap();
        run(Command::new("logrotate").args(["--force", "--state", &shown("state"), &shown("rotation")])).success();
        wait_until("the new log has alerts", || at("log/eve.json").exists() && alerts("log/eve.json", OLD) > 0);
        kill(daemon.0.unwrap(), Signal::SIGUSR2).unwrap();
        wait_until("it has reloaded twice", || {
            fs::read_to_string(at("log/suricata.log")).unwrap().matches("reload complete").count() == 2
        });
        is_done.store(true, Relaxed);
        traffic.join().unwrap()
    });

    assert!(ask(&at("socket"), "version").as_str().unwrap().contains("Weir"));
    assert_eq!(ask(&at("socket"), "iface-list")["ifaces"][0], "eth0");
    assert_eq!(ask(&at("socket"), "ruleset-stats")[0]["rules_failed"], 0);
    assert_eq!(ask(&at("socket"), "conf-get stats.interval"), "8");
    wait_until("every packet is counted", || {
        ask(&at("socket"), "iface-stat eth0")["pkts"].as_u64() >= Some(sent as u64)
    });
    wait_until("every alert is counted", || alerts("log/eve.json.1", OLD) + alerts("log/eve.json", OLD) >= sent);
    assert!(ask(&at("socket"), "dump-counters")["detect"]["alert"].as_u64() >= Some(sent as u64));
    ask(&at("socket"), "shutdown");
    wait_until("it has ended", || !at("pid").exists());
    daemon.0 = None;
    assert_eq!(alerts("log/eve.json.1", OLD) + alerts("log/eve.json", OLD), sent);
}

#[test]
fn the_socket_takes_captures_and_changes_to_datasets() {
    require!(Program("suricatasc"));
    let dir = scratch();
    let (socket, shown) = (dir.path().join("socket"), dir.path().display());
    prepare(dir.path(), "outputs:\n  - eve-log: {enabled: yes, types: [alert]}\n");
    fs::write(
        dir.path().join("test.rules"),
        "alert http any any -> any any (http.host; dataset:isset,bad,type string; sid:1;)\n",
    )
    .unwrap();
    let mut weir =
        Process::spawn(&mut command(dir.path(), &format!("-S test.rules --unix-socket={}", socket.display())));
    weir.wait_for("Engine started");
    for (alerts, change) in [
        (0, "uptime"),
        (1, "dataset-add bad string YS5leGFtcGxl"),
        (2, "reload-rules"),
        (2, "dataset-remove bad string YS5leGFtcGxl"),
    ] {
        ask(&socket, change);
        ask(&socket, &format!("pcap-file {shown}/in.pcap {shown}"));
        wait_until("it is read", || ask(&socket, "pcap-file-number") == 0 && ask(&socket, "pcap-current") == "None");
        assert_eq!(events(dir.path().join("eve.json")).len(), alerts, "after {change}");
    }
    ask(&socket, "shutdown");
    weir.wait().success();
}

/// Debian's unit stops Suricata with the command, and systemd then sends SIGTERM without waiting.
#[test]
fn signals_that_come_with_a_shutdown_lose_no_record() {
    require!(Root, Program("suricatasc"));
    let (dir, sensor, sender) = (scratch(), bare_host(), bare_host());
    link(&sensor, "eth0", &sender, "eth0");
    address(&sensor, "eth0", "10.128.0.1/24");
    address(&sender, "eth0", "10.128.0.2/24");
    let socket = dir.path().join("socket");
    let outputs = "outputs:\n  - eve-log: {enabled: yes, types: [flow]}\n";
    prepare(dir.path(), &format!("{outputs}unix-command: {{enabled: yes, filename: {}}}\n", socket.display()));
    let arguments = "suricata -c suricata.yaml -l . -S test.rules -i eth0".split(' ');
    let mut weir = Process::spawn(weir_on(&sensor).current_dir(dir.path()).args(arguments));
    weir.wait_for("Engine started");
    sender.run(|| Ok(UdpSocket::bind("10.128.0.2:0").unwrap().send_to(b"open", "10.128.0.1:9").unwrap())).unwrap();

    ask(&socket, "shutdown");
    weir.signal(Signal::SIGTERM).signal(Signal::SIGINT).wait().success();
    assert!(events(dir.path().join("eve.json")).iter().any(|flow| flow["dest_port"] == 9));
}

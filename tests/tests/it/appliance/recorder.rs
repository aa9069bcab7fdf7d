//! A recorder whose disk lets it down, and reloads that must leave its files and the control socket alone.

use std::net::UdpSocket;
use std::time::Duration;

use weir_tests::{require, traffic, weir_path};

use super::*;

const RECORDER: &str = "[[group]]\nprofile = 'recorder'\nto = ['pcap:out']\n";

/// Starts Weir in a mount namespace of its own, after the shell commands in `mounts`.
fn start_with_mounts(site: &Site, body: &str, mounts: &str) -> Process {
    site.configure(body);
    let mut command = site.host.command("unshare");
    command.current_dir(site.folder.path()).args(["--mount", "sh", "-c", &format!("{mounts} && exec \"$@\""), "sh"]);
    let mut weir =
        Process::spawn(command.arg(weir_path()).args(["run", "-c", "weir.toml", "--summary", "summary.json"]));
    weir.wait_for("capturing from");
    weir
}

fn wait_for_health(site: &Site, code: u16, words: &str) {
    wait_until(&format!("health is {code} with {words:?}"), || {
        let (status, body) = site.http("GET", "/healthz");
        status == code && body.contains(words)
    });
}

#[test]
fn a_full_disk_fails_health_once_and_the_accounts_match_the_file_afterwards() {
    require!(Root, Program("unshare"));
    let site = Site::new();
    let mut weir = start_with_mounts(&site, RECORDER, "mkdir out && mount -t tmpfs -o size=512k none out");
    let disk = PathBuf::from(format!("/proc/{}/cwd/out", weir.id()));
    site.send(&round(0..100, 0));
    fs::write(disk.join("filler"), vec![0; 1 << 20]).unwrap_err();
    site.send(&round(0..500, 1));
    wait_for_health(&site, 503, "out/sensor-0.pcap: No space left");

    // With nothing to write, every retry would succeed if it did not test for room.
    std::thread::sleep(Duration::from_millis(2500));
    site.send(&round(0..100, 2));
    assert_eq!(site.status()["sensors"][0]["state"], "down");
    assert!(!weir.output().contains("is up"), "{}", weir.output());

    fs::remove_file(disk.join("filler")).unwrap();
    wait_for_health(&site, 200, "");
    site.wait_for_states(&["up"]);
    site.send(&round(0..100, 3));
    let recorded = traffic::read(disk.join("sensor-0.pcap"));
    assert_eq!(recorded.iter().filter(|record| label(record).1 == 3).count(), 100);
    assert_eq!(weir.wait_for("works again").output().matches("is down").count(), 1, "{}", weir.output());
    let summary = site.stop(weir);
    assert_eq!((summary.count("packets_in"), summary.count("packets_out")), (800, recorded.len() as u64));
}

#[test]
fn a_deleted_folder_is_reported_and_made_again() {
    require!(Root);
    let site = Site::new();
    let mut weir = site.start(RECORDER);
    site.send(&round(0..10, 0));
    fs::remove_dir_all(site.path("out")).unwrap();
    wait_for_health(&site, 503, "out/sensor-0.pcap was deleted");
    weir.wait_for("recording to a new out/sensor-0.pcap");
    site.send(&round(0..20, 1));
    let summary = site.stop(weir);
    assert_eq!(summary["groups"][0]["events"]["pcap_file_lost"], 1);
    assert_eq!(traffic::read(site.path("out")).len(), 20);
}

#[test]
fn a_reload_that_fails_renames_no_recording() {
    require!(Root);
    let site = Site::new();
    fs::create_dir(site.path("out")).unwrap();
    let earlier = traffic::write(site.path("out/sensor-0.pcap"), &round(0..10, 0));
    let weir = site.start("[[group]]\nto = ['null']\n");
    site.configure(&format!("{RECORDER}name = 'recorder'\n[[group]]\nto = ['iface:missing']\n"));
    site.ask(&["reload"]).failure(1, &["no such interface"]);
    site.stop(weir);
    assert_eq!(fs::read_dir(site.path("out")).unwrap().count(), 1);
    assert_eq!(traffic::read(earlier).len(), 10);
}

#[test]
fn status_and_stop_work_while_a_reload_waits_for_dns() {
    require!(Root, Program("unshare"));
    let site = Site::new();
    let silent_server = site.host.run(|| Ok(UdpSocket::bind("127.0.0.1:53").unwrap())).unwrap();
    silent_server.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    fs::write(site.path("resolv.conf"), "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n").unwrap();
    fs::write(site.path("nsswitch.conf"), "hosts: dns\n").unwrap();
    let mounts = "mount --bind resolv.conf /etc/resolv.conf && mount --bind nsswitch.conf /etc/nsswitch.conf";
    let mut weir = start_with_mounts(&site, "[[group]]\nto = ['null']\n", mounts);

    site.configure("[[group]]\nto = ['vxlan:sensor.example']\n");
    weir.signal(weir_tests::Signal::SIGHUP);
    silent_server.recv(&mut [0; 512]).expect("a query");
    site.send(&round(0..10, 0));
    assert_eq!(site.stop(weir).count("packets_out"), 10);
}

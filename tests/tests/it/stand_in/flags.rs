//! The command line, and what becomes of each setting.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use weir_tests::{events, repository, require, run, scratch, traffic, weir_in};

use super::{RULES, command, prepare, read_capture};

/// In an untagged IPv4 frame.
const TCP_CHECKSUM: usize = 14 + 20 + 16;
const ALERTS: &str = "outputs:\n  - eve-log: {enabled: yes, types: [alert]}\n";

#[test]
fn it_never_appears_to_block() {
    let dir = scratch();
    prepare(dir.path(), "af-packet:\n  - {interface: lo, copy-mode: ips, copy-iface: lo}\n");
    for (flags, name) in [
        ("-q 0", "-q"),
        ("--simulate-ips -r in.pcap", "--simulate-ips"),
        ("--af-packet", "copy-mode"),
        ("-T", "copy-mode"),
    ] {
        run(&mut command(dir.path(), flags)).failure(1, &[name, "does not block"]);
    }
    run(&mut command(dir.path(), "--dpdk")).failure(1, &["--dpdk"]);
    read_capture(dir.path(), "outputs:\n  - lua: {enabled: yes}\n").failure(1, &["suricata.yaml:4", "Lua is refused"]);
}

#[test]
fn check_says_what_becomes_of_each_setting_and_a_run_warns() {
    let dir = scratch();
    let yaml = format!("stream: {{midstream: yes}}\nmpm-algo: hs\n{ALERTS}  - alert-debug: {{enabled: yes}}\n");
    assert!(
        read_capture(dir.path(), &yaml)
            .success()
            .stderr
            .contains("suricata.yaml:7: outputs.1.alert-debug.enabled: `yes` is not supported")
    );
    let listing = run(&mut weir_in(dir.path(), "check -c suricata.yaml")).success().stdout;
    for (status, key) in
        [("honoured", "stream.midstream"), ("not needed", "mpm-algo"), ("not supported", "alert-debug.enabled")]
    {
        assert!(
            listing.lines().any(|line| line.trim_start().starts_with(status) && line.contains(key)),
            "{key} in {listing}"
        );
    }
}

#[test]
fn includes_and_assignments_override_and_faults_have_a_place() {
    let dir = scratch();
    prepare(dir.path(), "stream: {midstream: no}\ninclude: more.yaml\n");
    fs::write(dir.path().join("more.yaml"), "\u{feff}%YAML 1.1\r\n---\r\nstream.midstream: yes\r\nsensor-name: a\r\n")
        .unwrap();
    let dump = run(&mut command(dir.path(), "--dump-config --set sensor-name=b")).success().stdout;
    assert!(dump.contains("stream.midstream = yes\n") && dump.contains("sensor-name = b\n"), "{dump}");
    for (yaml, words) in [
        ("stream:\n  midstream: maybe\n", ["suricata.yaml:4", "yes or no"]),
        ("a: [\n", ["suricata.yaml:", "flow"]),
        ("include: suricata.yaml\n", ["suricata.yaml", "includes itself"]),
    ] {
        read_capture(dir.path(), yaml).failure(1, &words[..1 + usize::from(words[1] != "flow")]);
    }
}

#[test]
fn a_test_fails_on_a_bad_rule_or_a_missing_file_and_a_run_goes_on() {
    let dir = scratch();
    prepare(dir.path(), ALERTS);
    run(&mut command(dir.path(), "-T -S test.rules")).success();
    run(&mut command(dir.path(), "-T -S none.rules")).failure(1, &["Error", "none.rules"]);
    fs::write(
        dir.path().join("test.rules"),
        format!("{}alert ip any any -> any any (lua:a.lua; sid:2;)\n", super::RULES),
    )
    .unwrap();
    run(&mut command(dir.path(), "-T -S test.rules")).failure(1, &["test.rules:2", "lua"]);
    run(&mut command(dir.path(), "-S test.rules -r in.pcap --init-errors-fatal")).failure(1, &["lua"]);
    run(&mut command(dir.path(), "-S test.rules -r in.pcap not port 80")).success();
    assert_eq!(events(dir.path().join("eve.json")).len(), 0);
    run(&mut command(dir.path(), "-S test.rules -r in.pcap --pcap-file-delete")).success();
    assert_eq!((events(dir.path().join("eve.json")).len(), dir.path().join("in.pcap").exists()), (1, false));
}

#[test]
fn a_dataset_keeps_its_state_from_run_to_run() {
    let dir = scratch();
    prepare(dir.path(), ALERTS);
    fs::write(
        dir.path().join("test.rules"),
        "alert http any any -> any any (http.host; dataset:set,seen,type string,state seen.txt; sid:1;)\n",
    )
    .unwrap();
    for _ in 0..2 {
        run(&mut command(dir.path(), "-S test.rules -r in.pcap --data-dir .")).success();
    }
    assert_eq!(events(dir.path().join("eve.json")).len(), 1);
    assert_eq!(fs::read_to_string(dir.path().join("seen.txt")).unwrap(), "YS5leGFtcGxl\n");
}

#[test]
fn the_package_swaps_the_program_only_when_asked_and_puts_it_back() {
    require!(Root, Program("dpkg-divert"));
    let root = scratch();
    for folder in ["usr/bin", "usr/lib/weir", "var/lib/dpkg/alternatives", "var/log", "etc/alternatives"] {
        fs::create_dir_all(root.path().join(folder)).unwrap();
    }
    let program = root.path().join("usr/bin/suricata");
    for file in [&program, &root.path().join("usr/lib/weir/suricata"), &root.path().join("var/lib/dpkg/status")] {
        fs::write(file, "").unwrap();
    }
    let switch = |word| {
        run(Command::new(repository().join("deploy/debian/weir-stand-in"))
            .arg(word)
            .env("DPKG_ROOT", root.path())
            .env("DPKG_ADMINDIR", root.path().join("var/lib/dpkg")))
        .success()
    };
    switch("on");
    assert_eq!(
        fs::read_link(root.path().join("etc/alternatives/suricata")).unwrap().to_str(),
        Some("/usr/lib/weir/suricata")
    );
    switch("off");
    assert!(program.symlink_metadata().unwrap().is_file());
}

#[test]
fn k_none_lets_a_stream_take_bad_checksums_and_still_shows_them_to_rules() {
    let dir = scratch();
    prepare(dir.path(), ALERTS);
    let mut records = traffic::read(dir.path().join("in.pcap"));
    for (_, frame) in &mut records {
        frame[TCP_CHECKSUM] ^= 1;
    }
    traffic::write(dir.path().join("in.pcap"), &records);
    let bad = "alert tcp any any -> any any (tcpv4-csum:invalid; sid:2;)";
    fs::write(dir.path().join("test.rules"), format!("{RULES}{bad}")).unwrap();
    for (flags, expected) in [("-k all", &[2][..]), ("-k none", &[1, 2]), ("--set pcap-file.checksum-checks=no", &[1])]
    {
        fs::write(dir.path().join("eve.json"), "").unwrap();
        run(&mut command(dir.path(), &format!("-S test.rules -r in.pcap {flags}"))).success();
        let alerts = events(dir.path().join("eve.json"));
        let sids = BTreeSet::from_iter(alerts.iter().filter_map(|alert| alert["alert"]["signature_id"].as_u64()));
        assert_eq!(Vec::from_iter(sids), expected, "{flags}");
    }
}

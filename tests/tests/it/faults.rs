//! Bad input, and a machine that lets the program down.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use weir_tests::hosts::{host, weir_on};
use weir_tests::traffic::{self, canary_rules};
use weir_tests::{Process, Signal, Summary, events, findings, require, run, scratch, wait_until, weir_in, weir_path};

/// Runs `weir` in `folder`, where `rules` is the canary rules.
fn weir_with_rules(folder: &Path, arguments: &str) -> Command {
    symlink(canary_rules(), folder.join("rules")).ok();
    weir_in(folder, arguments)
}

#[test]
fn a_cut_off_capture_yields_what_came_before_with_a_warning() {
    let (folder, records) = (scratch(), traffic::sample(5));
    let whole = traffic::pcap(&records);
    fs::write(folder.path().join("cut.pcap"), &whole[..whole.len() - 10]).unwrap();
    let result = run(&mut weir_with_rules(folder.path(), "split -r cut.pcap --to null --summary s.json")).success();
    assert!(result.stderr.contains("cut.pcap: cut off after byte"), "{}", result.stderr);
    assert_eq!(Summary::read(folder.path().join("s.json")).count("packets_in"), records.len() as u64 - 1);
}

#[test]
fn a_damaged_capture_fails_after_delivering_what_came_before() {
    let (folder, records) = (scratch(), traffic::sample(5));
    fs::write(folder.path().join("bad.pcap"), [traffic::pcap(&records), vec![0xff; 100]].concat()).unwrap();
    run(&mut weir_with_rules(folder.path(), "split -r bad.pcap --to pcap:out --set filter.mode=off"))
        .failure(1, &["bad.pcap: damaged at byte", "frame limit"]);
    assert_eq!(traffic::read(folder.path().join("out")).len(), records.len());
}

#[test]
fn input_that_cannot_be_read_gives_one_line() {
    let folder = scratch();
    fs::write(folder.path().join("notes.txt"), "these are not packets").unwrap();
    fs::write(folder.path().join("empty.pcap"), "").unwrap();
    for (input, code, words) in [
        ("-r absent.pcap", 1, "cannot open absent.pcap: No such file"),
        ("-r notes.txt", 1, "notes.txt: not a pcap or pcapng capture"),
        ("-r empty.pcap", 1, "empty.pcap: not a pcap or pcapng capture"),
        ("-i absent0", 1, "no such interface: absent0"),
        ("-i ring:a/b", 2, "a ring's name"),
        ("-i vxlan:nonsense", 2, "expected an address and a port"),
        ("-r notes.txt --bpf nonsense", 2, "BPF"),
    ] {
        for command in ["split --to null", "sense -l logs"] {
            let result = run(&mut weir_with_rules(folder.path(), &format!("-q {command} -S rules {input}")))
                .failure(code, &[words]);
            assert_eq!(result.stderr.lines().count(), 1, "{}", result.stderr);
        }
    }
}

#[test]
fn missing_privileges_name_the_capability() {
    require!(Root, Program("setpriv"));
    let (host, folder) = (host(), scratch());
    traffic::write(folder.path().join("in.pcap"), &traffic::sample(1));
    for arguments in ["-i lo --to null", "-i lo --to null --set capture.backend=libpcap", "-r in.pcap --to iface:lo"] {
        let mut command = host.command("setpriv");
        command.current_dir(&folder).arg("--bounding-set=-net_raw").arg(weir_path()).arg("split");
        run(command.args(arguments.split(' '))).failure(1, &["lo", "CAP_NET_RAW"]);
    }
    run(weir_on(&host).args("split -i lo --to iface:absent0".split(' '))).failure(1, &["no such interface: absent0"]);
}

#[test]
fn a_full_disk_gives_one_line_and_leaves_whole_records() {
    require!(Root, Program("unshare"));
    let (folder, records) = (scratch(), traffic::sample(300));
    traffic::write(folder.path().join("in.pcap"), &records);
    symlink(canary_rules(), folder.path().join("rules")).unwrap();
    // The small disk exists only in the command's own mount namespace, so what is on it is copied out.
    let script = r#"mkdir -p disk && mount -t tmpfs -o size=300k none disk && "$@"; code=$?; cp disk/* .; exit $code"#;
    for arguments in ["split -r in.pcap --to pcap:disk", "sense -r in.pcap -S rules -l disk"] {
        let mut command = Command::new("unshare");
        command.current_dir(&folder).args(["--mount", "sh", "-c", script, "sh"]).arg(weir_path());
        run(command.args(arguments.split(' '))).failure(1, &["disk/", "No space left on device"]);
    }
    let result = run(&mut weir_with_rules(folder.path(), "split -r sensor-0.pcap --to null")).success();
    assert!(!result.stderr.contains("cut off") && !traffic::read(folder.path().join("sensor-0.pcap")).is_empty());
    let eve = folder.path().join("eve.json");
    assert_eq!(events(&eve).len(), fs::read_to_string(eve).unwrap().lines().count());
}

#[test]
fn a_closed_pipe_ends_the_run_without_a_panic() {
    let folder = scratch();
    traffic::write(folder.path().join("in.pcap"), &traffic::sample(20));
    let into_closed_pipe = |arguments| {
        let (_, closed) = std::io::pipe().unwrap();
        Process::spawn_with(&mut weir_with_rules(folder.path(), arguments), Stdio::null(), Some(closed.into())).wait()
    };
    into_closed_pipe("split -r in.pcap --to null").success();
    into_closed_pipe("sense -r in.pcap -S rules -l logs --set eve.targets=[\"stdout\"]")
        .failure(1, &["stdout", "Broken pipe"]);
}

#[test]
fn a_signal_flushes_what_came_from_a_pipe_that_has_gone_silent() {
    let (folder, records) = (scratch(), traffic::sample(5));
    let (input, mut feed) = std::io::pipe().unwrap();
    let mut command = weir_with_rules(folder.path(), "split -r - --to pcap:. --set filter.mode=off");
    let mut weir = Process::spawn_with(&mut command, input.into(), None);
    let (bytes, output) = (traffic::pcap(&records), folder.path().join("sensor-0.pcap"));
    feed.write_all(&bytes).unwrap();
    wait_until("the packets are written", || output.metadata().is_ok_and(|file| file.len() == bytes.len() as u64));
    weir.signal(Signal::SIGINT).wait().success();
    assert_eq!(traffic::read(output).len(), records.len());
}

#[test]
fn eve_still_parses_line_by_line_after_kill_9_and_a_restart() {
    let (folder, records) = (scratch(), traffic::sample(200));
    traffic::write(folder.path().join("in.pcap"), &records);
    let (eve, (input, mut feed)) = (folder.path().join("eve.json"), std::io::pipe().unwrap());
    let mut doomed =
        Process::spawn_with(&mut weir_with_rules(folder.path(), "sense -r - -S rules -l ."), input.into(), None);
    feed.write_all(&traffic::pcap(&records)).unwrap();
    wait_until("there are alerts", || eve.exists() && !events(&eve).is_empty());
    doomed.signal(Signal::SIGKILL).wait();
    // A kill seldom lands inside a write, so what it would leave is added.
    fs::OpenOptions::new().append(true).open(&eve).unwrap().write_all(br#"{"timestamp":"20"#).unwrap();
    let before = events(&eve).len();

    run(&mut weir_with_rules(folder.path(), "sense -r in.pcap -S rules -l .")).success();
    assert!(events(&eve).len() >= before + 1000);
    assert_eq!(findings([eve]).len(), 1000);
}

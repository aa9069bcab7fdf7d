//! `weir split` as a user runs it on files: what it writes, what it says, and how it ends.

use std::fs;
use std::io::Write;
use std::net::UdpSocket;
use std::path::Path;
use std::process::{Command, Stdio};

use weir_packet::{TcpFlags, Time, build};
use weir_tests::traffic::{self, Record};
use weir_tests::{
    Process, Signal, Summary, data, events, repository, require, run, scratch, wait_until, weir, weir_in,
};

/// `weir split ARGUMENTS` in `folder`.
fn split(folder: &Path, arguments: &str) -> Command {
    weir_in(folder, &format!("split {arguments}"))
}

fn sorted(mut records: Vec<Record>) -> Vec<Record> {
    records.sort();
    records
}

#[test]
fn with_no_filter_the_files_hold_every_packet_with_its_time() {
    let (folder, sample) = (scratch(), traffic::sample(40));
    let dir = folder.path();
    traffic::write(dir.join("in.pcap"), &sample);
    let done = run(&mut split(dir, "-r in.pcap -n 3 --to pcap:out --set filter.mode=off --summary s.json")).success();
    assert!(sorted(traffic::read(dir.join("out"))) == sample);
    let summary = Summary::read(dir.join("s.json"));
    for (i, sensor) in summary["sensors"].as_array().unwrap().iter().enumerate() {
        let written = traffic::read(dir.join(format!("out/sensor-{i}.pcap")));
        assert_eq!(sensor["packets"], written.len());
        assert_eq!(sensor["bytes"], written.iter().map(|(_, frame)| frame.len()).sum::<usize>());
    }
    assert!(done.stderr.contains("sensor-2") && done.stderr.contains("Mean run") && !done.stderr.contains("warning"));
}

#[test]
fn it_says_which_settings_can_cost_alerts() {
    let folder = scratch();
    traffic::write(folder.path().join("in.pcap"), &traffic::sample(2));
    let rules = "alert tcp any any -> any any (flags:A; dsize:0; sid:1;)\n\
                 alert tcp any any -> any any (content:\"a\"; threshold:type both,track by_src,count 5,seconds 9; sid:77;)\n\
                 alert tcp any any -> any any (contnet:\"a\"; sid:3;)\n";
    fs::write(folder.path().join("my.rules"), rules).unwrap();
    for (arguments, words) in [
        ("", "filtering without rules"),
        ("--set filter.mode=stateless", "stateless"),
        ("--set locality.key=destination", "reorders"),
        ("-S my.rules", "2 loaded, 1 failed"),
        ("-S my.rules", "header-only rules run in the splitter"),
        ("-S my.rules", "my.rules:3"),
        ("-S my.rules -n 2", "sid 77"),
    ] {
        let stderr = run(&mut split(folder.path(), &format!("-r in.pcap --to null {arguments}"))).success().stderr;
        assert!(stderr.contains(words), "{arguments}: {stderr}");
    }
    run(&mut split(folder.path(), "-r in.pcap --to null -S my.rules --strict")).failure(2, &["strict"]);
}

#[test]
fn bad_input_gives_one_line_and_its_exit_status() {
    let folder = scratch();
    let dir = folder.path();
    traffic::write(dir.join("in.pcap"), &traffic::sample(40));
    fs::write(dir.join("notes.txt"), "these are not the packets that you are looking for").unwrap();
    for name in ["full", "old"] {
        fs::create_dir(dir.join(name)).unwrap();
    }
    std::os::unix::fs::symlink("/dev/full", dir.join("full/sensor-0.pcap")).unwrap();
    let size = fs::copy(dir.join("in.pcap"), dir.join("old/sensor-0.pcap")).unwrap();
    for (arguments, code, words) in [
        ("-r missing.pcap --to pcap:old", 1, "missing.pcap"),
        ("-r notes.txt --to pcap:old", 1, "not a pcap"),
        ("-r old/sensor-0.pcap --to pcap:old", 2, "would be overwritten"),
        ("-i weir-no-such --to null", 1, "no such interface"),
        ("-r in.pcap --to iface:weir-no-such", 1, "no such interface"),
        ("-r in.pcap --to pcap:full", 1, "No space left"),
        ("-r in.pcap --to null --summary no/s.json", 1, "no/s.json"),
        ("-r in.pcap --to null -S missing.rules", 1, "missing.rules"),
        ("-r in.pcap --to pcpa:out", 2, "did you mean `pcap`"),
        ("-r in.pcap --to null -n 0", 2, "-n: must be from 1"),
        ("-r in.pcap --to null --for zeak", 2, "did you mean `zeek`"),
        ("-r in.pcap --to null --bpf nonsense", 2, "--bpf"),
        ("-c missing.toml", 2, "missing.toml"),
    ] {
        let done = run(&mut split(dir, &format!("{arguments} --set filter.mode=off"))).failure(code, &[words]);
        assert_eq!(done.stderr.lines().count(), 1, "{arguments}: {}", done.stderr);
    }
    assert_eq!(
        fs::metadata(dir.join("old/sensor-0.pcap")).unwrap().len(),
        size,
        "a failed start costs no earlier output"
    );
}

#[test]
fn a_cut_off_capture_yields_all_before_the_cut() {
    let (folder, sample) = (scratch(), traffic::sample(5));
    let bytes = traffic::pcap(&sample);
    fs::write(folder.path().join("cut.pcap"), &bytes[..bytes.len() - 10]).unwrap();
    let done = run(&mut split(folder.path(), "-r cut.pcap --to pcap:out --for recorder -q")).success();
    assert!(done.stderr.starts_with("warning: ") && done.stderr.contains("cut.pcap"), "{}", done.stderr);
    assert!(traffic::read(folder.path().join("out")) == sample[..sample.len() - 1]);
}

#[test]
fn an_open_pipe_holds_nothing_back_and_a_signal_ends_the_run_cleanly() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let (folder, sample) = (scratch(), traffic::sample(2));
        let (reader, mut writer) = std::io::pipe().unwrap();
        let mut command = split(folder.path(), "-r - --to pcap:out --set filter.mode=off --summary s.json");
        let mut process = Process::spawn_with(&mut command, Stdio::from(reader), None);
        let (bytes, out) = (traffic::pcap(&sample), folder.path().join("out/sensor-0.pcap"));
        writer.write_all(&bytes).unwrap();
        wait_until("the packets are written", || out.metadata().is_ok_and(|file| file.len() == bytes.len() as u64));
        process.signal(signal).wait().success();
        assert_eq!(Summary::read(folder.path().join("s.json")).count("packets_out"), sample.len() as u64);
    }
}

#[test]
fn each_group_gets_its_own_copy_through_its_own_selector_and_stages() {
    let (folder, sample) = (scratch(), traffic::sample(20));
    let dir = folder.path();
    traffic::write(dir.join("in.pcap"), &sample);
    let config = "version = 1\n\
        [[group]]\nname = 'ids'\nto = ['null', 'null,weight=1000']\nshunt = { after = '4KiB', log = true }\n\
        [[group]]\nname = 'dns'\nbpf = 'port 53'\nto = ['pcap:dns']\n\
        [[group]]\nname = 'all'\nprofile = 'recorder'\nto = ['pcap:all']\nsink.rotate.size = '64KiB'\n";
    fs::write(dir.join("weir.toml"), config).unwrap();
    run(&mut split(dir, "-c weir.toml -r in.pcap -l logs --summary s.json")).success();
    assert!(traffic::read(dir.join("all")) == sample && fs::read_dir(dir.join("all")).unwrap().count() > 2);
    assert_eq!(traffic::read(dir.join("dns")).len(), 40);
    let summary = Summary::read(dir.join("s.json"));
    assert_eq!(summary.count("packets_in"), 3 * sample.len() as u64);
    assert_eq!(summary["groups"][1]["filtered"]["selector"], sample.len() - 40);
    assert!(summary["sensors"][1]["flows"].as_u64() > Some(55), "{}", *summary);
    let shunted = events(dir.join("logs/shunted.json"));
    assert!(!shunted.is_empty() && summary["groups"][0]["events"]["shunted_flow"] == shunted.len());
}

#[test]
fn missing_privileges_name_the_capability() {
    require!(Root, Program("setpriv"));
    let mut command = weir_tests::hosts::host().command("setpriv");
    command.args(["--bounding-set=-net_raw", "--inh-caps=-net_raw"]).arg(weir_tests::weir_path());
    run(command.args(["split", "-i", "lo", "--to", "null"])).failure(1, &["CAP_NET_RAW"]);
}

#[test]
fn every_example_config_is_valid_and_the_lab_one_runs() {
    let (folder, examples) = (scratch(), repository().join("config"));
    let rules = format!("rules.files={}", traffic::canary_rules().display());
    let vars = format!("rules.vars={}", data("suricata.yaml").display());
    for example in fs::read_dir(&examples).unwrap() {
        let example = example.unwrap().path();
        // That one is for `weir lab`.
        if example.ends_with("sweeps.toml") {
            continue;
        }
        let done = run(weir().args(["check", "--set", &rules, "--set", &vars, "-c"]).arg(example));
        assert!(done.success().stdout.ends_with("The config is valid.\n"));
    }
    traffic::write(folder.path().join("link.pcap"), &traffic::sample(20));
    run(split(folder.path(), "-r link.pcap --summary s.json -c").arg(examples.join("lab.toml"))).success();
    let summary = Summary::read(folder.path().join("s.json"));
    assert!(summary["groups"][1]["packets_out"].as_u64() < summary["groups"][0]["packets_out"].as_u64());
}

#[test]
fn memory_goes_back_once_a_flood_has_expired() {
    let folder = scratch();
    let mut command = split(folder.path(), "-r - --to null -q");
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, statm) = (child.stdin.take().unwrap(), format!("/proc/{}/statm", child.id()));
    let resident = || fs::read_to_string(&statm).unwrap().split(' ').nth(1).unwrap().parse::<u64>().unwrap();
    let path = build::Path::new("10.128.0.1:40000", "198.18.0.1:80");
    let syn = path.tcp(build::Segment::new(TcpFlags::SYN, 1, 0), &[]);
    let from = |client: u32| [&syn[..26], &(0x0a80_0000 + client).to_be_bytes(), &syn[30..]].concat();
    input.write_all(&build::pcap((0..600_000).map(|client| (Time::new(1000, 0), from(client))))).unwrap();
    let (peak, mut second) = (resident(), 2000);
    wait_until("the memory goes back", || {
        second += 1;
        input.write_all(&build::pcap([(Time::new(second, 0), &syn)])[24..]).unwrap();
        resident() < peak * 2 / 3
    });
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_summary_has_what_a_sink_counted_just_before_the_end() {
    let (dir, sensor) = (scratch(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let jumbo = build::Path::new("10.128.0.1:9", "198.18.0.1:9").udp(&[0; 10_000]);
    traffic::write(dir.path().join("in.pcap"), &traffic::timed(vec![jumbo]));
    let arguments = format!("-r in.pcap --to vxlan:{} --summary summary.json", sensor.local_addr().unwrap());
    run(&mut split(dir.path(), &arguments)).success();
    assert_eq!(Summary::read(dir.path().join("summary.json"))["groups"][0]["events"]["vxlan_over_snap_length"], 1);
}

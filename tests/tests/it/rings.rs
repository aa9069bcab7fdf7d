//! `weir split` into shared-memory rings, and the programs that read them.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use weir_io::{CaptureConfig, Stop, open_live};
use weir_packet::Time;
use weir_tests::hosts::{Listener, Pace, host, link, replay, weir_on};
use weir_tests::rings::{attach, tcpdump, unique_name};
use weir_tests::traffic::{self, canary_rules, frames};
use weir_tests::{Process, Signal, Summary, assert_same_findings, findings, require, run, scratch, suricata};
use weir_tests::{wait_until, weir};

/// Splits a file into rings that it does not fit in.
fn split(capture: &Path, sink: &str, options: &str) -> Command {
    let mut command = weir();
    command.args(["split", "--set", "sink.ring.size=1MiB", "--to", sink, "-r"]).arg(capture);
    command.args(options.split_whitespace());
    command
}

const UNCHANGED: &str = "--set filter.mode=off --set locality.policy=off";

#[test]
fn tcpdump_on_two_rings_writes_what_a_pcap_sink_does_whichever_starts_first() {
    require!(Program("tcpdump"));
    let (folder, name) = (scratch(), unique_name());
    let capture = traffic::write(folder.path().join("in.pcap"), &traffic::sample(300));
    run(&mut split(&capture, &format!("pcap:{}", folder.path().display()), "-n 2")).success();

    let start = |n| tcpdump(&format!("{name}-{n}"), &folder.path().join(format!("ring-{n}.pcap")), &[]);
    let early = start(0);
    let mut splitter = Process::spawn(&mut split(&capture, &format!("ring:{name}"), "-n 2"));
    splitter.wait_for(&format!("waiting for a reader of ring:{name}-1"));
    for (n, mut tcpdump) in [early, start(1)].into_iter().enumerate() {
        tcpdump.wait().success();
        let [got, expected] =
            ["ring", "sensor"].map(|kind| traffic::read(folder.path().join(format!("{kind}-{n}.pcap"))));
        assert!(got.len() > 3000 && got == expected);
    }
    splitter.wait().success();
}

#[test]
fn two_suricatas_on_rings_lose_no_finding() {
    require!(Suricata);
    let (folder, name, rules) = (scratch(), unique_name(), canary_rules());
    let capture = traffic::write(folder.path().join("in.pcap"), &traffic::sample(300));
    let logs = [0, 1].map(|n| folder.path().join(n.to_string()));
    let mut sensors = [0, 1].map(|n| {
        Process::spawn(
            suricata::configure(&mut attach(suricata::program()), &rules, &logs[n])
                .arg(format!("--pcap=ring:{name}-{n}")),
        )
    });
    let reference = suricata::offline(&rules, &capture, folder.path());
    sensors.iter_mut().for_each(|sensor| _ = sensor.wait_for(suricata::READY));

    // The capture is old, and comes slowly enough for Suricata to look for expired flows in the middle of it.
    let (input, mut feed) = std::io::pipe().unwrap();
    let mut command = split(Path::new("-"), &format!("ring:{name}"), "-n 2 --set locality.policy=off -S");
    let mut splitter = Process::spawn_with(command.arg(&rules), input.into(), None);
    let bytes = std::fs::read(&capture).unwrap();
    for part in bytes.chunks(bytes.len().div_ceil(40)) {
        feed.write_all(part).unwrap();
        std::thread::sleep(Duration::from_millis(100));
    }
    drop(feed);
    splitter.wait().success();
    sensors.iter_mut().for_each(|sensor| _ = sensor.stop());
    assert_same_findings(&reference, &findings(logs.map(|log| log.join("eve.json"))));
}

#[test]
fn a_capture_moved_to_the_present_keeps_its_gaps_and_has_no_old_packet() {
    require!(Program("tcpdump"));
    let (folder, name, frame) = (scratch(), unique_name(), traffic::sample(1).remove(0).1);
    let records = [50_000, 60_000, 1, 80_000].map(|seconds| (Time::new(seconds, 0), frame.clone()));
    let (capture, output) = (traffic::write(folder.path().join("in.pcap"), &records), folder.path().join("out.pcap"));
    let now = || Time::from(SystemTime::now());

    let (start, mut command) = (now(), weir());
    command.args(format!("attach --time present -- tcpdump -w - -i ring:{name}-0").split(' '));
    let file = std::fs::File::create(&output).unwrap();
    let mut tcpdump = Process::spawn_with(&mut command, Stdio::null(), Some(file.into()));
    run(&mut split(&capture, &format!("ring:{name}"), UNCHANGED)).success();
    tcpdump.wait().success();

    let times: Vec<_> = traffic::read(output).into_iter().map(|(time, _)| time).collect();
    assert!([times[0], times[2]].iter().all(|time| (start..now()).contains(time)), "{times:?}");
    assert_eq!([times[1] - times[0], times[3] - times[0]], [10_000, 30_000].map(Duration::from_secs));
}

#[test]
fn the_bundled_sensor_reads_a_ring_to_its_end() {
    let (folder, name) = (scratch(), unique_name());
    let capture = traffic::write(folder.path().join("in.pcap"), &traffic::sample(300));
    let mut sense = weir();
    sense.args(["sense", "-i", &format!("ring:{name}-0"), "-S"]).arg(canary_rules()).arg("-l").arg(folder.path());
    let mut sensor = Process::spawn(&mut sense);
    run(&mut split(&capture, &format!("ring:{name}"), "")).success();
    sensor.wait().success();
    assert_eq!(findings([folder.path().join("eve.json")]).len(), 1500);
}

#[test]
fn a_killed_reader_is_succeeded_without_loss() {
    require!(Program("tcpdump"));
    let (folder, name, records) = (scratch(), unique_name(), traffic::sample(100));
    let capture = traffic::write(folder.path().join("in.pcap"), &records);
    let mut splitter = Process::spawn(&mut split(&capture, &format!("ring:{name}"), UNCHANGED));

    // The first reader blocks on a pipe that nobody empties, and is killed with a packet in hand.
    let (mut pipe, output) = std::io::pipe().unwrap();
    let mut command = attach("tcpdump");
    command.args(["-U", "-w", "-", "-i", &format!("ring:{name}-0")]);
    let mut first = Process::spawn_with(&mut command, Stdio::null(), Some(output.into()));
    let mut saved = vec![0; 20_000];
    std::io::Read::read_exact(&mut pipe, &mut saved).unwrap();
    first.signal(Signal::SIGKILL).wait();
    std::io::Read::read_to_end(&mut pipe, &mut saved).unwrap();
    std::fs::write(folder.path().join("first.pcap"), saved).unwrap();

    tcpdump(&format!("{name}-0"), &folder.path().join("second.pcap"), &[]).wait().success();
    splitter.wait().success();
    let [first, second] = ["first.pcap", "second.pcap"].map(|file| traffic::read(folder.path().join(file)));
    assert!(records.starts_with(&first) && records.ends_with(&second));
    assert!((0..=1).contains(&(first.len() + second.len() - records.len())), "only the packet in hand may come twice");
}

#[test]
fn a_reader_outlives_a_killed_splitter() {
    require!(Program("tcpdump"));
    let (folder, name, records) = (scratch(), unique_name(), traffic::sample(20));
    let (output, sink) = (folder.path().join("out.pcap"), format!("ring:{name}"));
    let mut tcpdump = tcpdump(&format!("{name}-0"), &output, &[]);

    let (input, mut feed) = std::io::pipe().unwrap();
    let mut doomed = Process::spawn_with(&mut split(Path::new("-"), &sink, UNCHANGED), input.into(), None);
    let early = traffic::pcap(&records[..300]);
    feed.write_all(&early).unwrap();
    wait_until("tcpdump has the first part", || output.metadata().unwrap().len() == early.len() as u64);
    doomed.signal(Signal::SIGKILL).wait();

    run(&mut split(&traffic::write(folder.path().join("rest.pcap"), &records[300..]), &sink, UNCHANGED)).success();
    tcpdump.wait().success();
    assert!(traffic::read(output) == records);
}

#[test]
fn a_live_splitter_drops_and_counts_for_a_full_ring() {
    require!(Root);
    let (sender, splitter, folder, name, records) = (host(), host(), scratch(), unique_name(), traffic::sample(200));
    link(&sender, "out", &splitter, "tap");
    let (stop, summary) = (Stop::default(), folder.path().join("summary.json"));
    let mut command = weir_on(&splitter);
    command.args(format!("split -i tap --to ring:{name} --set sink.ring.size=1MiB {UNCHANGED}").split(' '));
    let mut weir = Process::spawn(command.args(["--set", "overload.shed=false", "--summary"]).arg(&summary));
    weir.wait_for("capturing from");
    let mut idle = open_live(&[format!("ring:{name}-0")], &CaptureConfig::default(), None, 1, &stop).unwrap().remove(0);
    // Until the splitter has seen that the ring has a reader, it sends nothing there.
    wait_until("a packet gets through", || {
        replay(&sender, "out", &records[..1], Pace::Unlimited);
        matches!(idle.read(Duration::from_millis(50)), Ok(weir_io::Read::Frames(_)))
    });
    replay(&sender, "out", &records, Pace::Unlimited);
    weir.stop();

    let (summary, listener) = (Summary::read(summary), Listener::start(idle, stop));
    let dropped = summary["dropped"]["sink_full"].as_u64().unwrap();
    listener.wait_for(records.len() - dropped as usize);
    let (got, stats) = listener.finish_with_stats();
    assert!(dropped > records.len() as u64 / 2 && stats.dropped == dropped);
    assert!(frames(&got).contains(&&records[100].1[..]));
}

#[test]
fn only_the_owner_and_the_group_may_read() {
    require!(Root, Program("tcpdump"));
    let (folder, name) = (scratch(), unique_name());
    let capture = traffic::write(folder.path().join("in.pcap"), &traffic::sample(1));
    let mut splitter = Process::spawn(&mut split(&capture, &format!("ring:{name}"), "--set sink.ring.group=\"54321\""));
    splitter.wait_for("waiting for a reader");

    // Another user may have no way into the build folder.
    let library = folder.path().join("libweir_pcap.so");
    std::fs::copy(run(attach("printenv").arg("LD_PRELOAD")).success().stdout.trim(), &library).unwrap();
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let read_as = |group| {
        let mut tcpdump = Command::new("tcpdump");
        run(tcpdump.uid(54320).gid(group).env("LD_PRELOAD", &library).args(["-n", "-i", &format!("ring:{name}-0")]))
    };
    read_as(54320).failure(1, &["private to another user or group"]);
    assert!(read_as(54321).success().stdout.contains("canary.example"));
    splitter.wait().success();
}

#[test]
fn a_signal_ends_the_wait_for_a_reader_that_never_comes() {
    let (folder, name) = (scratch(), unique_name());
    let (capture, summary) =
        (traffic::write(folder.path().join("in.pcap"), &traffic::sample(100)), folder.path().join("s.json"));
    let mut splitter = Process::spawn(split(&capture, &format!("ring:{name}"), "--summary").arg(&summary));
    splitter.wait_for("waiting for a reader");
    run(&mut split(&capture, &format!("ring:{name}"), "")).failure(1, &[&name, "another process is writing"]);
    splitter.stop();
    let summary = Summary::read(summary);
    assert!(summary.count("packets_out") == 0 && summary["dropped"]["no_reader"].as_u64() > Some(0));
}

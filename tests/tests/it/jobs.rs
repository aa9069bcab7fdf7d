//! Signalling and asking a `weir sense` that is under way.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use weir_tests::traffic::{self, canary_rules};
use weir_tests::{Process, Signal, Summary, events, require, run, scratch, wait_until, weir, weir_path};

/// The status of the Weir whose socket is `control.sock` in `folder`, once it has one that is `ready`.
#[track_caller]
fn wait_for_status(folder: &Path, what: &str, ready: impl Fn(&Value) -> bool) {
    wait_until(what, || {
        let answer = run(weir().current_dir(folder).args(["status", "--json", "--socket", "control.sock"]));
        serde_json::from_str(&answer.stdout).is_ok_and(|status| ready(&status))
    });
}

/// Starts `weir sense` with an alert of 4 kB for each packet of `clients`, on a standard output that nobody reads yet.
fn sense_into_a_pipe(folder: &Path, clients: u16, redirection: &str) -> (Process, std::io::PipeReader) {
    traffic::write(folder.join("in.pcap"), &traffic::sample(clients));
    let rule = format!("alert tcp any any -> any any (msg:\"{}\"; ttl:>0; sid:1;)\n", "x".repeat(4000));
    fs::write(folder.join("test.rules"), rule).unwrap();
    let arguments =
        "sense -r in.pcap -S test.rules --set eve.targets=- --set control.socket=control.sock --summary s.json";
    let mut command = Command::new("sh");
    command.current_dir(folder).args(["-c", &format!("exec \"$0\" {arguments} {redirection}")]).arg(weir_path());
    let (reader, writer) = std::io::pipe().unwrap();
    let weir = Process::spawn_with(&mut command, Stdio::null(), Some(writer.into()));
    wait_for_status(folder, "the stall shows", |status| status["conditions"][0]["condition"] == "log_stalled");
    (weir, reader)
}

/// With few `clients` the input ends and the last events wait. With many the log's queue fills and the sensor waits.
fn stop_a_stalled_run(clients: u16, redirection: &str, signal: Signal) -> weir_tests::Finished {
    let folder = scratch();
    let (mut weir, _never_read) = sense_into_a_pipe(folder.path(), clients, redirection);
    let finished = weir.signal(signal).wait();
    let summary = Summary::read(folder.path().join("s.json"));
    assert!(summary["logs"][0]["dropped"].as_u64() > Some(0), "{}", *summary);
    finished
}

#[test]
fn a_stalled_log_pipe_does_not_block_sigterm_after_the_input_has_ended() {
    assert!(stop_a_stalled_run(5, "", Signal::SIGTERM).success().stderr.contains("events were not written to stdout"));
}

#[test]
fn a_stalled_log_pipe_does_not_block_sigint_while_the_sensor_waits() {
    assert!(stop_a_stalled_run(200, "", Signal::SIGINT).success().stderr.contains("stdout takes no events"));
}

#[test]
fn a_stalled_pipe_that_is_also_standard_error_does_not_block_sigterm() {
    assert_eq!(stop_a_stalled_run(5, "2>&1", Signal::SIGTERM).code, Some(1), "the report cannot be printed");
}

#[test]
fn a_log_pipe_that_is_read_again_loses_nothing() {
    let folder = scratch();
    let (mut weir, mut reader) = sense_into_a_pipe(folder.path(), 5, "");
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert!(weir.wait().success().stderr.contains("stdout has caught up"));
    assert_eq!(Summary::read(folder.path().join("s.json")).count("alerts"), text.lines().count() as u64);
}

#[test]
fn a_signal_while_the_rules_load_gives_a_summary_and_exit_status_0() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let folder = scratch();
        traffic::write(folder.path().join("in.pcap"), &traffic::sample(1));
        // Loading from a named pipe lasts for as long as the test keeps it open.
        let rules = folder.path().join("slow.rules");
        run(Command::new("mkfifo").arg(&rules)).success();
        let arguments = "sense -r in.pcap -S slow.rules -l logs --summary s.json".split(' ');
        let mut weir = Process::spawn(weir().current_dir(&folder).args(arguments));
        let _loading = fs::File::options().write(true).open(rules).unwrap();
        let finished = weir.signal(Signal::SIGUSR2).signal(Signal::SIGHUP).signal(signal).wait().success();
        assert!(finished.stderr.contains("no packet was read"), "{}", finished.stderr);
        assert_eq!(Summary::read(folder.path().join("s.json")).count("packets_in"), 0);
    }
}

#[test]
fn status_top_and_reload_find_a_weir_sense_that_named_no_socket() {
    require!(Root, Program("unshare"), Program("nsenter"), Program("script"));
    let folder = scratch();
    let rules = folder.path().join("test.rules");
    let canary = fs::read_to_string(canary_rules()).unwrap();
    fs::write(&rules, canary.replace("sid:4", "sid:40")).unwrap();

    // A /run of its own keeps every other Weir on the machine out of sight.
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", r#"mount -t tmpfs none /run && exec "$@""#, "sh"]).arg(weir_path());
    command.current_dir(&folder).args(["sense", "-r", "-", "-S", "test.rules", "-l", "."]);
    let (input, mut feed) = std::io::pipe().unwrap();
    let mut sensor = Process::spawn_with(&mut command, input.into(), None);
    let capture = traffic::pcap(&traffic::sample(2));
    let (header, packets) = capture.split_at(24);
    feed.write_all(header).unwrap();
    sensor.wait_for("rules: 5 loaded");
    let pid = sensor.id();
    let beside = |program: &Path| {
        let mut command = Command::new("nsenter");
        command.env_remove("WEIR_SOCKET").args(["--mount", "--target", &pid.to_string()]).arg(program);
        command
    };

    assert!(run(beside(weir_path()).arg("status")).success().stdout.contains(&format!("process {pid}")));
    fs::write(&rules, canary).unwrap();
    run(beside(weir_path()).arg("reload")).success();
    feed.write_all(packets).unwrap();
    let eve = folder.path().join("eve.json");
    wait_until("the new rule fires", || events(&eve).iter().any(|event| event["alert"]["signature_id"] == 4));

    let (keys, mut keyboard) = std::io::pipe().unwrap();
    let line = format!("stty rows 40 cols 120; '{}' top", weir_path().display());
    let mut top = Process::spawn_with(beside("script".as_ref()).args(["-qefc", &line, "/dev/null"]), keys.into(), None);
    top.wait_for("query");
    keyboard.write_all(b"q").unwrap();
    top.wait().success();

    let (silent, mut second_feed) = std::io::pipe().unwrap();
    let mut second =
        Process::spawn_with(beside(weir_path()).args(["split", "-r", "-", "--to", "null"]), silent.into(), None);
    second_feed.write_all(header).unwrap();
    let socket = format!("/run/weir-jobs/{}.sock", second.id());
    wait_until("the second job listens", || run(beside(weir_path()).args(["status", "-s", &socket])).code == Some(0));
    run(beside(weir_path()).arg("reload")).failure(1, &["several", &socket]);
    second.stop();
    run(beside(weir_path()).arg("reload")).success();
    sensor.stop();
}

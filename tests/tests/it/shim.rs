//! The libpcap stand-in, under the calls of each kind of client. The C side is `data/pcap_client.c`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use weir_io::net::{Pace, replay};
use weir_io::{RingConfig, RingSink, Sink, Stop, WhenFull};
use weir_packet::build;
use weir_tests::hosts;
use weir_tests::rings::{attach, tcpdump, unique_name};
use weir_tests::traffic::{self, Record};
use weir_tests::{Process, Signal, data, frames, require, run, scratch, wait_until};

fn compile(folder: &Path, name: &str, flags: &[&str]) -> PathBuf {
    run(Command::new("cc").arg(data("pcap_client.c")).arg("-o").arg(folder.join(name)).args(flags)).success();
    folder.join(name)
}

fn small_ring(name: &str) -> RingSink {
    let config = RingConfig { size: "1MiB".parse().unwrap(), group: None };
    RingSink::create(name, &config, WhenFull::Wait(Stop::default())).unwrap()
}

/// Writes `records` as a writer that goes away once they are read, without ending the capture.
fn write_and_vanish(name: &str, records: &[Record]) {
    let mut sink = small_ring(name);
    replay(&mut traffic::source(records), &mut sink, Pace::Unlimited).unwrap();
    wait_until("the ring has a reader", || sink.flush().is_ok() && (sink.is_up() || sink.stats().queued == 0));
}

/// The client reads several rings' worth, 64 KB frames among them, through a filter and from two writers in turn.
fn check_client(mut client: Command, kind: &str, folder: &Path) {
    let big = build::Path::new("10.128.0.1:4000", "198.18.0.1:80")
        .tcp(build::Segment::new(Default::default(), 1, 1), &[7; 65_495]);
    let mut records = traffic::sample(120);
    for (_, frame) in records.iter_mut().step_by(200) {
        frame.clone_from(&big);
    }
    let expected: Vec<_> = records.iter().filter(|(_, frame)| build::decode(frame).is_tcp()).cloned().collect();

    let (name, output) = (unique_name(), folder.join("out.pcap"));
    client.args([kind, &format!("ring:{name}")]).arg(&output).args(["tcp", &expected.len().to_string()]);
    let mut client = Process::spawn(&mut client);
    client.wait_for("idle");
    for half in records.chunks(records.len().div_ceil(2)) {
        write_and_vanish(&name, half);
    }
    client.wait().success();
    assert!(traffic::read(output) == expected);
}

#[test]
fn dispatch_with_stats_and_breaks_as_in_suricata() {
    require!(Program("cc"));
    let folder = scratch();
    check_client(attach(compile(folder.path(), "client", &["-lpcap", "-pthread"])), "suricata", folder.path());
}

#[test]
fn batches_from_a_plug_in_as_in_snort() {
    require!(Program("cc"));
    let folder = scratch();
    let mut loader = attach(compile(folder.path(), "loader", &["-DLOADER", "-ldl"]));
    loader.arg(compile(folder.path(), "client.so", &["-shared", "-fPIC", "-lpcap", "-pthread"]));
    check_client(loader, "snort", folder.path());
}

#[test]
fn a_selectable_descriptor_as_in_zeek() {
    require!(Program("cc"));
    let folder = scratch();
    check_client(attach(compile(folder.path(), "client", &["-lpcap", "-pthread"])), "zeek", folder.path());
}

#[test]
fn misuse_and_calls_that_are_not_wrapped_do_not_crash() {
    require!(Program("cc"));
    let folder = scratch();
    let client = compile(folder.path(), "client", &["-lpcap", "-pthread"]);
    run(attach(client).args(["misuse", &format!("ring:{}", unique_name()), "/dev/null", "", "0"])).success();
}

#[test]
fn tcpdump_gets_its_precision_and_snap_length_and_stops_on_a_signal() {
    require!(Program("tcpdump"));
    let (folder, name) = (scratch(), unique_name());
    let output = folder.path().join("out.pcap");
    let mut tcpdump = tcpdump(&name, &output, &["--time-stamp-precision=nano", "-s", "100"]);
    let (time, frame) = traffic::sample(1).into_iter().max_by_key(|(_, frame)| frame.len()).unwrap();
    let (time, mut sink) = (time + Duration::from_nanos(123), small_ring(&name));
    sink.send(&frames::burst([&frame], time)).unwrap();
    wait_until("tcpdump has read it", || sink.flush().is_ok() && sink.stats().packets == 1);
    let report = tcpdump.signal(Signal::SIGINT).wait().success().stderr;
    assert!(report.contains("1 packet captured") && report.contains("0 packets dropped"), "{report}");
    assert_eq!(traffic::read(output), [(time, frame[..100].to_vec())]);
}

#[test]
fn a_reader_with_snorts_snap_length_gets_offloaded_tcp_in_segments() {
    require!(Program("tcpdump"));
    let (folder, name, data) = (scratch(), unique_name(), Vec::from_iter((0..60_000u32).map(|n| n as u8)));
    let output = folder.path().join("out.pcap");
    let mut tcpdump = tcpdump(&name, &output, &["-s", "1518"]);
    let mut sink = small_ring(&name);
    sink.send(&frames::burst([frames::segment(0, &data), frames::datagram(&data)], frames::START)).unwrap();
    sink.finish().unwrap();
    assert!(tcpdump.wait().success().stderr.contains("above the snap length of 1518"));
    let got = traffic::read(output);
    let segments = got.iter().map(|(_, frame)| build::decode(frame)).filter(|packet| packet.is_tcp());
    assert!(segments.flat_map(|packet| packet.payload()).eq(&data));
}

/// Snort and Zeek take -2 from a live handle for an error.
#[test]
fn the_end_of_a_capture_is_a_silent_link_to_pcap_next_ex() {
    require!(Program("cc"));
    let (folder, name) = (scratch(), unique_name());
    let mut client = attach(compile(folder.path(), "client", &["-lpcap", "-pthread"]));
    let mut client = Process::spawn(client.args(["snort", &format!("ring:{name}"), "/dev/null", "", "2"]));
    client.wait_for("idle");
    for _ in 0..2 {
        let mut sink = small_ring(&name);
        wait_until("the client has attached", || !client.is_running() || sink.flush().is_ok() && sink.is_up());
        assert!(client.is_running(), "{}", client.output());
        sink.send(&frames::burst([frames::datagram(b"last")], frames::START)).unwrap();
        sink.finish().unwrap();
    }
    client.wait().success();
}

#[test]
fn other_interfaces_and_files_pass_to_libpcap() {
    require!(Root, Program("tcpdump"));
    let ((sender, receiver), folder, records) = (hosts::pair(), scratch(), traffic::sample(1));
    let mut live = Process::spawn(hosts::weir_on(&receiver).args("attach -- tcpdump -n -c 3 -i tap".split(' ')));
    live.wait_for("listening on");
    hosts::replay(&sender, "out", &records, Pace::Unlimited);
    assert_eq!(live.wait().success().stdout.lines().count(), 3);

    let file = traffic::write(folder.path().join("in.pcap"), &records);
    let printed = |mut tcpdump: Command| run(tcpdump.arg("-nr").arg(&file)).success().stdout;
    assert_eq!(printed(attach("tcpdump")), printed(Command::new("tcpdump")));
}

#[test]
fn an_unknown_choice_of_times_is_refused() {
    require!(Program("tcpdump"));
    let command = format!("WEIR_PCAP_TIME=soon tcpdump -i ring:{}", unique_name());
    run(attach("env").args(command.split(' '))).failure(1, &["WEIR_PCAP_TIME", "soon", "capture or present"]);
}

#[test]
fn attach_names_what_it_cannot_find() {
    run(&mut attach("no-such-program")).failure(1, &["cannot run no-such-program"]);
    run(attach("true").env("WEIR_PCAP_LIBRARY", "absent.so")).failure(1, &["absent.so", "No such file"]);
}

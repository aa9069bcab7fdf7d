//! With files and pipes, only the packets' timestamps make time pass.

use std::fs;
use std::io::Write;
use std::time::Duration;

use weir_packet::Time;
use weir_packet::build::{Conversation, Path};
use weir_tests::traffic::{self, Record, timed};
use weir_tests::{Process, Summary, findings, run, scratch, wait_until, weir};

/// How many flows a group that selects port 9000 counts in `records`, behind a capture filter that drops port 9.
fn flows_of_selecting_group(records: &[Record]) -> u64 {
    let folder = scratch();
    traffic::write(folder.path().join("in.pcap"), records);
    let config = "version = 1\ncapture = { files = ['in.pcap'], bpf = 'not port 9' }\n\
                  [[group]]\nbpf = 'port 9000'\nto = ['null']\n";
    fs::write(folder.path().join("weir.toml"), config).unwrap();
    run(weir().current_dir(&folder).args(["split", "-c", "weir.toml", "--summary", "s.json"])).success();
    Summary::read(folder.path().join("s.json"))["sensors"][0]["flows"].as_u64().unwrap()
}

/// Ten rounds of one packet from each of ten flows to port 9000, each followed by 600 packets to `other_port`.
fn rounds(other_port: u16) -> Vec<Record> {
    let packet =
        |source: u16, port: u16| Path::new(&format!("10.128.0.1:{source}"), &format!("198.18.0.1:{port}")).udp(b"x");
    let round =
        (0..10).map(|flow| packet(20_000 + flow, 9000)).chain(std::iter::repeat_n(packet(30_000, other_port), 600));
    timed(std::iter::repeat_n(round, 10).flatten())
}

#[test]
fn batches_that_a_filter_has_emptied_split_no_flow() {
    assert_eq!(flows_of_selecting_group(&rounds(9)), 10);
}

#[test]
fn a_wild_timestamp_outside_a_groups_selector_splits_no_flow() {
    let mut records = rounds(7);
    // A batch holds 256 frames, and the time of its last is the one that is passed on.
    for (time, _) in records.iter_mut().skip(255).step_by(256) {
        *time = Time::new(time.as_secs() + 3600, 0);
    }
    assert_eq!(flows_of_selecting_group(&records), 10);
}

#[test]
fn a_pipe_that_stalls_in_the_middle_of_an_attack_hides_nothing() {
    let folder = scratch();
    let rules = "alert tcp any any -> any any (content:\"first\"; flowbits:set,seen; sid:1;)\n\
                 alert tcp any any -> any any (content:\"second\"; flowbits:isset,seen; sid:2;)\n";
    fs::write(folder.path().join("my.rules"), rules).unwrap();
    let mut tcp = Conversation::new("10.128.0.1:40000", "198.18.0.1:7000");
    let before = tcp.open().request(b"first\n").response(b"ok\n").take();
    let records = timed([before.clone(), tcp.request(b"second\n").response(b"ok\n").close().take()].concat());
    let whole = traffic::pcap(&records);
    let (head, tail) = whole.split_at(traffic::pcap(&records[..before.len()]).len());

    let mut runs = [("sense", "alone"), ("split --to sensor", "behind")].map(|(command, logs)| {
        let (input, mut feed) = std::io::pipe().unwrap();
        let arguments = format!("{command} -r - -S my.rules -l {logs} --set flow.tcp_timeout=1s");
        let weir = Process::spawn_with(weir().current_dir(&folder).args(arguments.split(' ')), input.into(), None);
        feed.write_all(head).unwrap();
        (weir, Some(feed), folder.path().join(logs).join("eve.json"))
    });
    wait_until("the first alerts are logged", || {
        runs.iter().all(|(.., eve)| eve.exists() && findings([eve]).len() == 1)
    });
    std::thread::sleep(Duration::from_millis(2500));
    for (weir, feed, eve) in &mut runs {
        feed.take().unwrap().write_all(tail).unwrap();
        weir.wait().success();
        assert_eq!(findings([&eve]).len(), 2, "{}", eve.display());
    }
}

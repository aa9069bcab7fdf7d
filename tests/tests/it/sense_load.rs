//! The running sensor under load: its peak memory, and its findings with any number of workers.
//!
//! `cargo bench --bench memory` runs every flood at full size.

use std::fs;

use weir_packet::build::Conversation;
use weir_tests::floods::{self, ATTACKS, Flood};
use weir_tests::{assert_same_findings, findings, run, scratch, traffic, weir};

const RULES: &str = r#"
alert ftp-data any any -> any any (file.data; content:"marker"; sid:3;)
alert ftp any any -> any any (content:"RETR"; threshold:type threshold, track by_dst, count 7, seconds 600; sid:4;)
"#;

fn client(n: u32, port: u16) -> String {
    format!("10.128.{}.{}:{port}", n >> 8, n & 255)
}

#[test]
fn floods_that_inflate_stay_near_flow_memory_and_hide_no_attack() {
    const CAP: u64 = 64 << 20;
    let dir = scratch();
    let capture = dir.path().join("flood.pcap");
    // A gzip response is inflated when its flow goes quiet, and a request as it comes.
    let cases = [("gzip", "1"), ("gzip", "4"), ("gzip-request", "4"), ("http2-streams", "1"), ("quic", "4")];
    for (name, workers) in cases {
        let flood = Flood::named(name);
        flood.write(&capture, flood.flows_for(3 * CAP));
        let flags = ["--set", &format!("flow.memory={CAP}"), "--workers", workers];
        let (idle, outcome) =
            (floods::idle_size(floods::RULES, &flags), floods::measure(&capture, floods::RULES, &flags));
        let is_bounded = outcome.given_up > 0 && outcome.peak < idle + CAP * 3 / 2;
        assert!(is_bounded && outcome.attacks_found == ATTACKS, "{name}, {workers} workers: {outcome:?}, {idle} idle");
    }
}

#[test]
fn suppress_lines_are_not_copied_for_each_rule() {
    let dir = scratch();
    let rules: String =
        (10..510).map(|sid| format!("alert udp any any -> any {sid} (dsize:1; sid:{sid};)\n")).collect();
    let line = |n: u32| format!("suppress gen_id 0, sig_id 0, track by_src, ip 172.16.{}.{}\n", n >> 7, n * 2 % 256);
    fs::write(dir.path().join("threshold.config"), (0..10_000).map(line).collect::<String>()).unwrap();
    let setting = format!("rules.threshold={}", dir.path().join("threshold.config").display());
    let (without, with) = (floods::idle_size(&rules, &[]), floods::idle_size(&rules, &["--set", &setting]));
    assert!(with < without + 20_000_000, "{with} bytes, and {without} without them");
}

#[test]
fn ftp_transfers_are_found_by_any_number_of_workers_and_sensors() {
    let transfer = |n: u32| {
        let mut control = Conversation::new(&client(n, 2000), "198.18.0.1:21");
        control.open().response(b"220 ready\r\n").request(b"USER a\r\n").response(b"230 ok\r\n").request(b"PASV\r\n");
        control.response(b"227 Entering Passive Mode (198,18,0,1,19,136)\r\n").request(b"RETR a\r\n");
        let file = [&vec![b'x'; n as usize * 20][..], b"marker"].concat();
        [control.take(), Conversation::new(&client(n, 2001), "198.18.0.1:5000").open().response(&file).close().take()]
            .concat()
    };
    let dir = scratch();
    let frames = traffic::interleave((0..500).map(transfer).collect(), 10);
    let (capture, rules) =
        (traffic::write(dir.path().join("in.pcap"), &traffic::timed(frames)), dir.path().join("rules"));
    fs::write(&rules, RULES).unwrap();
    let found = |arguments: &str| {
        let logs = scratch();
        run(weir().args(arguments.split(' ')).arg("-r").arg(&capture).arg("-S").arg(&rules).arg("-l").arg(logs.path()))
            .success();
        findings([logs.path().join("eve.json")])
    };
    let files = |found: &weir_tests::Findings| found.iter().filter(|finding| finding.starts_with("3 ")).count();
    let expected = found("sense");
    assert_eq!((files(&expected), expected.len()), (500, 500 + 500 / 7));
    for arguments in ["--workers 2", "--workers 4", "--workers 4 --parallel optimistic"] {
        assert_same_findings(&expected, &found(&format!("sense {arguments}")));
    }
    let split = found("split --to sensor -n 4");
    assert_eq!((files(&split), split.len()), (500, expected.len()));
    assert_same_findings(&split, &found("split --to sensor -n 4"));
}

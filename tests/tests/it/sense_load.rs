//! The running sensor under load: its peak memory, and its findings with any number of workers.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use weir_packet::build::{self, Conversation};
use weir_tests::{Process, assert_same_findings, findings, run, scratch, traffic, wait_until, weir};

const RULES: &str = r#"
alert udp any any -> any any (content:"the end"; sid:1;)
alert http any any -> any any (file.data; content:"marker"; sid:2;)
alert ftp-data any any -> any any (file.data; content:"marker"; sid:3;)
alert ftp any any -> any any (content:"RETR"; threshold:type threshold, track by_dst, count 7, seconds 600; sid:4;)
"#;

fn client(n: u32, port: u16) -> String {
    format!("10.128.{}.{}:{port}", n >> 8, n & 255)
}

/// Gives `weir sense` the `frames`, and returns its peak resident bytes and the sids that it raised.
fn peak_memory(rules: &str, flags: &[&str], mut frames: Vec<Vec<u8>>) -> (u64, Vec<u32>) {
    let dir = scratch();
    let (rule_file, eve) = (dir.path().join("test.rules"), dir.path().join("eve.json"));
    fs::write(&rule_file, rules).unwrap();
    frames.push(build::Path::new("192.0.2.1:9", "198.18.0.1:9").udp(b"the end"));
    // The input stays open, so that the process is still there to be asked.
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = weir();
    command.args(["sense", "-r", "-", "-S"]).arg(&rule_file).arg("-l").arg(dir.path()).args(flags);
    let mut sensor = Process::spawn_with(&mut command, Stdio::from(reader), None);
    drop(command);
    writer.write_all(&traffic::pcap(&traffic::timed(frames))).unwrap();
    let sids = || findings([&eve]).iter().map(|it| it.split(' ').next().unwrap().parse().unwrap()).collect::<Vec<u32>>();
    wait_until("the last packet's alert", || eve.exists() && sids().contains(&1));
    let status = fs::read_to_string(format!("/proc/{}/status", sensor.id())).unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    drop(writer);
    sensor.wait().success();
    (kilobytes.unwrap().parse::<u64>().unwrap() << 10, sids())
}

/// A download of `body` in gzip, without the stream's end.
fn download(dir: &Path, body: &[u8]) -> impl Fn(u32) -> Vec<Vec<u8>> + use<> {
    fs::write(dir.join("body"), body).unwrap();
    let packed = Command::new("gzip").arg("-nc").arg(dir.join("body")).output().unwrap().stdout;
    let response = [b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n", &packed[..packed.len() - 9]].concat();
    move |n| {
        let mut talk = Conversation::new(&client(n, 2000), "198.18.0.1:80");
        talk.open().request(b"GET / HTTP/1.1\r\n\r\n").response(&response).take()
    }
}

#[test]
fn a_flood_of_compressed_bodies_stays_near_flow_memory_and_hides_no_attack() {
    const CAP: u64 = 32 << 20;
    let dir = scratch();
    let (benign, attack) = (download(dir.path(), &[b'a'; 90_000]), download(dir.path(), b"a marker, and more text"));
    let flood: Vec<_> = (0..3000).flat_map(|n| if n == 2000 { attack(n) } else { benign(n) }).collect();
    let flags = ["--set", &format!("flow.memory={CAP}")];
    let (idle, _) = peak_memory(RULES, &flags, Vec::new());
    let (peak, sids) = peak_memory(RULES, &flags, flood);
    assert!(peak < idle + CAP * 3 / 2, "{peak} bytes, and {idle} when idle");
    assert_eq!(sids, [1, 2]);
}

#[test]
fn suppress_lines_are_not_copied_for_each_rule() {
    let dir = scratch();
    let rules: String = (10..510).map(|sid| format!("alert udp any any -> any {sid} (dsize:1; sid:{sid};)\n")).collect();
    let line = |n: u32| format!("suppress gen_id 0, sig_id 0, track by_src, ip 172.16.{}.{}\n", n >> 7, n * 2 % 256);
    fs::write(dir.path().join("threshold.config"), (0..10_000).map(line).collect::<String>()).unwrap();
    let setting = format!("rules.threshold={}", dir.path().join("threshold.config").display());
    let rules = rules + RULES;
    let (without, with) = (peak_memory(&rules, &[], Vec::new()).0, peak_memory(&rules, &["--set", &setting], Vec::new()).0);
    assert!(with < without + 20_000_000, "{with} bytes, and {without} without them");
}

#[test]
fn ftp_transfers_are_found_by_any_number_of_workers_and_sensors() {
    let transfer = |n: u32| {
        let mut control = Conversation::new(&client(n, 2000), "198.18.0.1:21");
        control.open().response(b"220 ready\r\n").request(b"USER a\r\n").response(b"230 ok\r\n").request(b"PASV\r\n");
        control.response(b"227 Entering Passive Mode (198,18,0,1,19,136)\r\n").request(b"RETR a\r\n");
        let file = [&vec![b'x'; n as usize * 20][..], b"marker"].concat();
        [control.take(), Conversation::new(&client(n, 2001), "198.18.0.1:5000").open().response(&file).close().take()].concat()
    };
    let dir = scratch();
    let frames = traffic::interleave((0..500).map(transfer).collect(), 10);
    let (capture, rules) = (traffic::write(dir.path().join("in.pcap"), &traffic::timed(frames)), dir.path().join("rules"));
    fs::write(&rules, RULES).unwrap();
    let found = |arguments: &str| {
        let logs = scratch();
        run(weir().args(arguments.split(' ')).arg("-r").arg(&capture).arg("-S").arg(&rules).arg("-l").arg(logs.path())).success();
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

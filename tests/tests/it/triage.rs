//! Triage on capture files.

use std::path::Path;
use std::time::Duration;

use weir_packet::TcpFlags;
use weir_packet::build::{self, Conversation};
use weir_tests::traffic::{self, Record, frames, interleave, timed};
use weir_tests::{Summary, assert_same_findings, events, frames, require, run, scratch, suricata, weir_in, write_file};

pub(crate) const RULE: &str = "alert tcp any any -> any any (msg:\"attack\"; content:\"attack\"; sid:1;)\n";

/// A connection from `port` that sends `filler` harmless bytes, and then `last`.
pub(crate) fn talk(port: u16, filler: usize, last: &str) -> Vec<Vec<u8>> {
    let mut talk = Conversation::new(&format!("10.128.0.1:{port}"), "198.18.0.1:9000");
    talk.open().request(&vec![b'x'; filler]).response(b"go on").request(last.as_bytes()).response(b"done").close();
    talk.take()
}

fn harmless(flows: u16, filler: usize) -> Vec<Vec<Vec<u8>>> {
    (0..flows).map(|flow| talk(20_000 + flow, filler, "goodbye")).collect()
}

/// What one sensor gets of `records`. No ACK is merged, so a released flow is exactly what was read.
fn triage(folder: &Path, rules: &str, records: &[Record], flags: &str) -> (Summary, Vec<Record>) {
    traffic::write(folder.join("in.pcap"), records);
    write_file(folder, "test.rules", rules);
    let common = "split -r in.pcap -S test.rules --to pcap:out --summary summary.json --triage --set triage.audit=0";
    run(&mut weir_in(folder, &format!("{common} --set filter.mode=off {flags}"))).success();
    (Summary::read(folder.join("summary.json")), traffic::read(folder.join("out")))
}

fn released(summary: &Summary, reason: &str) -> u64 {
    summary["triage"]["released"][reason].as_u64().unwrap_or(0)
}

#[test]
fn only_a_matching_flow_is_released_and_it_is_whole() {
    let attack = talk(40_000, 50_000, "attack");
    let records = timed(interleave([harmless(20, 3000), vec![attack.clone()]].concat(), 21));
    let (summary, out) = triage(scratch().path(), RULE, &records, "");
    assert_eq!(frames(&out), attack);
    assert!(out.iter().all(|record| records.contains(record)), "recent packets keep their times");
    assert_eq!(summary["filtered"]["triage"], records.len() - attack.len());
    assert_eq!(summary["triage"]["released"], serde_json::json!({"match": 1}));
    assert_eq!(summary["triage"]["top_releases"][0]["sid"], 1);
}

#[test]
fn a_match_is_released_though_it_would_not_alert() {
    let records = timed([talk(1001, 10, "attack"), talk(1002, 10, "goodbye"), talk(1003, 10, "attack")].concat());
    for options in [
        "threshold:type threshold, track by_src, count 5, seconds 60;",
        "xbits:set,seen,track ip_src; noalert;",
        "lua:a.lua;",
    ] {
        let (summary, out) = triage(scratch().path(), &RULE.replace("sid:", &format!("{options} sid:")), &records, "");
        assert_eq!(
            frames(&out),
            [talk(1001, 10, "attack"), talk(1003, 10, "attack")].concat(),
            "{options} {summary:?}"
        );
    }
}

/// Writes a suricata.yaml with `settings` beside its variables.
fn fleet_yaml(folder: &Path, settings: &str) {
    let variables = "vars: {address-groups: {HOME_NET: '[10.0.0.0/8]'}}";
    write_file(folder, "fleet.yaml", format!("%YAML 1.1\n---\n{variables}\n{settings}\n"));
}

#[test]
fn triage_looks_as_far_into_a_body_as_the_fleets_config_says() {
    let rule = "alert http any any -> any any (file.data; content:\"attack\"; sid:1;)\n";
    let response = format!("HTTP/1.1 200 OK\r\nContent-Length: 300006\r\n\r\n{}attack", "x".repeat(300_000));
    let mut talk = Conversation::new("10.128.0.1:1001", "198.18.0.1:80");
    let records = timed(talk.open().request(b"GET / HTTP/1.1\r\n\r\n").response(response.as_bytes()).close().take());
    for (http, matches) in [
        ("default-config: {response-body-limit: 100 KiB}", 0),
        ("default-config: {response-body-limit: 1mb}", 1),
        ("default-config: {response-body-limit: 0}", 1),
        ("server-config: [{apache: {address: [198.18.0.1], response-body-limit: 1mb}}]", 1),
    ] {
        let folder = scratch();
        fleet_yaml(folder.path(), &format!("app-layer.protocols.http.libhtp: {{{http}}}"));
        assert_eq!(released(&triage(folder.path(), rule, &records, "--vars fleet.yaml").0, "match"), matches, "{http}");
    }
}

#[test]
fn triage_names_each_setting_of_the_fleet_that_it_cannot_follow() {
    let folder = scratch();
    let protocols = "{tls: {encryption-handling: full}, http.libhtp.default-config: {double-decode-path: yes}}";
    fleet_yaml(folder.path(), &format!("app-layer.protocols: {protocols}\ndecoder.vxlan.ports: 8472"));
    traffic::write(folder.path().join("in.pcap"), &timed(talk(1001, 10, "attack")));
    write_file(folder.path(), "test.rules", RULE);
    for (flags, expected) in
        [("--triage", [true; 3]), ("--triage --set shunt.encrypted=false", [false, true, true]), ("", [false; 3])]
    {
        let command = format!("split -r in.pcap -S test.rules --to null --vars fleet.yaml {flags}");
        let messages = run(&mut weir_in(folder.path(), &command)).success().stderr;
        assert_eq!(
            ["encryption-handling", "double-decode-path", "vxlan.ports"].map(|key| messages.contains(key)),
            expected,
            "{flags}"
        );
    }
}

#[test]
fn a_rule_for_snort_releases_what_it_matches_in_snort_or_in_suricata() {
    // Snort measures the URI as it was sent, and Suricata once it is decoded.
    let rule = "alert tcp any any -> any any (content:\"/\"; http_uri; urilen:6; metadata:ruleset community; sid:1;)\n";
    let get = |port: u16, uri: &str| {
        let mut talk = Conversation::new(&format!("10.128.0.1:{port}"), "198.18.0.1:80");
        let request = format!("GET {uri} HTTP/1.1\r\nHost: a\r\n\r\n");
        talk.open().request(request.as_bytes()).response(b"HTTP/1.1 204 None\r\n\r\n").close();
        talk.take()
    };
    let flows = [get(1001, "/a%62c"), get(1002, "/a%62cde"), get(1003, "/abc")];
    let (summary, out) = triage(scratch().path(), rule, &timed(flows.concat()), "");
    assert_eq!(frames(&out), flows[..2].concat());
    assert_eq!((released(&summary, "match"), released(&summary, "could_match")), (1, 1));
}

#[test]
fn a_flow_is_released_if_its_bytes_make_a_client_of_the_lower_port() {
    let (phone, exchange) = ("10.128.0.1:40000", "198.18.0.1:5060");
    for (from, to, expected) in [(exchange, phone, 0), (phone, exchange, 1)] {
        let records = timed([build::Path::new(from, to).udp(b"SIP/2.0 200 OK\r\n\r\n")]);
        assert_eq!(released(&triage(scratch().path(), RULE, &records, "").0, "parser"), expected, "from {from}");
    }
}

#[test]
fn ambiguous_bytes_release_a_flow() {
    let opened = |segments: &[(usize, &[u8])]| {
        timed(frames::handshake().into_iter().chain(segments.iter().map(|&(at, data)| frames::segment(at, data))))
    };
    for (reason, records) in
        [("overlap", opened(&[(0, b"benign"), (0, b"other!")])), ("gap", opened(&[(0, b"a"), (9, b"b")]))]
    {
        let (summary, out) = triage(scratch().path(), RULE, &records, "");
        assert_eq!((released(&summary, reason), frames(&out)), (1, frames(&records)));
    }
}

#[test]
fn a_large_file_gives_the_same_flows_and_its_retransmissions_are_compared() {
    let attack = talk(40_000, 500_000, "attack");
    let records = timed(interleave([harmless(20, 100_000), vec![attack.clone()]].concat(), 21));
    assert_eq!(frames(&triage(scratch().path(), RULE, &records, "").1), attack);

    // Each pair of segments is swapped, so every second one fills a hole and has no earlier copy to be found.
    let swapped = (0..1500).map(|index| frames::segment((index ^ 1) * 1000, &[b'x'; 1000]));
    let opening = Vec::from_iter(frames::handshake().into_iter().chain(swapped));
    for (byte, expected) in [(b'x', 0), (b'y', 1)] {
        let records = timed(opening.iter().cloned().chain([frames::segment(20_500, &[byte; 1000])]));
        let (summary, out) = triage(scratch().path(), RULE, &records, "--set stream.depth=0");
        assert_eq!((released(&summary, "overlap"), out.len()), (expected, records.len() * expected as usize));
    }
}

#[test]
fn fragments_and_icmp_errors_go_with_their_flow() {
    let (bad, good) = (frames::path(1, 9000), frames::path(2, 9000));
    let first = bad.udp(b"hello");
    let mut wanted = vec![first.clone()];
    wanted.extend(build::fragments(&bad.udp(&[&[b'x'; 61][..], b"attack"].concat()), 24, 7));
    wanted.push(bad.reversed().unreachable(&first));
    let records = timed([vec![good.udp(b"hello")], wanted.clone()].concat());
    assert_eq!(frames(&triage(scratch().path(), &RULE.replace("tcp", "udp"), &records, "").1), wanted);
}

#[test]
fn a_limit_releases_flows_and_forgets_none() {
    let mut flows = harmless(60, 40_000);
    flows.extend([talk(40_000, 40_000, "attack"), talk(40_001, 400_000, "goodbye")]);
    let records = timed(interleave(flows.clone(), 62));
    let (summary, out) = triage(scratch().path(), RULE, &records, "--set history.memory=1MiB");
    assert!(released(&summary, "history_full") > 0 && summary["triage"]["history_bytes"].as_u64().unwrap() <= 1 << 20);
    for (index, flow) in flows.iter().enumerate() {
        let sent: Vec<_> = frames(&out).into_iter().filter(|frame| flow.iter().any(|own| own == frame)).collect();
        assert!(sent == *flow || sent.is_empty() && index < 60, "flow {index} has {} packets", sent.len());
    }
    let (summary, out) = triage(scratch().path(), RULE, &timed(talk(1, 20_000, "")), "--set history.per_flow=10kB");
    assert_eq!(released(&summary, "history_flow_limit"), 1);
    assert_eq!(frames(&out), talk(1, 20_000, ""));
}

#[test]
fn the_audit_takes_its_share_and_other_flows_each_time() {
    let records = timed(interleave(harmless(400, 10), 10));
    let [first, second] = [(); 2].map(|()| triage(scratch().path(), RULE, &records, "--set triage.audit=0.5"));
    let flows = released(&first.0, "audit");
    assert!((120..280).contains(&flows), "{flows}");
    assert_eq!(first.1.len(), flows as usize * talk(1, 10, "goodbye").len());
    assert_ne!(first.1, second.1);
}

#[test]
fn suricata_takes_a_flow_that_began_long_ago() {
    require!(Suricata);
    let (folder, mut talk) = (scratch(), frames::conversation());
    for _ in 0..10 {
        talk.client(TcpFlags::ACK | TcpFlags::PSH, b"still here").server(TcpFlags::ACK, b"");
    }
    let mut records = timed(talk.request(b"attack").close().take());
    for (index, record) in records.iter_mut().enumerate() {
        record.0 += Duration::from_secs(30 * index.clamp(3, 23) as u64);
    }
    let (_, out) = triage(folder.path(), &RULE.replace("sid:", "flow:established; sid:"), &records, "");
    assert_eq!(frames(&out), frames(&records));
    assert!(out.is_sorted_by_key(|record| record.0) && out[out.len() - 1].0 - out[0].0 < Duration::from_secs(4));
    let path = |name| folder.path().join(name);
    assert_eq!(suricata::offline(&path("test.rules"), &path("out/sensor-0.pcap"), &path("logs")).len(), 1);
}

#[test]
fn suricata_finds_the_same_behind_triage() {
    require!(Suricata);
    let (folder, rules) = (scratch(), traffic::canary_rules());
    let path = |name| folder.path().join(name);
    traffic::write(path("in.pcap"), &traffic::sample(30));
    run(weir_in(&folder, "split -r in.pcap --triage --to pcap:out -S").arg(&rules)).success();
    let wanted = suricata::offline(&rules, &path("in.pcap"), &path("all"));
    assert_same_findings(&wanted, &suricata::offline(&rules, &path("out/sensor-0.pcap"), &path("released")));
}

#[test]
fn weir_can_log_the_flows_that_the_fleet_does_not_get() {
    let folder = scratch();
    let (summary, out) = triage(folder.path(), RULE, &timed(harmless(5, 10).concat()), "-l logs --set eve.types=flow");
    let logged = events(folder.path().join("logs/eve.json"));
    assert_eq!((out.len(), logged.len()), (0, 5), "{summary:?}");
    assert!(logged.iter().all(|record| record["community_id"].is_string()), "{logged:?}");
}

#[test]
fn verify_names_what_releases_the_most() {
    let folder = scratch();
    triage(folder.path(), RULE, &timed([harmless(9, 10).concat(), talk(1, 10, "attack")].concat()), "");
    let output = run(&mut weir_in(&folder, "verify -r in.pcap -S test.rules --triage --set triage.audit=0")).success();
    assert!(output.stdout.contains("Triage released 1 flow") && output.stdout.contains("attack"), "{output:?}");
}

#[test]
fn it_is_refused_where_it_would_do_harm() {
    let folder = scratch();
    triage(folder.path(), RULE, &timed(talk(1, 10, "")), "");
    for (flags, cause) in
        [("-S test.rules --for zeek", "zeek"), ("-S test.rules --for recorder", "recorder"), ("", "rules")]
    {
        run(&mut weir_in(&folder, &format!("split -r in.pcap --to null --triage {flags}")))
            .failure(2, &["triage", cause]);
    }
}

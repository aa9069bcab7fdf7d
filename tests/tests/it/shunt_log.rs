//! The true totals of shunted flows, as EVE `flow` records.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use weir_packet::build::{Conversation, Wrap};
use weir_tests::{events, frames, require, run, scratch, suricata, traffic, weir_in, write_file};

const RULE: &str = "alert tcp any any -> any any (content:\"needle\"; sid:1;)\n";
const SPLIT: &str =
    "split -r in.pcap -S test.rules -l logs --set shunt.after=2kB --set shunt.log=true --set eve.community_id_seed=7";
/// TCP, TCP on a VLAN, UDP and ICMP echo, over IPv4 and IPv6.
const FLOWS: usize = 8;

fn write_inputs(folder: &Path) {
    let flows = [0, 3].into_iter().flat_map(|n| {
        let tcp = |port| {
            Conversation::over(frames::path(n, port)).open().request(b"needle").response(&[0; 9000]).close().take()
        };
        let tagged = tcp(7001).iter().map(|frame| Wrap::Vlan(9).apply(frame)).collect();
        let path = frames::path(n, 7002);
        let [request, reply] = if n == 3 { [128, 129] } else { [8, 0] };
        let udp = [path.udp(&[0; 300]), path.reversed().udp(&[0; 900])];
        let echo =
            [path.icmp(request, 0, [0, 1, 0, 1], &[0; 600]), path.reversed().icmp(reply, 0, [0, 1, 0, 1], &[0; 600])];
        [tcp(7000), tagged, vec![udp; 5].concat(), vec![echo; 5].concat()]
    });
    traffic::write(folder.join("in.pcap"), &traffic::timed(traffic::interleave(flows.collect(), 4)));
    write_file(folder, "test.rules", RULE);
}

/// What the flow records in an EVE log say of each flow's ends, size and state, by community id.
fn flows(eve: &Path, wanted: impl Fn(&Value) -> bool) -> BTreeMap<String, Vec<Value>> {
    let fields = "/src_ip /src_port /dest_ip /dest_port /proto /vlan /flow/pkts_toserver /flow/pkts_toclient \
                  /flow/bytes_toserver /flow/bytes_toclient /flow/start /flow/end /flow/state /tcp/tcp_flags";
    let records = events(eve).into_iter().filter(|record| record["event_type"] == "flow" && wanted(record));
    let entry = |record: Value| {
        let values = fields.split(' ').map(|field| record.pointer(field).cloned().unwrap_or_default());
        (record["community_id"].as_str().unwrap().to_owned(), values.collect())
    };
    records.map(entry).collect()
}

fn is_shunted(record: &Value) -> bool {
    record["flow"]["reason"] == "shunted"
}

#[test]
fn they_equal_suricatas_records_of_the_whole_flows() {
    require!(Suricata);
    let folder = scratch();
    let dir = folder.path();
    write_inputs(dir);
    let log = run(weir_in(dir, SPLIT).args(["--to", "null", "--set", "eve.targets=more.json"])).success().stderr;
    assert!(!log.contains("has no effect"), "{log}");
    let ours = flows(&dir.join("logs/eve.json"), is_shunted);
    assert_eq!([ours.len(), events(dir.join("logs/shunted.json")).len()], [FLOWS; 2]);
    assert_eq!(flows(&dir.join("more.json"), is_shunted), ours);

    let mut command = Command::new(suricata::program());
    suricata::configure(&mut command, &dir.join("test.rules"), &dir.join("peer")).env("TZ", "UTC");
    for setting in ["types.1=flow", "community-id=true", "community-id-seed=7"] {
        command.arg("--set").arg(format!("outputs.0.eve-log.{setting}"));
    }
    run(command.arg("-r").arg(dir.join("in.pcap"))).success();
    assert_eq!(ours, flows(&dir.join("peer/eve.json"), |_| true));
}

#[test]
fn they_share_the_bundled_sensors_log() {
    let folder = scratch();
    write_inputs(folder.path());
    run(weir_in(&folder, SPLIT).args(["--to", "sensor"])).success();
    let eve = folder.path().join("logs/eve.json");
    let (alerts, shunted) = (weir_tests::findings([&eve]), flows(&eve, is_shunted));
    assert_eq!((alerts.len(), shunted.len(), events(&eve).len()), (4, FLOWS, 4 + FLOWS));
    for alert in events(&eve).iter().filter(|record| record["event_type"] == "alert") {
        assert!(shunted.contains_key(alert["community_id"].as_str().unwrap()), "{alert}");
    }
}

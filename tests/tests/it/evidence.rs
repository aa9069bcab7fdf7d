//! The capture files behind alerts.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use weir_tests::traffic::{self, Record, frames, interleave, timed};
use weir_tests::{events, frames, require, run, scratch, weir_in, write_file};

use crate::triage::{RULE, talk};

/// The alerts of `command` on `records`.
fn alerts(folder: &Path, command: &str, records: &[Record]) -> Vec<Value> {
    traffic::write(folder.join("in.pcap"), records);
    write_file(folder, "test.rules", RULE);
    run(&mut weir_in(folder, &format!("{command} -r in.pcap -S test.rules -l logs --evidence evidence"))).success();
    events(folder.join("logs/eve.json")).into_iter().filter(|record| record["event_type"] == "alert").collect()
}

fn file(alert: &Value) -> &str {
    alert["capture_file"].as_str().unwrap()
}

#[test]
fn each_alert_names_a_file_with_the_original_packets_of_its_flow() {
    let flows = vec![talk(1, 9000, "attack"), talk(2, 9000, "goodbye"), talk(3, 100, "attack")];
    let records = timed(interleave(flows.clone(), 3));
    for command in
        ["sense", "sense --workers 2", "split --to null", "split --to null --triage", "split --to sensor -n 2"]
    {
        let folder = scratch();
        let alerts = alerts(folder.path(), command, &records);
        assert_eq!((alerts.len(), fs::read_dir(folder.path().join("evidence")).unwrap().count()), (2, 2), "{command}");
        for alert in &alerts {
            let flow = &flows[alert["src_port"].as_u64().unwrap() as usize - 1];
            let wanted: Vec<_> = records.iter().filter(|record| flow.contains(&record.1)).cloned().collect();
            assert!(traffic::read(file(alert)) == wanted, "{command}");
            assert_eq!(alert["capture_lacks_beginning"], Value::Null);
        }
    }
}

#[test]
fn tshark_reads_a_file() {
    require!(Program("tshark"));
    let (folder, flow) = (scratch(), talk(1, 9000, "attack"));
    let alerts = alerts(folder.path(), "sense", &timed(flow.clone()));
    assert_eq!(
        run(Command::new("tshark").args(["-nr", file(&alerts[0])])).success().stdout.lines().count(),
        flow.len()
    );
}

#[test]
fn a_file_ends_at_its_limit_and_says_if_it_lacks_its_beginning() {
    let (folder, mut long) = (scratch(), frames::conversation());
    let flow = long.response(&vec![b'x'; 3 << 20]).request(b"attack").response(&vec![b'x'; 1 << 20]).close().take();
    let command = "sense --set history.memory=1MiB --set evidence.after=20kB --set stream.depth=0";
    let alerts = alerts(folder.path(), command, &timed(flow.clone()));
    assert_eq!(alerts[0]["capture_lacks_beginning"], true);
    let stored = traffic::read(file(&alerts[0]));
    let attack = stored.iter().position(|record| record.1.ends_with(b"attack")).unwrap();
    assert!((10..40).contains(&(stored.len() - attack)), "{} after {attack}", stored.len());
    assert!(flow.windows(stored.len()).any(|part| frames(&stored) == part));
}

#[test]
fn the_oldest_files_make_way_and_no_other_file_does() {
    let folder = scratch();
    let notes = write_file(&folder, "evidence/notes.pcap", "mine");
    let records = timed((1..=30).flat_map(|port| talk(port, 9000, "attack")));
    let alerts = alerts(folder.path(), "sense --set evidence.max=64KiB", &records);
    let sizes =
        || fs::read_dir(folder.path().join("evidence")).unwrap().map(|it| it.unwrap().metadata().unwrap().len());
    assert!(sizes().sum::<u64>() <= 64 << 10 && sizes().count() > 3);
    assert_eq!([file(&alerts[0]), file(&alerts[29])].map(|path| Path::new(path).exists()), [false, true]);
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
}

#[test]
fn pcap_log_follows_its_conditional_setting() {
    let (bad, good) = (talk(1, 100, "attack"), talk(2, 100, "goodbye"));
    let all = [bad.clone(), good].concat();
    for (conditional, wanted) in [("all", all.clone()), ("alerts", bad), ("tag", Vec::new())] {
        let folder = scratch();
        traffic::write(folder.path().join("in.pcap"), &timed(all.clone()));
        write_file(&folder, "test.rules", RULE);
        let output = format!("{{enabled: yes, dir: pcaps, filename: log.pcap, conditional: {conditional}}}");
        write_file(&folder, "suricata.yaml", format!("%YAML 1.1\n---\noutputs:\n  - pcap-log: {output}\n"));
        run(&mut weir_in(&folder, "suricata -c suricata.yaml -l . -S test.rules -r in.pcap")).success();
        let files = fs::read_dir(folder.path().join("pcaps")).unwrap();
        let stored: Vec<_> = files.flat_map(|file| traffic::read(file.unwrap().path())).collect();
        assert_eq!(frames(&stored), wanted, "{conditional}");
    }
}

//! Where EVE records go, and what is stored.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use serde_json::Value;
use weir_tests::hosts::{bare_host, configure, weir_on};
use weir_tests::{Process, events, require, run, scratch, suricata, wait_until};

use super::{BODY, command, prepare, read_capture};

#[test]
fn several_logs_have_records_and_places_of_their_own() {
    let dir = scratch();
    let socket = UnixDatagram::bind(dir.path().join("eve.sock")).unwrap();
    read_capture(
        dir.path(),
        "sensor-name: s1\noutputs:
  - eve-log: {enabled: yes, filename: 'a-%Y.json', xff: {enabled: yes, mode: overwrite}, types: [alert]}
  - eve-log: {enabled: yes, filename: b.json, types: [http, flow, stats]}
  - eve-log: {enabled: yes, filetype: unix_dgram, filename: eve.sock, types: [files]}
  - stats: {enabled: yes}\n",
    )
    .success();
    let dated = fs::read_dir(dir.path())
        .unwrap()
        .flatten()
        .find(|file| file.file_name().to_string_lossy().starts_with("a-2"))
        .unwrap();
    let [alert] = &events(dated.path())[..] else { panic!("one alert") };
    assert_eq!((&alert["src_ip"], &alert["host"]), (&"192.0.2.7".into(), &"s1".into()));
    assert_eq!(
        Vec::from_iter(events(dir.path().join("b.json")).iter().map(|it| it["event_type"].clone())),
        ["http", "flow", "stats"]
    );
    let mut datagram = [0; 4096];
    let length = socket.recv(&mut datagram).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&datagram[..length]).unwrap()["fileinfo"]["size"], BODY.len());
    assert!(
        fs::read_to_string(dir.path().join("stats.log"))
            .unwrap()
            .lines()
            .any(|line| line.starts_with("detect.alert ") && line.ends_with("| 1"))
    );
}

#[test]
fn a_file_is_stored_under_its_digest_while_there_is_room() {
    for (cap, is_stored) in [("1mb", true), ("1kb", false)] {
        let dir = scratch();
        read_capture(dir.path(), &format!("outputs:\n  - eve-log: {{enabled: yes, types: [files]}}\n  - file-store: {{version: 2, enabled: yes, force-filestore: yes, max-disk-use: {cap}}}\n")).success();
        let file = &events(dir.path().join("eve.json"))[0]["fileinfo"];
        let digest = file["sha256"].as_str().unwrap();
        let content = fs::read_to_string(dir.path().join("filestore").join(&digest[..2]).join(digest)).ok();
        assert_eq!((&file["stored"], content.as_deref()), (&is_stored.into(), is_stored.then_some(BODY)));
    }
}

#[test]
fn redis_gets_a_list_a_stream_and_a_channel() {
    require!(Root, Program("redis-server"));
    let (dir, host) = (scratch(), bare_host());
    configure(&host, "ip link set lo up");
    let mut server = Process::spawn(
        host.command("redis-server")
            .args(["--bind", "127.0.0.1", "--save", "", "--requirepass", "pw"])
            .current_dir(dir.path()),
    );
    server.wait_for("Ready to accept");
    let client = |words: &str| {
        let mut client = host.command("redis-cli");
        client.args(words.split(' ')).env("REDISCLI_AUTH", "pw");
        client
    };
    let mut subscriber = Process::spawn(&mut client("subscribe channel"));
    wait_until("it has subscribed", || run(&mut client("pubsub channels")).stdout.contains("channel"));
    let output = |mode| {
        format!(
            "  - eve-log: {{enabled: yes, filetype: redis, redis: {{mode: {mode}, key: {mode}, password: pw}}, types: [alert]}}\n"
        )
    };
    prepare(dir.path(), &format!("outputs:\n{}", ["list", "stream", "channel"].map(output).concat()));
    let read = || {
        run(weir_on(&host)
            .current_dir(dir.path())
            .args("suricata -c suricata.yaml -l . -S test.rules -r in.pcap".split(' ')))
    };
    read().success();
    for words in ["lrange list 0 -1", "xrange stream - +"] {
        assert!(run(&mut client(words)).stdout.contains(r#""signature_id":1"#), "{words}");
    }
    subscriber.wait_for(r#""signature_id":1"#);
    drop((subscriber, server));
    read().failure(1, &["redis://127.0.0.1:6379"]);
}

/// Adds the path and type of each member. An empty list is left out, since only Suricata 6 writes one.
fn members(value: &Value, path: &str, all: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(object) => {
            for (name, inner) in object {
                members(inner, &format!("{path}.{name}"), all);
            }
            return;
        }
        Value::Array(list) if list.is_empty() => return,
        Value::Array(_) => "a list",
        Value::String(_) => "text",
        Value::Number(_) => "a number",
        Value::Bool(_) => "true or false",
        Value::Null => "null",
    };
    all.insert(format!("{path} is {kind}"));
}

/// What Suricata writes is what its readers are made for.
#[test]
fn a_reader_finds_each_member_that_suricata_writes() {
    require!(Suricata);
    let yaml = "outputs:
  - eve-log: {enabled: yes, community-id: yes, types: [alert, {http: {extended: yes}}, files, flow]}
";
    let [theirs, ours] = [true, false].map(|is_suricata| {
        let (dir, mut all) = (scratch(), BTreeSet::new());
        prepare(dir.path(), yaml);
        let mut program = command(dir.path(), "-S test.rules -r in.pcap");
        if is_suricata {
            let arguments = Vec::from_iter(program.get_args().skip(1).map(ToOwned::to_owned));
            program = Command::new(suricata::program());
            program.args(arguments).current_dir(dir.path());
        }
        run(&mut program).success();
        for record in events(dir.path().join("eve.json")) {
            members(&record, record["event_type"].as_str().unwrap(), &mut all);
        }
        all
    });
    assert!(theirs.len() > 80, "{theirs:?}");
    let lacking = Vec::from_iter(theirs.difference(&ours).filter(|member| !member.contains("_progress")));
    assert!(lacking.is_empty(), "{lacking:?}");
}

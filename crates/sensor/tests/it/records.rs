//! The logs.

use serde_json::json;
use weir_sensor::RecordType;

use super::*;

fn exchange() -> Vec<Vec<u8>> {
    let request = b"GET /\xff\x1b\" HTTP/1.1\r\nHost: weir.test\r\n\r\n";
    conversation().request(request).response(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").close().take()
}

#[test]
fn an_alert_has_suricatas_fields_and_hostile_text_stays_text() {
    let rule = "alert http any any -> any any (msg:\"a \\\"b\\\" \x1b[2J\"; http.host; content:\"weir\"; \
                classtype:trojan-activity; target:src_ip; metadata:k v1, k v2; sid:7; rev:3;)";
    let mut bench = Bench::with(rule, |config| config.records.payload = true);
    let [record] = &bench.feed(&exchange()).finish().records()[..] else { panic!("one record was expected") };
    for (pointer, value) in [
        ("/timestamp", json!("2025-06-15T15:06:40.000000+0000")),
        ("/event_type", json!("alert")),
        ("/src_ip", json!("10.128.0.1")),
        ("/dest_port", json!(8000)),
        ("/proto", json!("TCP")),
        ("/app_proto", json!("http")),
        ("/direction", json!("to_server")),
        ("/tx_id", json!(0)),
        ("/alert/signature_id", json!(7)),
        ("/alert/rev", json!(3)),
        ("/alert/severity", json!(1)),
        ("/alert/signature", json!("a \"b\" \x1b[2J")),
        ("/alert/metadata/k", json!(["v1", "v2"])),
        ("/alert/target/ip", json!("10.128.0.1")),
        ("/http/hostname", json!("weir.test")),
        ("/flow/pkts_toserver", json!(3)),
        ("/payload_printable", json!("GET /..\" HTTP/1.1\r\nHost: weir.test\r\n\r\n")),
    ] {
        assert_eq!(record.pointer(pointer), Some(&value), "{pointer} in {record}");
    }
    let fast = str::from_utf8(&bench.log.fast).unwrap();
    assert!(fast.starts_with("06/15/2025-15:06:40.000000  [**] [1:7:3] a \"b\" "), "{fast}");
    assert!(
        fast.ends_with("[Priority: 1] {TCP} 10.128.0.1:40000 -> 198.18.0.1:8000\n") && !fast.contains('\x1b'),
        "{fast}"
    );
}

#[test]
fn optional_records_share_their_flows_ids() {
    let rule = r#"alert tcp any any -> any any (content:"200 OK"; tag:session,2,packets; sid:1;)"#;
    let types = vec![RecordType::Alert, RecordType::Http, RecordType::Packet, RecordType::Flow];
    let records = Bench::with(rule, |config| config.records.types = types).feed(&exchange()).finish().records();
    let kinds: Vec<_> = records.iter().map(|record| record["event_type"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["alert", "http", "packet", "packet", "flow"]);
    for id in ["flow_id", "community_id"] {
        assert!(records.iter().all(|record| !record[id].is_null() && record[id] == records[0][id]), "{id}");
    }
    assert_eq!((&records[1]["http"]["status"], &records[4]["flow"]["state"]), (&json!(200), &json!("closed")));
    assert_eq!(records[4]["flow"]["alerted"], true);
}

//! A run's counters under the names that Suricata gives to the same things.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::summary::Summary;

/// Suricata's name for a counter of the bundled sensor.
#[rustfmt::skip]
const NAMES: [(&str, &str); 17] = [
    ("decoder.too_many_layers", "too_deep"),
    ("defrag.fragments", "fragments"),
    ("defrag.reassembled", "datagrams_reassembled"),
    ("defrag.mgr.tracker_timeout", "datagrams_expired"),
    ("defrag.tracker_hard_reuse", "datagrams_evicted"),
    ("flow.total", "flows"),
    ("flow.active", "flows_active"),
    ("flow.memuse", "flow_memory"),
    ("flow.memcap", "flows_evicted_for_memory"),
    ("flow.mgr.flows_timeout", "flows_expired"),
    ("tcp.invalid_checksum", "bad_checksums"),
    ("tcp.reassembly_gap", "gaps"),
    ("tcp.stream_depth_reached", "depth_reached"),
    ("tcp.overlap_diff_data", "overlaps_differing"),
    ("detect.alerts_suppressed", "alerts_suppressed"),
    ("detect.alert_queue_overflow", "alerts_overflowed"),
    ("file_store.fs_errors", "files_failed"),
];

impl Summary {
    /// The body of a `stats` record. A counter that Weir does not have is left out, and all of its own are under `weir`.
    pub fn stats(&self) -> Value {
        let Summary { capture, bundled, rules, .. } = self;
        let mut stats = json!({
            "uptime": self.seconds as u64,
            "capture": { "kernel_packets": capture.packets + capture.dropped, "kernel_drops": capture.dropped },
            "decoder": { "pkts": capture.packets, "bytes": capture.bytes },
            "detect": { "alert": self.alerts, "engines": [{ "id": 0, "rules_loaded": rules.loaded, "rules_failed": rules.failed }] },
            "weir": bundled.as_ref().map(|bundled| &bundled.counters), });
        if let Some(average) = capture.bytes.checked_div(capture.packets) {
            stats["decoder"]["avg_pkt_size"] = average.into();
        }
        for (name, count) in
            NAMES.into_iter().filter_map(|(name, own)| Some((name, bundled.as_ref()?.counters.get(own)?)))
        {
            *name.split('.').fold(&mut stats, |table, part| &mut table[part]) = (*count).into();
        }
        stats
    }
}

/// One table of `stats.log`, with the counters that are not zero.
pub(crate) fn table(stats: &Value, date: &str) -> String {
    fn rows(text: &mut String, name: &str, value: &Value) {
        for (part, inner) in value.as_object().into_iter().flatten() {
            rows(text, format!("{name}.{part}").trim_start_matches('.'), inner);
        }
        if let Some(count @ 1..) = value.as_u64().filter(|_| name != "uptime") {
            _ = writeln!(text, "{name:<60} | {:<25} | {count}", "Total");
        }
    }
    let (rule, seconds) = ("-".repeat(99), stats["uptime"].as_u64().unwrap_or(0));
    let uptime =
        format!("{}d, {:02}h {:02}m {:02}s", seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    let mut text = format!(
        "{rule}\nDate: {date} (uptime: {uptime})\n{rule}\n{:<60} | {:<25} | Value\n{rule}\n",
        "Counter", "TM Name"
    );
    rows(&mut text, "", stats);
    text
}

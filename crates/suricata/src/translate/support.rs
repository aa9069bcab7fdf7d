//! What becomes of a setting that the translation has not used.

use crate::tree::{Node, truth};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Support {
    Honoured,
    NotNeeded,
    NotSupported,
}

impl Support {
    pub(crate) fn name(self) -> &'static str {
        ["honoured", "not needed", "not supported"][self as usize]
    }
}

/// These tune how Suricata does its work, or belong to a way of running that is refused by its flag. They change
/// nothing that is detected or logged.
#[rustfmt::skip]
const TUNING: &[&str] = &[
    "suricata-version", "threading", "profiling", "engine-analysis", "mpm-algo", "spm-algo", "max-pending-packets",
    "autofp-scheduler", "default-packet-size", "coredump", "host-mode", "host", "ippair", "legacy", "pcre", "capture",
    "asn1-max-frames", "reference-config-file", "security.limit-noproc", "security.lua", "luajit", "daemon-directory", "dpdk",
    "nfq", "nflog", "netmap", "pfring", "ipfw", "napatech", "detect.profile", "detect.custom-values", "detect.grouping",
    "detect.sgh-mpm-context", "detect.sgh-mpm-caching", "detect.sgh-mpm-caching-path", "detect.prefilter",
    "detect.thresholds", "detect.profiling", "detect.inspection-recursion-limit", "detect.delayed-detect",
    "logging.default-log-format", "logging.default-output-filter", "logging.stacktrace-on-signal", "stats.decoder-events",
    "stats.decoder-events-prefix", "stats.stream-events", "stats.exception-policy", "flow.managers", "flow.recyclers",
    "defrag.trackers", "defrag.max-frags", "datasets.limits", "datasets.enabled", "pcap-file.buffer-size",
];

/// The same, by the last part of the key.
#[rustfmt::skip]
const TUNING_KEYS: &[&str] = &[
    "hash-size", "hashsize", "prealloc", "prealloc-sessions", "segment-prealloc", "emergency-recovery", "bypassed",
    "toserver-chunk-size", "toclient-chunk-size", "randomize-chunk-size", "randomize-chunk-range", "cluster-id",
    "cluster-type", "defrag", "use-mmap", "mmap-locked", "tpacket-v3", "block-size", "use-emergency-flush", "snaplen",
    "request-body-minimal-inspect-size", "request-body-inspect-window", "response-body-minimal-inspect-size",
    "response-body-inspect-window", "http-body-inline", "content-inspect-min-size", "content-inspect-window", "memcap",
    "header-value-depth", "oob-limit-policy", "buffer-size", "max-open-files", "async", "batch-size",
];

pub(crate) fn support(key: &str, node: &Node) -> Support {
    let last = key.rsplit('.').next().unwrap_or(key);
    let is_under = |table: &&str| key.strip_prefix(table).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    // A policy says what happens to a packet that cannot be inspected. Where nothing is blocked, it passes.
    let is_passive = last.ends_with("-policy") && matches!(node.value(), Some("auto" | "ignore"));
    let is_off = last == "enabled" && node.value().and_then(truth) == Some(false);
    match () {
        _ if node.is_read() => Support::Honoured,
        _ if node.is_idle()
            || is_passive
            || is_off
            || last.starts_with("emergency-")
            || TUNING_KEYS.contains(&last)
            || TUNING.iter().any(is_under) =>
        {
            Support::NotNeeded
        }
        _ => Support::NotSupported,
    }
}

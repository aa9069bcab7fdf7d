//! Which records one EVE log has, and what is in them.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use serde::Deserialize;
use weir_protocols::RecordOptions;

/// The types of record that belong to no protocol.
const OWN_TYPES: [&str; 9] = ["alert", "flow", "packet", "stats", "netflow", "fileinfo", "anomaly", "frame", "arp"];

/// The `event_type` of every record, some more than once.
pub fn event_types() -> impl Iterator<Item = &'static str> {
    OWN_TYPES.into_iter().chain(weir_protocols::log_types())
}

/// The settings of one EVE log.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Layout {
    /// Whose records they resemble, where the two differ.
    pub shape: Shape,
    /// The `event_type` of each record that is written, or `all`.
    pub types: Vec<String>,
    /// The protocols that have no records, though their type is listed. `http2` shares `http`, and `doh2` shares `dns`.
    pub without_protocols: Vec<String>,
    /// By the same names, the options of the protocols' records.
    pub options: BTreeMap<String, RecordOptions>,
    /// What an alert has.
    pub alert: AlertOptions,
    /// Which oddities get an `anomaly` record.
    pub anomaly: AnomalyOptions,
    /// Whether each file's type is logged.
    pub file_magic: bool,
    /// The digests that are logged of each file.
    pub file_digests: Vec<Digest>,
    /// The header that names the client behind a proxy.
    pub forwarded_for: Option<ForwardedFor>,
    /// Whether records have `community_id`.
    pub community_id: bool,
    /// Its seed.
    pub community_id_seed: u16,
    /// Whether records have their flow's flowbits and other variables.
    pub metadata: bool,
    /// Whether they have MAC addresses.
    pub ethernet: bool,
    /// The value of `host`.
    pub host: Option<String>,
    /// The value of `in_iface`. Without it, Suricata's shape has `pcap_cnt`.
    pub interface: Option<String>,
    /// The value of `pcap_filename`.
    pub capture: Option<String>,
}

impl Default for Layout {
    fn default() -> Self {
        Layout {
            shape: Shape::Weir,
            types: vec!["alert".into()],
            without_protocols: Vec::new(),
            options: BTreeMap::new(),
            alert: AlertOptions::default(),
            anomaly: AnomalyOptions::default(),
            file_magic: false,
            file_digests: Vec::new(),
            forwarded_for: None,
            community_id: true,
            community_id_seed: 0,
            metadata: true,
            ethernet: false,
            host: None,
            interface: None,
            capture: None,
        }
    }
}

impl Layout {
    /// Whether it has records of this type.
    pub fn has(&self, event_type: &str) -> bool {
        self.types.iter().any(|listed| listed == event_type || listed == "all")
    }

    pub(crate) fn is_suricata(&self) -> bool {
        self.shape == Shape::Suricata
    }
}

/// Whose records a log's resemble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Shape {
    /// Those of `weir sense`.
    Weir,
    /// Those of Suricata 8.
    Suricata,
}

/// A digest of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Digest {
    Md5,
    Sha1,
    Sha256,
}

/// The parts of an alert that can be chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AlertOptions {
    /// The bytes that matched, in base64.
    pub payload: bool,
    /// The same as text.
    pub payload_printable: bool,
    /// How many they are.
    pub payload_length: bool,
    /// How many of a stream's bytes are logged at most.
    pub payload_limit: Option<ByteSize>,
    /// The whole frame, in base64.
    pub packet: bool,
    /// The bodies of an HTTP exchange, in base64.
    pub http_body: bool,
    /// The same as text.
    pub http_body_printable: bool,
    /// The protocol's record.
    pub app_layer: bool,
    /// The flow's totals.
    pub flow: bool,
    /// The rule's `metadata`.
    pub rule_metadata: bool,
    /// The rule's text.
    pub rule_text: bool,
    /// What became of the packet.
    pub verdict: bool,
}

impl Default for AlertOptions {
    fn default() -> Self {
        AlertOptions {
            payload: false,
            payload_printable: false,
            payload_length: false,
            payload_limit: None,
            packet: false,
            http_body: false,
            http_body_printable: false,
            app_layer: true,
            flow: true,
            rule_metadata: true,
            rule_text: false,
            verdict: false,
        }
    }
}

/// The kinds of oddity that are logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AnomalyOptions {
    /// Those of headers.
    pub decode: bool,
    /// Those of TCP.
    pub stream: bool,
    /// Those of application protocols.
    pub applayer: bool,
    /// Whether the first two come with the start of their frame.
    pub packet_header: bool,
}

impl Default for AnomalyOptions {
    fn default() -> Self {
        AnomalyOptions { decode: false, stream: false, applayer: true, packet_header: false }
    }
}

/// How the client behind an HTTP proxy is logged.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ForwardedFor {
    /// The header's name.
    pub header: String,
    /// Whether its address takes the place of the client's, and is no member of its own.
    pub overwrite: bool,
    /// Whether the last address counts, as behind a reverse proxy, and not the first.
    pub reverse: bool,
}

impl Default for ForwardedFor {
    fn default() -> Self {
        ForwardedFor { header: "X-Forwarded-For".into(), overwrite: false, reverse: true }
    }
}

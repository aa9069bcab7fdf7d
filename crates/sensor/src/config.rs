//! The sensor's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use weir_packet::Address;
use weir_stream::{HostOs, StreamLimits};

use crate::records::Records;

/// Everything that the sensor's logic can be told.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// The flow table.
    pub flow: FlowConfig,
    /// Reassembly.
    pub stream: StreamConfig,
    /// Rule evaluation.
    pub detect: DetectConfig,
    /// The application parsers.
    pub protocols: weir_protocols::Config,
    /// What single protocols can be told.
    pub parsers: weir_protocols::Settings,
    /// What is logged.
    pub records: Records,
    /// Whether [verdicts](crate::Verdict) on flows are given.
    pub verdicts: bool,
    /// Whether they are all that is wanted. Then no alert is raised, no dataset is changed, and a flow is inspected only
    /// until its first match or doubt.
    pub only_verdicts: bool,
}

/// The `[flow]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FlowConfig {
    /// The most flows tracked at once.
    pub max: u32,
    /// The most memory for all flows, with their table entries, streams, parsers and transactions.
    pub memory: ByteSize,
    /// How long a flow that has had no answer or no handshake may be silent.
    #[serde(with = "humantime_serde")]
    pub new_timeout: Duration,
    /// How long an established TCP connection may be silent.
    #[serde(with = "humantime_serde")]
    pub tcp_timeout: Duration,
    /// How long any other flow that has had an answer may be silent.
    #[serde(with = "humantime_serde")]
    pub udp_timeout: Duration,
    /// How long a connection is kept after a reset, or a FIN from both sides.
    #[serde(with = "humantime_serde")]
    pub closed_timeout: Duration,
    /// How long a flow other than TCP that has had no answer may be silent, if not `new_timeout`.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub udp_new_timeout: Option<Duration>,
    /// Whether the outside of a tunnel is a flow too, and a flow counts the bytes of its own layer, as in Suricata.
    pub by_layer: bool,
    /// Whether an answer on other VLANs than its request is a flow of its own.
    pub vlans_apart: bool,
}

impl Default for FlowConfig {
    fn default() -> Self {
        FlowConfig {
            max: 1_000_000,
            memory: ByteSize::mib(512),
            new_timeout: Duration::from_secs(60),
            tcp_timeout: Duration::from_secs(600),
            udp_timeout: Duration::from_secs(300),
            closed_timeout: Duration::from_secs(60),
            udp_new_timeout: None,
            by_layer: false,
            vlans_apart: false,
        }
    }
}

/// The `[stream]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StreamConfig {
    /// How much of each direction is reassembled; 0 is all. Later packets are searched one by one.
    pub depth: ByteSize,
    /// How far apart the parts of an unanchored match may lie.
    pub window: ByteSize,
    /// The memory that may wait behind a hole in one direction.
    pub out_of_order: ByteSize,
    /// Whether raw searches go on after a TLS or SSH handshake.
    pub inspect_encrypted: bool,
    /// The memory for unfinished IP datagrams.
    pub fragment_memory: ByteSize,
    /// How long a datagram waits for its last fragment.
    #[serde(with = "humantime_serde")]
    pub fragment_timeout: Duration,
    /// The networks that run each system. The longest prefix wins, and any other host counts as Windows.
    pub host_os: BTreeMap<HostOs, Vec<IpNet>>,
    /// Whether a connection whose handshake was not seen is reassembled.
    pub midstream: bool,
    /// Whether one of which only one direction is seen raises no stream event for that.
    pub one_sided: bool,
    /// Whether an urgent byte stays in its stream.
    pub urgent_inline: bool,
    /// Whose checksums count, where they are verified.
    pub checksums: Checksums,
    /// When a finding in a stream is reported.
    pub reporting: Reporting,
}

/// Whose checksums count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Checksums {
    /// A wrong one of IP, TCP or UDP keeps a packet from the parsers.
    All,
    /// Only one of TCP does.
    Tcp,
    /// The same, but if over a tenth of the first 1,000 packets have a wrong one, all are trusted from then on.
    Adaptive,
    /// All count as right, to rules too.
    Trusted,
}

/// When a finding in a TCP stream is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reporting {
    /// At the packet that completes it.
    AtOnce,
    /// Once its bytes are acknowledged, or the flow has ended.
    Acknowledged,
    /// The same, or once the flow has been silent for a second.
    AcknowledgedOrQuiet,
}

impl Default for StreamConfig {
    fn default() -> Self {
        StreamConfig {
            depth: ByteSize::mib(1),
            window: ByteSize::kib(4),
            out_of_order: ByteSize::mib(16),
            inspect_encrypted: false,
            fragment_memory: ByteSize::mib(64),
            fragment_timeout: Duration::from_secs(60),
            host_os: BTreeMap::new(),
            midstream: true,
            one_sided: false,
            urgent_inline: false,
            checksums: Checksums::All,
            reporting: Reporting::AtOnce,
        }
    }
}

impl StreamConfig {
    pub(crate) fn limits(&self) -> StreamLimits {
        let depth = if self.depth.0 == 0 { u64::MAX } else { self.depth.0 };
        StreamLimits { depth, out_of_order: self.out_of_order.0 as usize }
    }

    pub(crate) fn os_of(&self, host: Address) -> HostOs {
        let networks = self.host_os.iter().flat_map(|(&os, networks)| networks.iter().map(move |net| (os, net)));
        let matching = networks.filter(|(_, net)| net.contains(&host.ip()));
        matching.max_by_key(|(_, net)| net.prefix_len()).map(|(os, _)| os).unwrap_or_default()
    }
}

/// The `[detect]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DetectConfig {
    /// The backtracking steps after which a regex counts as not matching.
    pub pcre_match_limit: u32,
    /// The options that one search may try, with all its backtracking, before it counts as not matching.
    pub step_limit: u32,
    /// The most alerts for one packet.
    pub packet_alerts: usize,
    /// The most entries in each table that flows share: thresholds, host bits, tags and announced flows.
    pub host_entries: usize,
    /// Whether, in Suricata's shape, an alert about a packet has its flow's latest transaction.
    pub guess_transaction: bool,
    /// Whether a rule that fits both directions of a transaction alerts in each, and the like, as in Suricata.
    pub as_suricata: bool,
}

impl Default for DetectConfig {
    fn default() -> Self {
        DetectConfig {
            pcre_match_limit: 100_000,
            step_limit: 10_000,
            packet_alerts: 255,
            host_entries: 262_144,
            guess_transaction: false,
            as_suricata: false,
        }
    }
}

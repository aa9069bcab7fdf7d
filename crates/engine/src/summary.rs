//! The counters of a run: the JSON of `--summary`, and the source of status and metrics.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Packets by reason.
pub type Reasons = BTreeMap<String, u64>;

/// What a run has done so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The sum over the groups. Each group gets its own copy of the traffic, so a packet counts once for each.
    #[serde(flatten)]
    pub counts: Counts,
    /// The sensors of every group.
    pub sensors: Vec<SensorSummary>,
    /// The rules in force.
    pub rules: RuleCounts,
    /// Alerts raised by bundled sensors.
    pub alerts: u64,
    /// What the sources delivered.
    pub capture: CaptureSummary,
    /// Each group's share of the counts.
    pub groups: Vec<GroupSummary>,
    /// Wall time since the first read.
    pub seconds: f64,
    /// CPU time of the whole process since the first read, user and system.
    pub cpu_seconds: f64,
    /// Wall time that loading and compiling the rules took.
    pub load_seconds: f64,
    /// The most memory that the process has had resident.
    pub peak_memory_bytes: u64,
    /// What the bundled sensors did, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bundled: Option<BundledSummary>,
}

/// What all the bundled sensors of a run did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BundledSummary {
    /// Their counters, which docs/limits.md explains.
    pub counters: BTreeMap<String, u64>,
    /// The rules with the most alerts, most first.
    pub top_alerts: Vec<TopAlert>,
}

/// A rule, and how often it has alerted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopAlert {
    /// The rule's generator.
    pub gid: u32,
    /// The rule's id.
    pub sid: u32,
    /// Its priority, of which 1 is the highest.
    pub priority: u8,
    /// Its message.
    pub message: String,
    /// Its alerts.
    pub alerts: u64,
}

/// Where packets went: `packets_in = packets_out + filtered + dropped + held`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Packets offered, including those that the kernel dropped before they could be read.
    pub packets_in: u64,
    /// Packets that a sink delivered.
    pub packets_out: u64,
    /// Packets left out on purpose.
    pub filtered: Reasons,
    /// Packets lost.
    pub dropped: Reasons,
    /// Packets still in buffers and queues. Zero once a run has ended.
    pub held: u64,
    /// Bytes read.
    pub bytes_in: u64,
    /// Bytes delivered.
    pub bytes_out: u64,
}

impl Counts {
    /// Packets left out on purpose, for any reason.
    pub fn total_filtered(&self) -> u64 {
        self.filtered.values().sum()
    }

    /// Packets lost, for any reason.
    pub fn total_dropped(&self) -> u64 {
        self.dropped.values().sum()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.packets_in += other.packets_in;
        self.packets_out += other.packets_out;
        self.held += other.held;
        self.bytes_in += other.bytes_in;
        self.bytes_out += other.bytes_out;
        tally(&mut self.filtered, other.filtered.iter().map(|(reason, n)| (reason.as_str(), *n)));
        tally(&mut self.dropped, other.dropped.iter().map(|(reason, n)| (reason.as_str(), *n)));
    }
}

pub(crate) fn tally<'a>(reasons: &mut Reasons, more: impl IntoIterator<Item = (&'a str, u64)>) {
    for (reason, count) in more {
        *reasons.entry(reason.to_owned()).or_default() += count;
    }
}

/// What the sources delivered, each packet counted once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CaptureSummary {
    /// Packets read.
    pub packets: u64,
    /// Their captured bytes.
    pub bytes: u64,
    /// Packets that the kernel dropped because Weir read too slowly.
    pub dropped: u64,
    /// Packets that `capture.bpf` left out. Those that the kernel leaves out are not counted.
    pub filtered: u64,
    /// Datagrams on a VXLAN port that were not VXLAN, and so held no packet.
    pub malformed: u64,
}

/// One group's counters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GroupSummary {
    /// The group's name.
    pub name: String,
    /// Where its packets went.
    #[serde(flatten)]
    pub counts: Counts,
    /// Flows in its table now.
    pub flows: u64,
    /// Things worth knowing that cost no packet, such as frames forwarded unparsed.
    pub events: BTreeMap<String, u64>,
    /// Bursts, by why their buffer was flushed.
    pub flushes: BTreeMap<String, u64>,
    /// The mean run of consecutive packets of one service, before buffering.
    pub mean_run_before: f64,
    /// The same, after buffering.
    pub mean_run_after: f64,
}

/// One sensor's counters and health.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SensorSummary {
    /// Packets delivered to it.
    pub packets: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Its group.
    pub group: String,
    /// Its name in that group.
    pub name: String,
    /// Its sink, such as `iface:eth2`.
    pub sink: String,
    /// Its share of new flows, relative to the others'.
    pub weight: u32,
    /// Whether it gets traffic.
    pub state: SensorState,
    /// Why it is down.
    pub faults: Vec<Fault>,
    /// Flows given to it so far.
    pub flows: u64,
    /// Those of them that are still in the flow table.
    pub live_flows: u64,
    /// Packets for it that its queue or its sink dropped.
    pub dropped: u64,
    /// Packets that it says it dropped itself. These were delivered, and count as out.
    pub reported_drops: u64,
    /// Memory waiting in its queue.
    pub queue_bytes: u64,
    /// The most that may wait there.
    pub queue_limit: u64,
    /// Whether some of its traffic is being shed because it cannot keep up.
    pub shedding: bool,
    /// Its process, if Weir supervises it and it is running.
    pub pid: Option<u32>,
    /// How often that process was started again.
    pub restarts: u64,
}

/// Whether a sensor gets traffic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SensorState {
    /// It gets new flows.
    #[default]
    Up,
    /// It keeps its established flows and gets no new ones.
    Draining,
    /// Its flows have gone to the others.
    Down,
}

impl fmt::Display for SensorState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Up => "up",
            Self::Draining => "draining",
            Self::Down => "down",
        })
    }
}

/// A reason for a sensor to be down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// Its link is down, or its ring has no reader.
    Link,
    /// Its process has ended, or does not capture yet.
    Process,
    /// Its TCP or HTTP probe fails.
    Probe,
    /// It takes no packets, its process is stopped, or it no longer answers when asked for its drop counter.
    Stalled,
    /// It has been losing most of its packets.
    Drops,
    /// Its sink reports an error, such as a full disk.
    Sink,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Link => "no link",
            Self::Process => "process not capturing",
            Self::Probe => "probe fails",
            Self::Stalled => "not answering",
            Self::Drops => "sustained drops",
            Self::Sink => "sink error",
        })
    }
}

/// What came of loading the rules.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleCounts {
    /// Rules in force.
    pub loaded: u64,
    /// Rules refused.
    pub failed: u64,
    /// Rules that can match a packet without payload, and so run in the splitter.
    pub header_only: u64,
}

/// One of the largest flows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    /// Its protocol and endpoints.
    pub flow: String,
    /// Its sensor, as `GROUP/NAME`.
    pub sensor: String,
    /// Its bytes so far, in both directions.
    pub bytes: u64,
    /// Whether the splitter has stopped forwarding it.
    pub shunted: bool,
}

/// How many alerts the engine remembers.
pub const LATEST_ALERTS: usize = 32;

/// One of the latest alerts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    /// Its EVE timestamp.
    pub time: String,
    /// The rule's id.
    pub sid: u64,
    /// The rule's message.
    pub message: String,
    /// The packet's sender.
    pub source: String,
    /// The packet's receiver.
    pub destination: String,
}

impl Alert {
    /// Reads an EVE record, if it is an alert.
    pub fn from_eve(record: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().chars().take(200).collect::<String>();
        let endpoint = |ip: &str, port: &str| match (text(&record[ip]), record[port].as_u64()) {
            (ip, Some(port)) if ip.contains(':') => format!("[{ip}]:{port}"),
            (ip, Some(port)) => format!("{ip}:{port}"),
            (ip, None) => ip,
        };
        Some(Self {
            sid: record["alert"]["signature_id"].as_u64()?,
            time: text(&record["timestamp"]),
            message: text(&record["alert"]["signature"]),
            source: endpoint("src_ip", "src_port"),
            destination: endpoint("dest_ip", "dest_port"),
        })
    }
}

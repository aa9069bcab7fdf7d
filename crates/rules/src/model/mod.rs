//! The rule model. Every spelling of an option is lowered to these few types, so the sensor knows no keywords.

mod buffer;
mod header;
mod search;
mod state;

pub use buffer::{AppProto, Buffer, BufferSet, Direction};
pub use header::{AddressSet, Endpoints, HeaderTest, NumberTest, PortSet};
pub use search::*;
pub use state::*;

/// One loaded rule, with its variables resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub action: Action,
    pub transport: Transport,
    /// The flow must be one of these protocols; empty for any. It includes what the rule's buffers imply.
    pub apps: Vec<AppProto>,
    /// Snort's `service`: on a flow of one of these protocols the ports are not tested. On any other flow they are.
    pub services: Vec<AppProto>,
    pub endpoints: Endpoints,
    pub flow: FlowTest,
    /// Tests of one packet's headers, `dsize` included.
    pub header_tests: Vec<HeaderTest>,
    /// All must hold. In a buffer that has several values, one value must pass the whole search.
    pub searches: Vec<Search>,
    /// How many [`Variable`]s the searches assign.
    pub variables: u8,
    /// Tests of what earlier packets left behind. All must hold.
    pub conditions: Vec<Condition>,
    /// What a match leaves behind.
    pub effects: Vec<Effect>,
    /// The rule's own thresholds, as threshold.config leaves them.
    pub thresholds: Vec<Threshold>,
    pub suppressions: Vec<Suppression>,
    pub no_alert: bool,
    pub info: Info,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    /// Also `drop` and `reject`, since the sensor is passive.
    #[default]
    Alert,
    Pass,
}

/// The protocol of the rule's header, below the application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    /// `ip`, and application protocols, which run over whatever they are found on.
    #[default]
    Any,
    Ipv4,
    Ipv6,
    Tcp,
    Udp,
    /// ICMP of either IP version.
    Icmp,
    /// Any other IP protocol, by number.
    Other(u8),
}

/// The `flow` option, and what the header's protocol adds to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlowTest {
    pub direction: Option<Direction>,
    /// `established` or `not_established`.
    pub established: Option<bool>,
    pub scope: Scope,
    /// `only_frag` or `no_frag`: whether the packet must have been reassembled from fragments.
    pub reassembled: Option<bool>,
}

/// What the payload searches of a TCP rule run over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// The sensor decides from the rule's options.
    #[default]
    Auto,
    /// `tcp-pkt`, `no_stream`.
    Packet,
    /// `tcp-stream`, `only_stream`.
    Stream,
}

/// What an alert says of its rule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info {
    pub gid: u32,
    pub sid: u32,
    pub rev: u32,
    pub msg: String,
    /// The classtype's description.
    pub category: String,
    pub priority: u8,
    /// Keys and values, in the rule's order.
    pub metadata: Vec<(String, String)>,
    pub target: Option<Side>,
}

/// One end of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Source,
    Destination,
}

//! Settings, as the configuration file spells them.

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

/// A buffer's number must fit a byte, beside that of the unbuffered path.
pub(crate) const MAX_BUFFERS: usize = 255;
const MAX_BUFFER_SIZE: ByteSize = ByteSize::mib(64);
pub(crate) const MAX_FLOWS: usize = 100_000_000;

/// All settings of one splitter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Which packets no sensor needs.
    pub filter: FilterConfig,
    /// Which sensor gets a flow.
    pub balance: BalanceConfig,
    /// How packets are collected into bursts.
    pub locality: LocalityConfig,
    /// Which flows are cut short.
    pub shunt: ShuntConfig,
    /// Which headers are removed on output.
    pub strip: StripConfig,
    /// The flow table.
    pub flows: FlowsConfig,
    /// What happens when a sensor falls behind.
    pub overload: OverloadConfig,
}

/// The `filter` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FilterConfig {
    /// What happens to packets without payload.
    pub mode: FilterMode,
    /// The longest that a bare ACK waits for a packet to replace it. `locality.timeout` bounds it too.
    #[serde(with = "humantime_serde")]
    pub ack_hold: Duration,
    /// Whether to remove the second copy that a mirror port makes.
    pub dedup: bool,
    /// How far apart two copies can be.
    #[serde(with = "humantime_serde")]
    pub dedup_window: Duration,
}

impl Default for FilterConfig {
    fn default() -> Self {
        FilterConfig {
            mode: FilterMode::Safe,
            ack_hold: Duration::from_millis(100),
            dedup: false,
            dedup_window: Duration::from_millis(5),
        }
    }
}

/// What happens to a packet without payload that no rule could match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FilterMode {
    /// Bare ACKs are merged. Everything else passes.
    Safe,
    /// It passes.
    Off,
    /// It is filtered, which breaks sensors that track connections.
    Stateless,
}

/// The `balance` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BalanceConfig {
    /// How a new flow's sensor is chosen.
    pub mode: BalanceMode,
    /// What is hashed.
    pub key: BalanceKey,
    /// Replaces CRC16 with SipHash under this secret, so that senders cannot craft collisions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// The longest that a fragment waits for the first of its datagram, which alone shows the flow.
    #[serde(with = "humantime_serde")]
    pub fragment_wait: Duration,
}

impl Default for BalanceConfig {
    fn default() -> Self {
        BalanceConfig {
            mode: BalanceMode::Hash,
            key: BalanceKey::FiveTuple,
            secret: None,
            fragment_wait: Duration::from_secs(5),
        }
    }
}

/// How a new flow's sensor is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BalanceMode {
    /// By its hash, the same on every machine.
    Hash,
    /// The sensor that has had the fewest packets lately, for its weight.
    LeastLoaded,
}

/// What is hashed, and so what stays together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BalanceKey {
    /// Addresses, ports and protocol: one conversation.
    FiveTuple,
    /// The two addresses: all that two hosts say to each other.
    IpPair,
    /// The address inside `HOME_NET`, or the pair if both or neither are.
    HomeHost,
}

/// The `locality` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LocalityConfig {
    /// How a port chooses a buffer.
    pub policy: LocalityPolicy,
    /// Which port that is.
    pub key: LocalityKey,
    /// Buffers per sensor.
    pub buffers: usize,
    /// The bytes at which a buffer is full.
    pub size: ByteSize,
    /// The longest that a packet waits.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Ports of protocols that announce other flows, and so must not fall behind them.
    pub unbuffered: Vec<u16>,
    /// The ports of each traffic type that the `td` policy gives a buffer of its own.
    pub types: BTreeMap<String, Vec<u16>>,
}

impl Default for LocalityConfig {
    fn default() -> Self {
        let types: [(&str, &[u16]); 4] = [
            ("web", &[80, 3128, 8000, 8080]),
            ("tls", &[443, 8443]),
            ("smb", &[139, 445]),
            ("mail", &[25, 110, 143, 465, 587, 993, 995]),
        ];
        LocalityConfig {
            policy: LocalityPolicy::Td,
            key: LocalityKey::Service,
            buffers: 16,
            size: ByteSize::mib(1),
            timeout: Duration::from_millis(100),
            unbuffered: vec![21, 53, 5060],
            types: types.into_iter().map(|(name, ports)| (name.to_owned(), ports.to_vec())).collect(),
        }
    }
}

/// How a port chooses a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LocalityPolicy {
    /// A buffer for each traffic type, and `d` over the rest.
    Td,
    /// A hash of one port.
    D,
    /// A hash of both ports.
    Sd,
    /// No buffers: packets leave in the order that they came.
    Off,
}

/// Which port chooses the buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LocalityKey {
    /// The service's, which both directions share.
    Service,
    /// Each packet's destination port, which reorders the two directions.
    Destination,
}

/// The `shunt` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShuntConfig {
    /// Whether to shunt flows of `protocols` after their handshake.
    pub encrypted: bool,
    /// The protocols that `encrypted` covers.
    pub protocols: Vec<Encrypted>,
    /// Shunt any flow after this many bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<ByteSize>,
    /// Shunt a flow once a packet matches this. The caller compiles it: see
    /// [`Splitter::set_shunt_filter`](crate::Splitter::set_shunt_filter).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bpf: Option<String>,
    /// Whether to report the true totals of each shunted flow when it ends.
    pub log: bool,
}

impl Default for ShuntConfig {
    fn default() -> Self {
        let protocols = vec![Encrypted::Tls, Encrypted::Quic, Encrypted::Ssh];
        ShuntConfig { encrypted: false, protocols, after: None, bpf: None, log: false }
    }
}

/// A protocol that a sensor cannot read after its handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Encrypted {
    /// SSL 3.0 to TLS 1.3.
    Tls,
    /// QUIC.
    Quic,
    /// SSH 2.
    Ssh,
}

/// The `strip` section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StripConfig {
    /// Whether to remove VLAN tags.
    pub vlan: bool,
    /// Whether to remove tunnels that carry Ethernet frames, as mirrors do: ERSPAN, VXLAN, Geneve and GRE.
    pub tunnels: bool,
}

/// The `flows` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlowsConfig {
    /// The most flows tracked. Past it, a new flow takes the place of an idle one.
    pub max: usize,
    /// How long a silent flow is remembered.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for FlowsConfig {
    fn default() -> Self {
        FlowsConfig { max: 1_500_000, timeout: Duration::from_secs(600) }
    }
}

/// The `overload` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OverloadConfig {
    /// Whether to shed on purpose. If not, an overloaded sensor loses whatever finds its queue full.
    pub shed: bool,
    /// The start of a flow that is never shed as a tail. If that is still too much, whole flows are refused.
    pub head: ByteSize,
}

impl Default for OverloadConfig {
    fn default() -> Self {
        OverloadConfig { shed: true, head: ByteSize::kib(4) }
    }
}

/// A setting that cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {reason}")]
pub struct ConfigError {
    /// The setting, such as `locality.buffers`.
    pub key: &'static str,
    /// What is wrong with it.
    pub reason: String,
}

impl Config {
    /// Finds the first setting that cannot work.
    pub fn validate(&self) -> Result<(), ConfigError> {
        let require = |holds: bool, key, reason: &str| match holds {
            true => Ok(()),
            false => Err(ConfigError { key, reason: reason.to_owned() }),
        };
        let Config { filter, balance, locality, flows, .. } = self;
        let second = Duration::from_secs(1);
        require(filter.ack_hold <= 60 * second, "filter.ack_hold", "must be at most 60s")?;
        require(filter.dedup_window <= second / 10, "filter.dedup_window", "must be at most 100ms")?;
        require(
            balance.mode == BalanceMode::Hash || balance.key == BalanceKey::FiveTuple,
            "balance.key",
            "least-loaded places each flow by itself, so it cannot keep hosts together: use balance.mode = \"hash\"",
        )?;
        require(
            balance.secret.as_ref().is_none_or(|secret| !secret.is_empty()),
            "balance.secret",
            "must not be empty",
        )?;
        require(balance.fragment_wait <= 60 * second, "balance.fragment_wait", "must be at most 60s")?;
        require(
            (1..=MAX_BUFFERS).contains(&locality.buffers),
            "locality.buffers",
            &format!("must be 1 to {MAX_BUFFERS}"),
        )?;
        require(
            (ByteSize(1)..=MAX_BUFFER_SIZE).contains(&locality.size),
            "locality.size",
            &format!("must be 1 B to {MAX_BUFFER_SIZE}"),
        )?;
        require(locality.timeout <= 60 * second, "locality.timeout", "must be at most 60s")?;
        let mut owners = BTreeMap::new();
        for (name, ports) in &locality.types {
            for port in ports {
                if let Some(other) = owners.insert(port, name).filter(|other| *other != name) {
                    require(false, "locality.types", &format!("port {port} is in both {other:?} and {name:?}"))?;
                }
            }
        }
        require((1..=MAX_FLOWS).contains(&flows.max), "flows.max", &format!("must be 1 to {MAX_FLOWS}"))?;
        require((second..=8 * 3600 * second).contains(&flows.timeout), "flows.timeout", "must be 1s to 8h")
    }
}

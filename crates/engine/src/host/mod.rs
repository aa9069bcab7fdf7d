//! Host mode: the rules are fitted to the machine that Weir runs on, and follow it as it changes.

mod sockets;
mod watch;

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use weir_rules::{RuleSet, Service};

pub(crate) use self::watch::Watch;
use crate::{Config, CpuShare, Error, Result};

/// What host mode may use unless `sensor.cpu_budget` says otherwise.
pub(crate) const DEFAULT_BUDGET: CpuShare = CpuShare(0.25);

/// The `[host]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HostConfig {
    /// Whether to guard this machine rather than a network.
    pub enabled: bool,
    /// Services that count as listening although no socket shows it, such as ports forwarded to a container.
    #[serde(deserialize_with = "services")]
    pub services: Vec<Service>,
    /// How often addresses and listeners are read.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// How long the rules of a listener that has gone are kept, since it may only be restarting.
    #[serde(with = "humantime_serde")]
    pub linger: Duration,
}

impl Default for HostConfig {
    fn default() -> Self {
        Self { enabled: false, services: Vec::new(), interval: Duration::from_secs(1), linger: Duration::from_secs(5) }
    }
}

fn services<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Service>, D::Error> {
    Vec::<String>::deserialize(deserializer)?
        .iter()
        .map(|name| name.parse().map_err(serde::de::Error::custom))
        .collect()
}

/// What the machine shows to the network at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Host {
    addresses: BTreeSet<IpAddr>,
    tcp: BTreeSet<u16>,
    udp: BTreeSet<u16>,
}

impl Host {
    /// Loopback counts only if it is captured.
    pub(crate) fn read(config: &Config) -> Result<Self> {
        let is_seen = |address: &IpAddr| !address.to_canonical().is_loopback() || sees_loopback(config);
        let interfaces = nix::ifaddrs::getifaddrs();
        let interfaces =
            interfaces.map_err(|error| Error::Failed(format!("cannot read this machine's addresses: {error}")))?;
        let addresses = interfaces.filter_map(|interface| {
            let address = interface.address?;
            let v4 = address.as_sockaddr_in().map(|it| IpAddr::from(it.ip()));
            v4.or_else(|| address.as_sockaddr_in6().map(|it| it.ip().into()))
        });
        let ports = |protocol| -> Result<_> {
            Ok(sockets::listeners(protocol)?.into_iter().filter(|it| is_seen(&it.ip())).map(|it| it.port()).collect())
        };
        let (tcp, udp) = (ports(sockets::Protocol::Tcp)?, ports(sockets::Protocol::Udp)?);
        Ok(Self { addresses: addresses.filter(is_seen).collect(), tcp, udp })
    }

    /// Loads the rules of `config` that concern this machine.
    pub(crate) fn load_rules(&self, config: &Config) -> Result<RuleSet> {
        let mut rules = config.rules.clone();
        // Without an address yet, as early in a boot, nothing is for us; but the rules must still load.
        let home = if self.addresses.is_empty() { "127.0.0.1".to_owned() } else { list(&self.addresses, ",") };
        rules.variables.entry("HOME_NET".into()).or_insert(format!("[{home}]"));
        let outside = if sees_loopback(config) { "any" } else { "!$HOME_NET" };
        rules.variables.entry("EXTERNAL_NET".into()).or_insert(outside.into());
        let listening = Service::on_ports(self.tcp.iter().copied(), self.udp.iter().copied());
        let all = RuleSet::load(&rules)?;
        let (count, set) = (all.rules().len(), all.for_host([&[listening], &config.host.services[..]].concat()));
        tracing::info!("host: {self}; {} of {count} rules apply", set.rules().len());
        Ok(set)
    }
}

fn sees_loopback(config: &Config) -> bool {
    config.capture.interfaces.iter().any(|name| name == "lo" || name == "any")
}

fn list<T: ToString>(items: &BTreeSet<T>, separator: &str) -> String {
    if items.is_empty() { "none".to_owned() } else { Vec::from_iter(items.iter().map(T::to_string)).join(separator) }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (addresses, tcp, udp) = (list(&self.addresses, " "), list(&self.tcp, " "), list(&self.udp, " "));
        write!(f, "addresses {addresses}; TCP listeners {tcp}; UDP listeners {udp}")
    }
}

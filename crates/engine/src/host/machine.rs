//! This machine's addresses and listeners, and the rules that concern them.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use weir_rules::{RuleSet, Service};

use super::sockets;
use crate::config::Config;
use crate::error::{Error, Result};

/// What the machine shows to the network at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Host {
    pub(super) addresses: BTreeSet<IpAddr>,
    pub(super) tcp: BTreeSet<u16>,
    pub(super) udp: BTreeSet<u16>,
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

    /// The `[rules]` table, with this machine as the home network.
    pub(crate) fn rules_config(&self, config: &Config) -> weir_rules::Config {
        let mut rules = config.rules.clone();
        // Without an address yet, as early in a boot, nothing is for us; but the rules must still load.
        let home = if self.addresses.is_empty() { "127.0.0.1".to_owned() } else { list(&self.addresses, ",") };
        rules.variables.entry("HOME_NET".into()).or_insert(format!("[{home}]"));
        let outside = if sees_loopback(config) { "any" } else { "!$HOME_NET" };
        rules.variables.entry("EXTERNAL_NET".into()).or_insert(outside.into());
        rules
    }

    /// Those of `all` that concern this machine.
    pub(crate) fn select_rules(&self, all: RuleSet, config: &Config) -> RuleSet {
        let listening = Service::on_ports(self.tcp.iter().copied(), self.udp.iter().copied());
        let count = all.rules().len();
        let set = all.for_host([&[listening], &config.host.services[..]].concat());
        tracing::info!("host: {self}; {} of {count} rules apply", set.rules().len());
        set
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

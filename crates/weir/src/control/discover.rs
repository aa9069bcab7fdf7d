//! Keeps a group's members in step with the addresses of a DNS name.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use weir_engine::DiscoverConfig;

use super::event::{Event, EventSender};

/// A failed look-up changes nothing: an outage of DNS must not take the sensors away.
pub(super) async fn run(group: String, config: DiscoverConfig, events: EventSender) {
    let mut failing = false;
    loop {
        match tokio::net::lookup_host(&config.name).await {
            Ok(addresses) => {
                failing = false;
                events.send(Event::Discovered(group.clone(), one_family(addresses.collect()))).await;
            }
            Err(error) if !std::mem::replace(&mut failing, true) => {
                tracing::warn!("group {group}: cannot resolve {}, so its members stay: {error}", config.name);
            }
            Err(_) => {}
        }
        tokio::time::sleep(config.refresh).await;
    }
}

/// A dual-stack sensor has two addresses, and would otherwise get two shares.
fn one_family(mut addresses: BTreeSet<SocketAddr>) -> BTreeSet<SocketAddr> {
    if addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.retain(SocketAddr::is_ipv4);
    }
    addresses
}

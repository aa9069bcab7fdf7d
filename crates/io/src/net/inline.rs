//! Joining two ports in the kernel.
//!
//! Each port gets an ingress filter that redirects every frame to the other. Unlike a bridge, that learns no
//! addresses and passes spanning tree, LACP and LLDP too. Captures see a frame before the filter takes it.

use std::io;

use super::interface::Interface;
use super::isolation;
use super::netlink::{self, Request};
use super::tc::{self, Filter, Hook};
use crate::error::{Error, Result};

// From <linux/pkt_cls.h> and <linux/tc_act/tc_mirred.h>.
const U32_SELECTOR: u16 = 5;
const U32_ACTIONS: u16 = 7;
const U32_TERMINAL: u8 = 1;
const ACTION_KIND: u16 = 1;
const ACTION_OPTIONS: u16 = 2;
const MIRRED_PARAMETERS: u16 = 2;
const EGRESS_REDIRECT: u32 = 1;

/// Its priority tells it from the operator's filters.
const REDIRECT: Filter = Filter { hook: Hook::Ingress, priority: 0xbe11 };
/// The filter has one entry, numbered from 1 to this.
const MAX_ENTRY: u32 = 0xfff;

// The settings that a port had before it was first joined, as bits of a number that the kernel keeps with the join.
const WAS_DOWN: u32 = 1;
const WAS_PROMISCUOUS: u32 = 2;
const HAD_GRO: u32 = 4;
const HAD_LRO: u32 = 8;

/// Makes every frame that arrives on one port leave by the other, until [`unjoin_ports`] or a reboot.
///
/// The join does not depend on this process, and joining again loses no frame. Both ports are switched on, made
/// promiscuous, and have GRO and LRO turned off. The host neither acts on what they receive nor sends on them.
pub fn join_ports(a: &str, b: &str) -> Result<()> {
    if a == b {
        return Err(Error::Invalid(format!("cannot join {a} to itself")));
    }
    let (a, b) = (Interface::open(a)?, Interface::open(b)?);
    for (from, to) in [(&a, &b), (&b, &a)] {
        let earlier_settings = isolation::note(from).map_or_else(|| settings(from), Ok)?;
        from.set_merging(false, false)?;
        redirect(from, to)?;
        // A link that carries a few frames of the host's is better than one that is cut.
        if let Err(error) = isolation::isolate(from, earlier_settings) {
            tracing::warn!("inline: {error}; the host may send frames of its own on {}", from.name());
        }
        // Last, because a port announces itself as it comes up.
        from.set_flag(libc::IFF_PROMISC | libc::IFF_UP, true)?;
    }
    Ok(())
}

/// Undoes [`join_ports`], in any process: each port gets back the settings that it had before it was first joined.
/// Ports that are not joined are left as they are.
pub fn unjoin_ports(a: &str, b: &str) -> Result<()> {
    for name in [a, b] {
        let port = Interface::open(name)?;
        let earlier_settings = isolation::note(&port).unwrap_or(0);
        let had = |setting| earlier_settings & setting != 0;
        if REDIRECT.remove(&port)? {
            port.set_flag(libc::IFF_PROMISC, had(WAS_PROMISCUOUS))?;
            port.set_merging(had(HAD_GRO), had(HAD_LRO))?;
            if had(WAS_DOWN) {
                port.set_up(false)?;
            }
            isolation::reconnect(&port)?;
        }
    }
    Ok(())
}

fn settings(port: &Interface) -> Result<u32> {
    let (link, offloads) = (port.link()?, port.offloads());
    let settings = [
        (WAS_DOWN, !link.has_flags(libc::IFF_UP)),
        (WAS_PROMISCUOUS, link.has_flags(libc::IFF_PROMISC)),
        (HAD_GRO, offloads.gro),
        (HAD_LRO, offloads.lro),
    ];
    Ok(settings.into_iter().filter_map(|(bit, is_set)| is_set.then_some(bit)).sum())
}

fn redirect(from: &Interface, to: &Interface) -> Result<()> {
    tc::add_hooks(from)?;
    // The entry is numbered after its destination. So if it exists, it is right, and is left alone. If not, one that
    // leads elsewhere may be in its way.
    match add_entry(from, to) {
        Err(error) if tc::has_kind(&error, io::ErrorKind::StorageFull) => Ok(()),
        Err(error) if tc::has_kind(&error, io::ErrorKind::AlreadyExists) => Ok(()),
        other => other.and_then(|()| REDIRECT.remove(from)).and_then(|_| add_entry(from, to)),
    }
}

fn add_entry(from: &Interface, to: &Interface) -> Result<()> {
    // A `struct tc_u32_sel` with one key, whose mask of zero matches everything.
    let mut selector = [0; 32];
    selector[0] = U32_TERMINAL;
    selector[2] = 1;
    let mirred = netlink::words(&[0, 0, tc::STOLEN, 0, 0, EGRESS_REDIRECT, to.index()?]);
    let action = |action: Request| {
        action.text(ACTION_KIND, "mirred").nest(ACTION_OPTIONS, |options| options.bytes(MIRRED_PARAMETERS, &mirred))
    };
    let options =
        |options: Request| options.bytes(U32_SELECTOR, &selector).nest(U32_ACTIONS, |actions| actions.nest(1, action));
    let entry = REDIRECT.request(from, libc::RTM_NEWTFILTER, netlink::CREATE, 1 + to.index()? % MAX_ENTRY)?;
    from.change(entry.text(libc::TCA_KIND, "u32").nest(libc::TCA_OPTIONS, options))
}

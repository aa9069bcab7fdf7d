//! Joining two ports in the kernel.
//!
//! Each port gets an ingress filter that redirects every frame to the other. Unlike a bridge, that learns no
//! addresses and passes spanning tree, LACP and LLDP too. Captures see a frame before the filter takes it.

use std::io;

use super::Interface;
use super::netlink::{self, Request};
use crate::error::{Error, Result};

// From <linux/pkt_sched.h>, <linux/pkt_cls.h> and <linux/tc_act/tc_mirred.h>.
const CLSACT_HANDLE: u32 = 0xffff_0000;
const CLSACT_PARENT: u32 = 0xffff_fff1;
const INGRESS: u32 = 0xffff_fff2;
const U32_SELECTOR: u16 = 5;
const U32_ACTIONS: u16 = 7;
const U32_TERMINAL: u8 = 1;
const ACTION_KIND: u16 = 1;
const ACTION_OPTIONS: u16 = 2;
const ACTION_STOLEN: u32 = 4;
const MIRRED_PARAMETERS: u16 = 2;
const EGRESS_REDIRECT: u32 = 1;

/// Tells our filter from the operator's, which run first if their priority is lower.
const PRIORITY: u32 = 0xbe11;
/// The filter has one entry, numbered from 1 to this.
const MAX_ENTRY: u32 = 0xfff;

/// Makes every frame that arrives on one port leave by the other, until [`unjoin_ports`] or a reboot.
///
/// The join does not depend on this process, and joining again loses no frame. Both ports are switched on, made
/// promiscuous, and have GRO and LRO turned off.
pub fn join_ports(a: &str, b: &str) -> Result<()> {
    if a == b {
        return Err(Error::Invalid(format!("cannot join {a} to itself")));
    }
    let (a, b) = (Interface::open(a)?, Interface::open(b)?);
    for (from, to) in [(&a, &b), (&b, &a)] {
        from.stop_merging()?;
        from.set_flag(libc::IFF_PROMISC | libc::IFF_UP, true)?;
        redirect(from, to)?;
    }
    Ok(())
}

/// Undoes [`join_ports`]. Ports that are not joined are left as they are.
pub fn unjoin_ports(a: &str, b: &str) -> Result<()> {
    for name in [a, b] {
        let port = Interface::open(name)?;
        match remove_filter(&port) {
            Err(error) if is(&error, io::ErrorKind::NotFound) || is(&error, io::ErrorKind::InvalidInput) => {}
            other => other.and_then(|()| port.set_flag(libc::IFF_PROMISC, false))?,
        }
    }
    Ok(())
}

fn redirect(from: &Interface, to: &Interface) -> Result<()> {
    let header = words(&[0, from.index()?, CLSACT_HANDLE, CLSACT_PARENT, 0]);
    match from.change(Request::new(libc::RTM_NEWQDISC, netlink::CREATE, &header).text(libc::TCA_KIND, "clsact")) {
        Err(error) if is(&error, io::ErrorKind::AlreadyExists) => {}
        other => other?,
    }
    // The entry is numbered after its destination. So if it exists, it is right, and is left alone. If not, one that
    // leads elsewhere may be in its way.
    match add_entry(from, to) {
        Err(error) if is(&error, io::ErrorKind::StorageFull) || is(&error, io::ErrorKind::AlreadyExists) => Ok(()),
        other => other.and_then(|()| remove_filter(from)).and_then(|()| add_entry(from, to)),
    }
}

fn remove_filter(port: &Interface) -> Result<()> {
    port.change(Request::new(libc::RTM_DELTFILTER, 0, &filter_header(port, 0)?))
}

fn add_entry(from: &Interface, to: &Interface) -> Result<()> {
    // A `struct tc_u32_sel` with one key, whose mask of zero matches everything.
    let mut selector = [0; 32];
    (selector[0], selector[2]) = (U32_TERMINAL, 1);
    let mirred = words(&[0, 0, ACTION_STOLEN, 0, 0, EGRESS_REDIRECT, to.index()?]);
    let action = |action: Request| {
        action.text(ACTION_KIND, "mirred").nest(ACTION_OPTIONS, |options| options.bytes(MIRRED_PARAMETERS, &mirred))
    };
    let header = filter_header(from, 1 + to.index()? % MAX_ENTRY)?;
    let filter = Request::new(libc::RTM_NEWTFILTER, netlink::CREATE, &header)
        .text(libc::TCA_KIND, "u32")
        .nest(libc::TCA_OPTIONS, |options| {
            options.bytes(U32_SELECTOR, &selector).nest(U32_ACTIONS, |actions| actions.nest(1, action))
        });
    from.change(filter)
}

/// A `struct tcmsg` for our ingress filter.
fn filter_header(port: &Interface, handle: u32) -> Result<Vec<u8>> {
    let every_protocol = u32::from((libc::ETH_P_ALL as u16).to_be());
    Ok(words(&[0, port.index()?, handle, INGRESS, PRIORITY << 16 | every_protocol]))
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

fn is(error: &Error, kind: io::ErrorKind) -> bool {
    matches!(error, Error::System { cause, .. } if cause.kind() == kind)
}

//! Virtual Ethernet pairs.

use std::os::fd::RawFd;

use super::interface::{Interface, check_name};
use super::isolation;
use super::netlink::{self, Request};
use crate::error::{Context, Error, Result};

// From <linux/veth.h> and <linux/if_link.h>.
const VETH_INFO_PEER: u16 = 1;
const IFLA_INET6_ADDR_GEN_MODE: u16 = 8;
const ADDR_GEN_MODE_NONE: u8 = 1;

/// Creates a pair of linked interfaces for packet sockets, both up. The host neither acts on what they carry nor
/// sends anything of its own on them.
///
/// A veth pair of the same names that is left from an earlier run is replaced.
pub fn create_veth(name: &str, peer: &str, mtu: u32) -> Result<()> {
    delete_link(name)?;
    add_pair(name, peer, None, mtu)?;
    let ready = [name, peer].into_iter().try_for_each(|end| isolate(end).and_then(|()| bring_up(end)));
    if ready.is_err() {
        delete_link(name)?;
    }
    ready
}

fn isolate(name: &str) -> Result<()> {
    let interface = Interface::open(name)?;
    // The filter knows the host's frames by this address, and udev replaces one that was never set.
    if let Some(address) = interface.mac()? {
        interface.change(interface.link_request().bytes(libc::IFLA_ADDRESS, &address.0))?;
    }
    isolation::isolate(&interface, 0).map_err(|error| match error {
        Error::System { cause, .. } => Error::System {
            what: format!("cannot keep the host off {name}, which takes the kernel modules sch_ingress and cls_bpf"),
            cause,
        },
        other => other,
    })
}

/// Deletes a veth interface and its peer, if it exists. Any other kind of interface is refused.
pub fn delete_link(name: &str) -> Result<()> {
    let interface = match Interface::open(name) {
        Err(Error::NoInterface(_)) => return Ok(()),
        other => other?,
    };
    if !interface.link()?.is_veth() {
        return Err(Error::Invalid(format!("{name} already exists and is not a veth interface")));
    }
    interface.change(Request::new(libc::RTM_DELLINK, 0, &netlink::link_header(0, 0)).text(libc::IFLA_IFNAME, name))
}

/// Creates the pair, still down, with the peer in the namespace `peer_namespace` if there is one.
pub(super) fn add_pair(name: &str, peer: &str, peer_namespace: Option<RawFd>, mtu: u32) -> Result<()> {
    [name, peer].into_iter().try_for_each(check_name)?;
    let header = netlink::link_header(0, 0);
    let end = |request: Request, name| request.text(libc::IFLA_IFNAME, name).number(libc::IFLA_MTU, mtu);
    let far_end = |request: Request| match peer_namespace {
        Some(fd) => end(request.raw(&header), peer).number(libc::IFLA_NET_NS_FD, fd as u32),
        None => end(request.raw(&header), peer),
    };
    end(Request::new(libc::RTM_NEWLINK, netlink::CREATE, &header), name)
        .nest(libc::IFLA_LINKINFO, |info| {
            info.text(libc::IFLA_INFO_KIND, "veth")
                .nest(libc::IFLA_INFO_DATA, |data| data.nest(VETH_INFO_PEER, far_end))
        })
        .send()
        .needs("CAP_NET_ADMIN", format_args!("cannot create the veth pair {name} and {peer}"))
}

/// Switches an interface on without a link-local IPv6 address, whose announcements a sensor would see.
pub(super) fn bring_up(name: &str) -> Result<()> {
    let interface = Interface::open(name)?;
    let no_address = interface.link_request().nest(libc::IFLA_AF_SPEC, |families| {
        families.nest(libc::AF_INET6 as u16, |ipv6| ipv6.bytes(IFLA_INET6_ADDR_GEN_MODE, &[ADDR_GEN_MODE_NONE]))
    });
    // This fails only where there is no IPv6 to silence, or for a reason that the next step reports.
    interface.change(no_address).ok();
    interface.set_up(true)
}

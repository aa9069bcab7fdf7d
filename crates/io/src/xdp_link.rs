//! An interface as AF_XDP sockets need to know it.

use weir_kernel::xdp::Link;

use crate::error::Result;
use crate::net::Interface;

/// A driver that does not report its queues has one.
pub(crate) fn xdp_link(interface: &Interface) -> Result<Link> {
    let queues = interface.receive_queues().map_or(1, |queues| queues.count);
    Ok(Link::new(interface.index()?, interface.mtu()?, queues))
}

//! The counters of the queueing discipline that a sink's frames pass; see tc(8).

use std::fs::File;
use std::io;
use std::net::IpAddr;

use super::interface::family_and_octets;
use super::netlink::{self, Link, Request};
use super::tc;

// From <linux/pkt_sched.h> and <linux/gen_stats.h>.
const ROOT: u32 = u32::MAX;
const STATS_QUEUE: u16 = 3;
/// The length of `struct rtmsg`.
const ROUTE_HEADER_LEN: usize = 12;

/// The kinds that have no children and drop only the frame being sent, for which its sender gets an error.
const REPORT_EVERY_DROP: [&[u8]; 5] = [b"noqueue\0", b"noop\0", b"pfifo\0", b"bfifo\0", b"pfifo_fast\0"];

/// Where frames leave.
pub(crate) enum Egress {
    /// By the interface of this name.
    Interface(String),
    /// By whichever interface leads to this address, for packets with this mark.
    Route(IpAddr, u32),
}

/// Reads the root qdisc of an [`Egress`], in the namespace in which it was opened.
pub(crate) struct QdiscReader {
    kernel: File,
    egress: Egress,
}

/// The state of a root qdisc, with that of its children.
#[derive(Clone, Copy)]
pub(crate) struct Qdisc {
    pub(crate) interface: u32,
    pub(crate) handle: u32,
    /// The frames in it now.
    pub(crate) length: u32,
    /// The frames that it has dropped. The count wraps.
    pub(crate) drops: u32,
}

impl QdiscReader {
    pub(crate) fn open(egress: Egress) -> io::Result<Self> {
        Ok(Self { kernel: netlink::connect()?, egress })
    }

    /// The qdisc, if there is one that can drop a frame after it has told the sender that all is well.
    pub(crate) fn read(&self) -> Option<Qdisc> {
        let interface = self.interface_index().ok()?;
        let header = netlink::words(&[0, interface, 0, ROOT, 0]);
        let answer = Request::new(libc::RTM_GETQDISC, libc::NLM_F_ECHO, &header).ask(&self.kernel).ok()?;
        let (header, attributes) = answer.split_at_checked(tc::HEADER_LEN)?;
        if REPORT_EVERY_DROP.contains(&netlink::find(attributes, libc::TCA_KIND)) {
            return None;
        }
        // A `struct gnet_stats_queue`, which starts with the length in frames, that in bytes, and the drops.
        let queue = netlink::find(netlink::find(attributes, libc::TCA_STATS2), STATS_QUEUE);
        let (length, drops) = (netlink::number(queue), netlink::number(queue.get(8..)?));
        Some(Qdisc { interface, handle: netlink::number(&header[8..]), length, drops })
    }

    fn interface_index(&self) -> io::Result<u32> {
        match &self.egress {
            Egress::Interface(name) => Ok(Link::query(&self.kernel, name)?.index()),
            Egress::Route(address, mark) => {
                let (family, octets) = family_and_octets(*address);
                let mut header = [0; ROUTE_HEADER_LEN];
                header[..2].copy_from_slice(&[family, 8 * octets.len() as u8]);
                let request = Request::new(libc::RTM_GETROUTE, 0, &header).bytes(libc::RTA_DST, &octets);
                let answer = request.number(libc::RTA_MARK, *mark).ask(&self.kernel)?;
                Ok(netlink::number(netlink::find(answer.get(ROUTE_HEADER_LEN..).unwrap_or_default(), libc::RTA_OIF)))
            }
        }
    }
}

//! Traffic-control filters on an interface; see tc(8) and tc-bpf(8).
//!
//! Packet sockets see a frame before the ingress filters do, and after the egress filters have passed it.

use std::io;

use libc::sock_filter;

use super::interface::Interface;
use super::netlink::{self, Request};
use crate::error::{Error, Result};

// From <linux/pkt_sched.h> and <linux/pkt_cls.h>.
const CLSACT_HANDLE: u32 = 0xffff_0000;
const CLSACT_PARENT: u32 = 0xffff_fff1;
const BPF_CLASSID: u16 = 3;
const BPF_OPS_LEN: u16 = 4;
const BPF_OPS: u16 = 5;
const BPF_FLAGS: u16 = 8;
const BPF_DIRECT_ACTION: u32 = 1;
/// The length of `struct tcmsg`.
pub(super) const HEADER_LEN: usize = 20;

/// The verdict that leaves a frame to the next filter.
pub(super) const CONTINUE: u32 = u32::MAX;
/// The verdict that ends a frame's way through the kernel without counting it as dropped.
pub(super) const STOLEN: u32 = 4;

/// Where on an interface a filter runs.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(super) enum Hook {
    Ingress = 0xffff_fff2,
    Egress = 0xffff_fff3,
}

/// One filter's place. Filters of a lower priority run first.
#[derive(Clone, Copy)]
pub(super) struct Filter {
    pub(super) hook: Hook,
    pub(super) priority: u16,
}

/// Gives an interface both hooks, and says whether it has them: an `ingress` qdisc that is there already has one.
pub(super) fn add_hooks(interface: &Interface) -> Result<bool> {
    let header = netlink::words(&[0, interface.index()?, CLSACT_HANDLE, CLSACT_PARENT, 0]);
    let add = |flags| interface.change(Request::new(libc::RTM_NEWQDISC, flags, &header).text(libc::TCA_KIND, "clsact"));
    match add(netlink::CREATE) {
        // Changing a qdisc to what it is succeeds, and changing its kind does not.
        Err(error) if has_kind(&error, io::ErrorKind::AlreadyExists) => Ok(add(0).is_ok()),
        other => other.map(|()| true),
    }
}

impl Filter {
    /// A request about this filter's entry `handle`, or about all of them if that is 0.
    pub(super) fn request(self, interface: &Interface, kind: u16, flags: i32, handle: u32) -> Result<Request> {
        let info = u32::from(self.priority) << 16 | u32::from((libc::ETH_P_ALL as u16).to_be());
        Ok(Request::new(kind, flags, &netlink::words(&[0, interface.index()?, handle, self.hook as u32, info])))
    }

    /// Makes this filter a classic BPF program that returns verdicts, in one step if it exists. The kernel keeps
    /// `note` with it, as a class id that no verdict uses.
    pub(super) fn set_program(self, interface: &Interface, program: &[sock_filter], note: u32) -> Result<()> {
        let encode = |op: &sock_filter| [&op.code.to_ne_bytes()[..], &[op.jt, op.jf], &op.k.to_ne_bytes()].concat();
        let options = |options: Request| {
            options
                .bytes(BPF_OPS_LEN, &(program.len() as u16).to_ne_bytes())
                .bytes(BPF_OPS, &program.iter().flat_map(encode).collect::<Vec<u8>>())
                .number(BPF_FLAGS, BPF_DIRECT_ACTION)
                .number(BPF_CLASSID, note)
        };
        let request = self.request(interface, libc::RTM_NEWTFILTER, libc::NLM_F_CREATE | libc::NLM_F_REPLACE, 1)?;
        interface.change(request.text(libc::TCA_KIND, "bpf").nest(libc::TCA_OPTIONS, options))
    }

    /// The note given to [`set_program`](Self::set_program), if the filter exists.
    pub(super) fn note(self, interface: &Interface) -> Option<u32> {
        let answer = self.request(interface, libc::RTM_GETTFILTER, 0, 1).ok()?.ask(&interface.kernel).ok()?;
        let options = netlink::find(answer.get(HEADER_LEN..)?, libc::TCA_OPTIONS);
        Some(netlink::number(netlink::find(options, BPF_CLASSID)))
    }

    /// Removes the filter, and says whether there was one.
    pub(super) fn remove(self, interface: &Interface) -> Result<bool> {
        match interface.change(self.request(interface, libc::RTM_DELTFILTER, 0, 0)?) {
            // The second is the answer where there are no hooks.
            Err(error) if has_kind(&error, io::ErrorKind::NotFound) => Ok(false),
            Err(error) if has_kind(&error, io::ErrorKind::InvalidInput) => Ok(false),
            other => other.map(|()| true),
        }
    }
}

pub(super) fn has_kind(error: &Error, kind: io::ErrorKind) -> bool {
    matches!(error, Error::System { cause, .. } if cause.kind() == kind)
}

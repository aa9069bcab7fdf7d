//! The program with which the kernel chooses the frames for a capture.

use std::io;
use std::os::fd::AsFd;

use libc::sock_filter;
use weir_kernel::ShuntFilter;

use super::assembler::{self, Assembler};
use super::config::Direction;
use crate::{mark, socket};

/// A program that takes no frame.
pub(super) const NOTHING: [sock_filter; 1] = [sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: 0 }];

/// Refuses the frames that Weir sends, and those going the wrong way. The rest are up to `selection`.
pub(super) fn program(
    direction: Direction,
    is_loopback: bool,
    selection: Option<Vec<sock_filter>>,
) -> Vec<sock_filter> {
    let mut code = Assembler::default();
    // On loopback every frame goes out and then comes in, so the second sighting stands for both.
    let outgoing = if is_loopback || direction == Direction::In { "refuse" } else { "sent here" };
    if is_loopback || direction != Direction::In {
        mark::needed_by_capture();
    }
    code.load_ancillary(libc::SKF_AD_PKTTYPE).jump_on(&[libc::PACKET_OUTGOING.into()], outgoing);
    code.jump(if is_loopback { "sent here" } else { "select" });
    code.label("sent here")
        .load_ancillary(libc::SKF_AD_MARK)
        .jump_on(&[mark::raw(), mark::VXLAN], "refuse")
        .jump("select");
    code.label("refuse").return_value(0);
    code.label("select");
    if selection.is_none() {
        code.return_value(u32::MAX);
    }
    [code.finish(), selection.unwrap_or_default()].concat()
}

pub(super) fn attach(socket: impl AsFd, program: &[sock_filter]) -> io::Result<()> {
    socket::set(socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &assembler::as_option(program))
}

/// What a capture's socket is to be given.
pub(super) enum Filter {
    Classic(Vec<sock_filter>),
    /// The same selection, followed by the kernel's shunt.
    Shunting(ShuntFilter),
}

impl Filter {
    pub(super) fn attach(&self, socket: impl AsFd) -> io::Result<()> {
        match self {
            Self::Classic(program) => attach(socket, program),
            Self::Shunting(filter) => filter.attach(socket),
        }
    }
}

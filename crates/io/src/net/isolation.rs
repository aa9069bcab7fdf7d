//! Cutting an interface off from the host's own network stack.
//!
//! Mirrored traffic is other hosts' business. Left to itself, Linux takes a default route from a router advertisement
//! on any interface, and answers ARP and IP for any of its addresses there. It also announces the interface with MLD,
//! neighbour solicitations and router solicitations, which a sensor or an inline link would then carry.
//!
//! Two filters stop both for every protocol. Unlike settings under `/proc/sys`, they can be made in a container or a
//! hardened service, and no network manager sets them back.

use libc::{BPF_ABS, BPF_H, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::interface::{Interface, MacAddr};
use super::tc::{self, Filter, Hook};
use crate::error::{Error, Result};

/// After the operator's filters, and after the redirect of an inline port.
const TO_HOST: Filter = Filter { hook: Hook::Ingress, priority: 0xbe12 };
const FROM_HOST: Filter = Filter { hook: Hook::Egress, priority: 0xbe13 };

/// Keeps every frame that arrives from the host's protocols, and discards the frames that the host sends from the
/// interface's own address. Packet sockets still see all that arrives, and can send from any other address.
///
/// The kernel keeps `note` for as long as the isolation lasts, which may be longer than this process.
pub(super) fn isolate(interface: &Interface, note: u32) -> Result<()> {
    let has_egress_hook = tc::add_hooks(interface)?;
    TO_HOST.set_program(interface, &[instruction(BPF_RET, tc::STOLEN, 0)], note)?;
    if !has_egress_hook {
        return Err(Error::Invalid(format!("{} has an `ingress` qdisc, where `clsact` is needed", interface.name())));
    }
    match interface.mac()? {
        Some(address) => FROM_HOST.set_program(interface, &discard_from(address), 0),
        None => Ok(()),
    }
}

/// The note of an interface that is isolated.
pub(super) fn note(interface: &Interface) -> Option<u32> {
    TO_HOST.note(interface)
}

/// Undoes [`isolate`].
pub(super) fn reconnect(interface: &Interface) -> Result<()> {
    FROM_HOST.remove(interface)?;
    TO_HOST.remove(interface).map(drop)
}

fn discard_from(MacAddr([a, b, c, d, e, f]): MacAddr) -> [sock_filter; 6] {
    [
        instruction(BPF_LD | BPF_W | BPF_ABS, 6, 0),
        instruction(BPF_JMP | BPF_JEQ, u32::from_be_bytes([a, b, c, d]), 3),
        instruction(BPF_LD | BPF_H | BPF_ABS, 10, 0),
        instruction(BPF_JMP | BPF_JEQ, u16::from_be_bytes([e, f]).into(), 1),
        instruction(BPF_RET, tc::STOLEN, 0),
        instruction(BPF_RET, tc::CONTINUE, 0),
    ]
}

fn instruction(code: u32, k: u32, skip_if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k }
}

//! Sharing an interface between capture threads.
//!
//! The kernel's own hash reads ports, which fragments lack and which differ between the two directions of a VXLAN
//! or Geneve tunnel. Ours reads only the outermost pair of addresses, which every piece of a flow has in common. An
//! ICMP error is hashed by the pair that it quotes.

use std::io;
use std::os::fd::AsFd;

use libc::{BPF_ADD, BPF_AND, BPF_B, BPF_H, BPF_IMM, BPF_JGE, BPF_JSET, BPF_LD, BPF_LDX, BPF_MEM, BPF_MUL};
use libc::{BPF_RSH, BPF_ST, BPF_W, BPF_X, SOL_PACKET, sock_filter};
use weir_packet::{LinkType, protocol};

use super::assembler::{self, Assembler};
use crate::socket;

/// The kernel's default limit on a group.
pub(super) const MAX_THREADS: usize = 256;

/// VLAN tags, and then MPLS labels, that are looked through. Frames with more go to the first thread.
const MAX_TAGS: usize = 4;
const MAX_LABELS: usize = 6;

/// Makes one group of `sockets`. The same traffic goes to the same position in every group.
pub(super) fn join(sockets: &[impl AsFd], link: LinkType) -> io::Result<()> {
    let [first, others @ ..] = sockets else { return Ok(()) };
    let mode = libc::PACKET_FANOUT_CBPF << 16;
    socket::set(first, SOL_PACKET, libc::PACKET_FANOUT, &(mode | libc::PACKET_FANOUT_FLAG_UNIQUEID << 16))?;
    let id = socket::get::<u32>(first, SOL_PACKET, libc::PACKET_FANOUT)? & 0xffff;
    others.iter().try_for_each(|other| socket::set(other, SOL_PACKET, libc::PACKET_FANOUT, &(mode | id)))?;
    socket::set(first, SOL_PACKET, libc::PACKET_FANOUT_DATA, &assembler::as_option(&program(link)))
}

/// Throughout, `X` is the offset of the header being read.
fn program(link: LinkType) -> Vec<sock_filter> {
    let mut code = Assembler::default();
    code.emit(BPF_LDX | BPF_IMM, 0);
    if link == LinkType::ETHERNET {
        find_ip(&mut code);
    }
    code.label("ip").load(BPF_B, 0).compute(BPF_RSH, 4).jump_on(&[4], "v4").jump_on(&[6], "v6").return_value(0);

    code.label("v4").load(BPF_H, 6).jump_if(BPF_JSET, 0x3fff, "hash v4");
    code.load(BPF_B, 9).jump_on(&[protocol::ICMP.into()], "icmp").jump("hash v4");
    // Errors are sent without IP options.
    code.label("icmp").load(BPF_B, 20).jump_on(&[3, 4, 5, 11, 12], "quote").jump("hash v4");
    code.label("quote").skip(20 + 8);
    hash_words(code.label("hash v4"), 12..20);

    code.label("v6").load(BPF_B, 6).jump_on(&[protocol::ICMPV6.into()], "icmp").jump("hash v6");
    code.label("icmp").load(BPF_B, 40).jump_if(BPF_JGE, 128, "hash v6").skip(40 + 8);
    hash_words(code.label("hash v6"), 8..40);
    code.finish()
}

/// Moves `X` past the link's headers and jumps to "ip".
fn find_ip(code: &mut Assembler) {
    // A received frame is shown from after its Ethernet header, and a sent one from its start.
    code.load_fact(libc::SKF_AD_PKTTYPE).jump_on(&[libc::PACKET_OUTGOING.into()], "sent");
    code.load_fact(libc::SKF_AD_PROTOCOL).jump("ethertype");
    code.label("sent").load(BPF_H, 12).emit(BPF_LDX | BPF_IMM, 14);
    code.label("ethertype");
    for _ in 0..MAX_TAGS {
        code.jump_on(&[0x8100, 0x88a8, 0x9100], "tag").jump("untagged");
        code.label("tag").load(BPF_H, 2).emit(BPF_ST, 0).skip(4).emit(BPF_LD | BPF_MEM, 0);
    }
    code.label("untagged").jump_on(&[0x0800, 0x86dd], "ip").jump_on(&[0x8847, 0x8848], "label");
    code.jump_on(&[0x8864], "pppoe").return_value(0);
    code.label("pppoe").skip(8).jump("ip");
    for _ in 0..MAX_LABELS {
        code.label("label").load(BPF_B, 2).compute(BPF_AND, 1).jump_on(&[1], "bottom").skip(4);
    }
    code.return_value(0).label("bottom").skip(4);
}

/// Returns a hash of the sum of the words at `offsets`, which is the same when source and destination change places.
fn hash_words(code: &mut Assembler, offsets: std::ops::Range<u32>) {
    let slots = 0..offsets.len() as u32 / 4;
    for slot in slots.clone() {
        code.load(BPF_W, offsets.start + 4 * slot).emit(BPF_ST, slot);
    }
    code.emit(BPF_LD | BPF_IMM, 0);
    for slot in slots {
        code.emit(BPF_LDX | BPF_MEM, slot).compute(BPF_ADD | BPF_X, 0);
    }
    // The kernel takes the result modulo the number of threads, so the low bits must depend on all the others.
    code.compute(BPF_MUL, 0x9e37_79b1).compute(BPF_RSH, 16).return_a();
}

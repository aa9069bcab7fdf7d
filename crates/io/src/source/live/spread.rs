//! The classic BPF program that chooses a frame's capture thread.
//!
//! The kernel's own hash reads ports, which fragments lack and which differ between the two directions of a VXLAN
//! or Geneve tunnel. Ours reads only a pair of addresses, which every piece of a flow has in common: the pair inside
//! the outermost tunnel, or else the only one. An ICMP error is hashed by the pair that it quotes, and Teredo by the
//! pair that it carries.
//!
//! The later fragments of a tunnel's packet do not show the inner pair. So a tunnel that has been seen in fragments
//! is hashed by its outer pair from then on.
//!
//! Throughout, `X` is the offset of the header being read.

use libc::{BPF_ADD, BPF_AND, BPF_B, BPF_H, BPF_IMM, BPF_JGE, BPF_JSET, BPF_LD, BPF_LDX, BPF_LSH, BPF_MEM, BPF_MUL};
use libc::{BPF_OR, BPF_RSH, BPF_STX, BPF_SUB, BPF_W, BPF_X, sock_filter};
use weir_packet::tunnels::{GENEVE_PORT, TEREDO_PREFIX, VXLAN_PORT};
use weir_packet::{Address, FlowKey, Frame, LinkType, Packet, Tunnel, protocol};

use super::assembler::Assembler;

/// VLAN tags, and then MPLS labels, that are looked through. Frames with more go to the first thread.
const MAX_TAGS: usize = 4;
const MAX_LABELS: usize = 6;
/// Tunnels that are hashed by their outer pair one by one. With more, all are.
pub(super) const MAX_FRAGMENTING: usize = 64;

const MULTIPLIER: u32 = 0x9e37_79b1;

/// Scratch words. The first eight hold addresses while they are added up.
const SAVED: u32 = 0;
const HASH: u32 = 8;
const OUTER_HASH: u32 = 9;
const IP_START: u32 = 10;
const IS_FRAGMENT: u32 = 11;

/// A program for `PACKET_FANOUT`. `fragmenting` holds the results of [`fragmenting_tunnel`] so far.
pub(super) fn for_fanout(link: LinkType, fragmenting: &[u32]) -> Vec<sock_filter> {
    let mut code = start();
    if link == LinkType::ETHERNET {
        // A received frame is shown from after its Ethernet header, and a sent one from its start.
        code.load_ancillary(libc::SKF_AD_PKTTYPE).jump_on(&[libc::PACKET_OUTGOING.into()], "ethernet");
        code.load_ancillary(libc::SKF_AD_PROTOCOL).jump("ethertype");
        find_ip(&mut code);
    }
    hash_addresses(&mut code);
    if fragmenting.len() <= MAX_FRAGMENTING {
        code.jump_on(fragmenting, "whole").jump("open").label("whole").return_a();
        hash_inner_addresses(code.label("open"));
    }
    code.label("fragment").label("done").recall(HASH).return_a();
    code.finish()
}

/// A program with the result that [`weir_kernel::xdp::receive`] asks for.
pub(super) fn for_xdp() -> Vec<sock_filter> {
    let mut code = start();
    find_ip(&mut code);
    hash_addresses(&mut code);
    hash_inner_addresses(code.compute(BPF_AND, 0x7fff).compute(BPF_LSH, 16).keep(OUTER_HASH));
    code.label("done").recall(HASH).jump("combine");
    code.label("fragment").emit(BPF_LD | BPF_IMM, 1 << 31);
    code.label("combine").emit(BPF_LDX | BPF_MEM, OUTER_HASH).compute(BPF_OR | BPF_X, 0).return_a();
    code.finish()
}

/// If this is the first fragment of a tunnel's packet, the hash of the tunnel's addresses, and those addresses.
#[inline]
pub(super) fn fragmenting_tunnel(frame: &Frame<'_>) -> Option<(u32, [Address; 2])> {
    let packet = Packet::decode(*frame);
    if !packet.is_fragment() || packet.tunnel_depth() > 0 {
        return None;
    }
    let tunnel = packet.through_first_fragment().tunnel()?;
    let addresses = [packet.src(), packet.dst()];
    let is_opened = !matches!(tunnel, Tunnel::Gtp | Tunnel::Teredo);
    is_opened.then(|| (hash(addresses, packet.is_ipv6()), addresses))
}

/// Which of `threads` capture threads gets a flow that is in no tunnel.
pub fn capture_thread_of(flow: &FlowKey, threads: usize) -> usize {
    hash(flow.addresses, flow.ipv6) as usize % threads
}

/// What [`hash_addresses`] computes.
fn hash(addresses: [Address; 2], ipv6: bool) -> u32 {
    let words =
        addresses.into_iter().flat_map(|address| (0..if ipv6 { 4 } else { 1 }).map(move |n| address.0 >> (32 * n)));
    words.fold(0u32, |sum, word| sum.wrapping_add(word as u32)).wrapping_mul(MULTIPLIER) >> 16
}

fn start() -> Assembler {
    let mut code = Assembler::default();
    code.emit(BPF_LD | BPF_IMM, 0).keep(HASH).keep(OUTER_HASH).keep(IS_FRAGMENT).index_from_a();
    code
}

/// Moves `X` from "ethernet", or from "ethertype" with that in `A`, to an IP header. Without one it goes to "done".
fn find_ip(code: &mut Assembler) {
    code.label("ethernet").load(BPF_H, 12).keep(SAVED).skip(14).recall(SAVED).label("ethertype");
    for _ in 0..MAX_TAGS {
        code.jump_on(&[0x8100, 0x88a8, 0x9100], "tag").jump("untagged");
        code.label("tag").load(BPF_H, 2).keep(SAVED).skip(4).recall(SAVED);
    }
    code.label("untagged").jump_on(&[0x0800, 0x86dd], "ip").jump_on(&[0x8847, 0x8848], "label");
    code.jump_on(&[0x8864], "pppoe").jump("done");
    code.label("pppoe").skip(8).jump("ip");
    for _ in 0..MAX_LABELS {
        code.label("label").load(BPF_B, 2).compute(BPF_AND, 1).jump_on(&[1], "bottom").skip(4);
    }
    code.jump("done").label("bottom").skip(4);
}

/// Leaves the hash of the IP header at `X` in `A` and in `HASH`, and the header's offset in `IP_START`.
fn hash_addresses(code: &mut Assembler) {
    code.label("ip").emit(BPF_STX, IP_START);
    code.load(BPF_B, 0).compute(BPF_RSH, 4).jump_on(&[4], "v4").jump_on(&[6], "v6").jump("done");

    code.label("v4").load(BPF_H, 6).jump_if(BPF_JSET, 0x3fff, "hash v4");
    code.load(BPF_B, 9).jump_on(&[protocol::ICMP.into()], "icmp");
    teredo(code.jump_on(&[protocol::UDP.into()], "teredo").jump("hash v4").label("teredo"));
    // Errors are sent without IP options.
    code.label("icmp").load(BPF_B, 20).jump_on(&[3, 4, 5, 11, 12], "quote").jump("hash v4");
    // An error that is too short to quote a header belongs to the pair that exchanges it.
    code.label("quote").load(BPF_H, 2).jump_if(BPF_JGE, 20 + 8 + 20, "header").jump("hash v4");
    code.label("header").load(BPF_B, 20 + 8).compute(BPF_RSH, 4).jump_on(&[4], "quoted").jump("hash v4");
    code.label("quoted").skip(20 + 8);
    add_words(code.label("hash v4"), 12..20).jump("mix");

    code.label("v6").load(BPF_B, 6).jump_on(&[protocol::ICMPV6.into()], "icmp").jump("hash v6");
    code.label("icmp").load(BPF_B, 40).jump_if(BPF_JGE, 128, "hash v6");
    code.load(BPF_H, 4).jump_if(BPF_JGE, 8 + 40, "header").jump("hash v6");
    code.label("header").load(BPF_B, 40 + 8).compute(BPF_RSH, 4).jump_on(&[6], "quoted").jump("hash v6");
    code.label("quoted").skip(40 + 8);
    add_words(code.label("hash v6"), 8..40);
    // The kernel takes the result modulo the number of threads, so the low bits must depend on all the others.
    code.label("mix").compute(BPF_MUL, MULTIPLIER).compute(BPF_RSH, 16).keep(HASH);
}

/// Goes on at "v6" if the datagram at `X` is Teredo's, and otherwise at "hash v4". One Teredo flow passes between
/// several outer pairs, on any ports, and is told by its inner addresses (RFC 4380 §2.6).
fn teredo(code: &mut Assembler) {
    const PAYLOAD: u32 = 20 + 8;
    code.load(BPF_B, 0).jump_on(&[0x45], "no options").jump("hash v4").label("no options");
    // A server puts an origin indication first, which starts with two zeroes (§5.1.1).
    for inner in [PAYLOAD, PAYLOAD + 8] {
        code.load(BPF_H, 2).jump_if(BPF_JGE, inner + 40, "long").jump("hash v4");
        code.label("long").load(BPF_B, inner).compute(BPF_RSH, 4).jump_on(&[6], "version");
        code.load(BPF_H, PAYLOAD).jump_on(&[0], "origin").jump("hash v4").label("version");
        for address in [8, 24] {
            code.load(BPF_W, inner + address).jump_on(&[TEREDO_PREFIX], "prefix");
        }
        code.jump("hash v4").label("prefix").load(BPF_H, inner + 4).keep(SAVED).load(BPF_H, 2);
        code.emit(BPF_LDX | BPF_MEM, SAVED).compute(BPF_SUB | BPF_X, 0).emit(BPF_LDX | BPF_MEM, IP_START);
        code.jump_on(&[inner + 40], "fills").jump("hash v4").label("fills").skip(inner).jump("v6").label("origin");
    }
    code.jump("hash v4");
}

/// `A` = the sum of the words at `offsets`, which is the same when source and destination change places.
fn add_words(code: &mut Assembler, offsets: std::ops::Range<u32>) -> &mut Assembler {
    let words = 0..offsets.len() as u32 / 4;
    for word in words.clone() {
        code.load(BPF_W, offsets.start + 4 * word).keep(word);
    }
    code.emit(BPF_LD | BPF_IMM, 0);
    for word in words {
        code.emit(BPF_LDX | BPF_MEM, word).compute(BPF_ADD | BPF_X, 0);
    }
    code
}

/// If the packet at `IP_START` is a tunnel's, hashes the one inside. A tunnel's first fragment goes to "fragment".
fn hash_inner_addresses(code: &mut Assembler) {
    find_ip_payload(code);
    code.jump_on(&[protocol::UDP.into()], "udp").jump_on(&[protocol::GRE.into()], "gre");
    code.jump_on(&[protocol::IPV4.into(), protocol::IPV6.into()], "ip in ip").jump("done");
    unless_fragment(code.label("ip in ip")).jump("ip");

    code.label("udp").load(BPF_H, 2).jump_on(&[VXLAN_PORT.into()], "vxlan");
    code.jump_on(&[GENEVE_PORT.into()], "geneve").jump("done");
    // RFC 7348 §5
    unless_fragment(code.label("vxlan")).skip(8 + 8).jump("ethernet");
    // RFC 8926 §3.4
    unless_fragment(code.label("geneve")).load(BPF_H, 8 + 2).keep(SAVED);
    code.load(BPF_B, 8).compute(BPF_AND, 0x3f).compute(BPF_LSH, 2).compute(BPF_ADD, 8 + 8).skip_a().jump("carried");

    gre(unless_fragment(code.label("gre")));
    code.label("carried").recall(SAVED).jump_on(&[0x6558], "ethernet").jump("ethertype");
    find_ip(code);
    hash_addresses(code);
}

fn unless_fragment(code: &mut Assembler) -> &mut Assembler {
    code.recall(IS_FRAGMENT).jump_on(&[0], "unfragmented").jump("fragment").label("unfragmented")
}

/// Moves `X` to the payload of the packet at `IP_START`, with its protocol in `A`. A later fragment goes to "done".
fn find_ip_payload(code: &mut Assembler) {
    code.emit(BPF_LDX | BPF_MEM, IP_START).load(BPF_B, 0).jump_if(BPF_JGE, 0x60, "v6");
    code.load(BPF_H, 6).jump_if(BPF_JSET, 0x1fff, "later").compute(BPF_AND, 0x2000).keep(IS_FRAGMENT);
    code.load(BPF_B, 9).keep(SAVED).load(BPF_B, 0).compute(BPF_AND, 0xf).compute(BPF_LSH, 2).skip_a().jump("payload");
    code.label("v6").load(BPF_B, 6).keep(SAVED).skip(40).recall(SAVED).jump_on(&[44], "v6 fragment").jump("payload");
    code.label("v6 fragment").load(BPF_H, 2).jump_if(BPF_JSET, 0xfff8, "later").compute(BPF_AND, 1).keep(IS_FRAGMENT);
    code.load(BPF_B, 0).keep(SAVED).skip(8).jump("payload");
    code.label("later").jump("done");
    code.label("payload").recall(SAVED);
}

/// Moves `X` past GRE (RFC 2784 §2, RFC 2890 §2) with what it carries in `SAVED`, or past ERSPAN to what follows.
fn gre(code: &mut Assembler) {
    const FLAGS: u32 = 1;
    const SEQUENCE: u32 = 0x1000;
    code.load(BPF_H, 2).keep(SAVED).load(BPF_H, 0).keep(FLAGS);
    code.compute(BPF_AND, 0x4007).jump_on(&[0], "version 0").jump("done").label("version 0").skip(4);
    for field in [0x8000, 0x2000, SEQUENCE] {
        code.recall(FLAGS).compute(BPF_AND, field).jump_on(&[0], "absent").skip(4).label("absent");
    }
    code.recall(SAVED).jump_on(&[0x88be], "erspan").jump_on(&[0x22eb], "erspan 3").jump("carried");
    // draft-foschiano-erspan §4: type I has neither a sequence number nor a header of its own.
    code.label("erspan").recall(FLAGS).compute(BPF_AND, SEQUENCE).jump_on(&[0], "ethernet").skip(8).jump("ethernet");
    code.label("erspan 3").load(BPF_H, 10).keep(FLAGS).compute(BPF_AND, 1).compute(BPF_LSH, 3).compute(BPF_ADD, 12);
    code.skip_a().recall(FLAGS).compute(BPF_AND, 0x7c00).jump_on(&[2 << 10], "ip").jump("ethernet");
}

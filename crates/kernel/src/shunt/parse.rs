//! The first half of the filter, which reads a frame's headers onto the stack.
//!
//! It jumps to "pass" for anything but TCP or UDP under at most two VLAN tags. Otherwise it leaves the key at [`KEY`],
//! the transport header at [`HEADER`], the payload's length at [`PAYLOAD_LEN`], and the packet's class in [`CLASS`].

use aya_obj::generated::{BPF_JLT, BPF_JNE, BPF_JSLT};
use libc::{BPF_AND, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JSET, BPF_LSH, BPF_OR, BPF_RSH, BPF_SUB};
use weir_packet::{LinkType, TcpFlags, protocol};

use super::layout::{IPV6_SHIFT, PROTOCOL_SHIFT, VLAN_BITS};
use crate::ebpf::assembler::Assembler;
use crate::ebpf::assembler::Register::{self, Frame, R0, R1, R2, R6, R7, R8, R9};
use crate::ebpf::classic::sk_buff;

/// Places on the stack.
pub(super) const KEY: i16 = -40;
pub(super) const PORTS: i16 = KEY + 32;
const KIND: i16 = KEY + 36;
pub(super) const HEADER: i16 = -80;
pub(super) const PAYLOAD_LEN: i16 = -88;
pub(super) const PROTOCOL: i16 = -96;
const IP_END: i16 = -104;
pub(super) const TCP_OFFSET: i16 = -112;
const PAYLOAD: i16 = -136;
/// The stack from here down is free.
pub(super) const UNUSED: i16 = PAYLOAD;

/// The offset in the frame of the header being read.
const OFFSET: Register = R7;
pub(super) const CLASS: Register = R8;
const NEXT_HEADER: Register = R9;

/// The class of a packet that any shunt drops.
pub(super) const OPAQUE: i32 = 0;
/// The class of a packet that ends a shunt of ciphertext.
pub(super) const PLAIN: i32 = 1;
/// The class of a packet that ends any shunt.
pub(super) const CONTROL: i32 = 2;

const TCP: i32 = protocol::TCP as i32;
const UDP: i32 = protocol::UDP as i32;
const MAX_EXTENSIONS: usize = 3;
/// A segment is plain text if it starts with this many printable characters.
const PLAIN_TEXT_LEN: i32 = 16;
/// So is one that starts like a heartbeat record of TLS, of any version, which sensors inspect (RFC 6520 §3).
const TLS_HEARTBEAT: i32 = 0x18_0300;
/// The first byte, and the sample that header protection needs (RFC 9001 §5.4.2).
const MIN_QUIC_PACKET: i32 = 21;
/// RFC 9000 and RFC 9369.
const QUIC_VERSIONS: [i32; 2] = [1, 0x6b33_43cf];

pub(super) fn headers(code: &mut Assembler, link: LinkType) {
    code.set(OFFSET, 0);
    // The key must start as zeros. For the rest, see `classic::translate`.
    for place in (HEADER..0).step_by(8).chain([PAYLOAD, PAYLOAD + 8]) {
        code.store(8, Frame, place, OFFSET);
    }
    if link == LinkType::ETHERNET {
        ethernet(code);
    }
    code.set(CLASS, OPAQUE).set(R2, OFFSET).read_frame(HEADER, 20, "pass");
    code.load(1, R0, Frame, HEADER).compute(BPF_RSH, R0, 4).jump_on(R0, &[6], "ipv6").jump_if(BPF_JNE, R0, 4, "pass");
    ipv4(code);
    ipv6(code.label("ipv6"));
    code.label("transport").store(8, Frame, PROTOCOL, NEXT_HEADER);
    code.store(8, Frame, TCP_OFFSET, OFFSET);
    add_to_kind(code.set(R0, NEXT_HEADER).compute(BPF_LSH, R0, PROTOCOL_SHIFT));
    code.jump_on(NEXT_HEADER, &[UDP], "udp").jump_if(BPF_JNE, NEXT_HEADER, TCP, "pass");
    tcp(code);
    udp(code.label("udp"));
    code.label("parsed");
}

/// Sets the bits of `R0` in the key's last field.
fn add_to_kind(code: &mut Assembler) {
    code.load(4, R1, Frame, KIND).compute(BPF_OR, R1, R0).store(4, Frame, KIND, R1);
}

fn ethernet(code: &mut Assembler) {
    const VLAN_SHIFT: Register = R9;
    code.set(OFFSET, 14).set(VLAN_SHIFT, 0);
    // The kernel keeps the first tag of a received frame apart from its bytes.
    code.load(4, R0, R6, sk_buff::VLAN_PRESENT).jump_if(BPF_JEQ, R0, 0, "ethertype");
    add_to_kind(code.load(4, R0, R6, sk_buff::VLAN_TCI).compute(BPF_AND, R0, 0xfff));
    code.set(VLAN_SHIFT, VLAN_BITS).label("ethertype");
    for _ in 0..3 {
        code.set(R2, OFFSET).add(R2, -2).read_frame(HEADER, 4, "pass").load_big_endian(2, R0, HEADER);
        code.jump_on(R0, &[0x0800, 0x86dd], "ip").jump_on(R0, &[0x8100, 0x88a8, 0x9100], "tag").jump("pass");
        code.label("tag").jump_if(BPF_JGT, VLAN_SHIFT, VLAN_BITS, "pass");
        code.load_big_endian(2, R0, HEADER + 2).compute(BPF_AND, R0, 0xfff);
        add_to_kind(code.compute(BPF_LSH, R0, VLAN_SHIFT));
        code.add(VLAN_SHIFT, VLAN_BITS).add(OFFSET, 4);
    }
    code.jump("pass").label("ip");
}

/// RFC 791 §3.1.
fn ipv4(code: &mut Assembler) {
    code.load(4, R0, Frame, HEADER + 12).store(4, Frame, KEY, R0);
    code.load(4, R0, Frame, HEADER + 16).store(4, Frame, KEY + 16, R0);
    code.load_big_endian(2, R0, HEADER + 2).add(R0, OFFSET).store(8, Frame, IP_END, R0);
    code.load(1, NEXT_HEADER, Frame, HEADER + 9);
    code.load(1, R0, Frame, HEADER).compute(BPF_AND, R0, 0xf).compute(BPF_LSH, R0, 2).add(OFFSET, R0);
    code.load_big_endian(2, R1, HEADER + 6).jump_if(BPF_JSET, R1, 0x1fff, "pass");
    code.jump_if(BPF_JSET, R1, 0x2000, "first fragment").jump_on(R0, &[20], "transport");
    code.label("first fragment").set(CLASS, CONTROL).jump("transport");
}

/// RFC 8200 §3 and §4.
fn ipv6(code: &mut Assembler) {
    code.load_big_endian(2, R0, HEADER + 4).add(R0, OFFSET).add(R0, 40).store(8, Frame, IP_END, R0);
    code.load(1, NEXT_HEADER, Frame, HEADER + 6);
    code.set(R2, OFFSET).add(R2, 8).read_frame(KEY, 32, "pass").add(OFFSET, 40);
    add_to_kind(code.set(R0, 1).compute(BPF_LSH, R0, IPV6_SHIFT));
    for _ in 0..MAX_EXTENSIONS {
        code.jump_on(NEXT_HEADER, &[0, 43, 44, 60], "extension").jump("transport");
        code.label("extension").set(CLASS, CONTROL).set(R2, OFFSET).read_frame(HEADER, 8, "pass");
        code.jump_if(BPF_JNE, NEXT_HEADER, 44, "options");
        code.load_big_endian(2, R0, HEADER + 2).jump_if(BPF_JSET, R0, 0xfff8, "pass").jump("next header");
        code.label("options").load(1, R0, Frame, HEADER + 1).compute(BPF_LSH, R0, 3).add(OFFSET, R0);
        code.label("next header").add(OFFSET, 8).load(1, NEXT_HEADER, Frame, HEADER);
    }
}

/// Reads a transport header, and puts its ports in the key.
fn transport_header(code: &mut Assembler, length: i32) {
    code.set(R2, OFFSET).read_frame(HEADER, length, "pass").load(4, R0, Frame, HEADER).store(4, Frame, PORTS, R0);
}

/// Leaves the payload's length in `R0` too. A control packet needs no more reading, and one with false lengths passes.
fn measure_payload(code: &mut Assembler) {
    code.load(8, R1, Frame, IP_END).set(R0, R1).compute(BPF_SUB, R0, OFFSET).store(8, Frame, PAYLOAD_LEN, R0);
    code.jump_on(CLASS, &[CONTROL], "parsed").jump_if(BPF_JSLT, R0, 0, "pass");
    code.load(4, R2, R6, sk_buff::LEN).jump_if(BPF_JGT, R1, R2, "pass");
}

fn tcp(code: &mut Assembler) {
    let flags = TcpFlags::FIN | TcpFlags::SYN | TcpFlags::RST | TcpFlags::ACK | TcpFlags::URG;
    transport_header(code, 20);
    code.load(1, R0, Frame, HEADER + 12).compute(BPF_RSH, R0, 4).compute(BPF_LSH, R0, 2).add(OFFSET, R0);
    code.jump_if(BPF_JLT, R0, 20, "control").load(1, R0, Frame, HEADER + 13).compute(BPF_AND, R0, i32::from(flags.0));
    code.jump_on(R0, &[TcpFlags::ACK.0.into()], "payload").label("control").set(CLASS, CONTROL).label("payload");
    measure_payload(code);
    code.jump_if(BPF_JLT, R0, 4, "parsed").jump_if(BPF_JGE, R0, PLAIN_TEXT_LEN, "long");
    code.set(R2, OFFSET).read_frame(PAYLOAD, 4, "pass");
    find_heartbeat(code).jump("parsed");
    find_heartbeat(code.label("long").set(R2, OFFSET).read_frame(PAYLOAD, PLAIN_TEXT_LEN, "pass"));
    for at in 0..PLAIN_TEXT_LEN as i16 {
        code.load(1, R0, Frame, PAYLOAD + at).jump_if(BPF_JGE, R0, 0x7f, "parsed");
        code.jump_if(BPF_JGE, R0, 0x20, "printable").jump_on(R0, &[9, 10, 13], "printable").jump("parsed");
        code.label("printable");
    }
    code.label("plain text").set(CLASS, PLAIN).jump("parsed");
}

fn find_heartbeat(code: &mut Assembler) -> &mut Assembler {
    code.load_big_endian(4, R0, PAYLOAD).compute(BPF_RSH, R0, 8 + 2).jump_on(R0, &[TLS_HEARTBEAT >> 2], "plain text")
}

/// Only a QUIC packet with a short header is ciphertext (RFC 9000 §17).
fn udp(code: &mut Assembler) {
    transport_header(code, 8);
    measure_payload(code.add(OFFSET, 8));
    code.set(CLASS, PLAIN).jump_if(BPF_JLT, R0, MIN_QUIC_PACKET, "parsed");
    // Read so that the version, which follows the first byte, is aligned.
    code.set(R2, OFFSET).read_frame(PAYLOAD + 3, 5, "pass").load(1, R0, Frame, PAYLOAD + 3);
    code.jump_if(BPF_JSET, R0, 0x80, "long header").jump_if(BPF_JLT, R0, 0x40, "parsed");
    code.set(CLASS, OPAQUE).jump("parsed");
    code.label("long header").load_big_endian(4, R0, PAYLOAD + 4).jump_on(R0, &QUIC_VERSIONS, "quic").jump("parsed");
    code.label("quic").set(CLASS, CONTROL);
}

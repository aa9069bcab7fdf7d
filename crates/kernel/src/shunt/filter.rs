//! The socket filter: the capture's own selection, then the flow's lookup, and the count of what is dropped.

use std::io;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;

use aya_obj::generated::bpf_func_id::{BPF_FUNC_ktime_get_ns, BPF_FUNC_ringbuf_output};
use aya_obj::generated::{BPF_JNE, BPF_JSLE, BPF_JSLT, BPF_RB_NO_WAKEUP, bpf_prog_type};
use libc::{BPF_ADD, BPF_AND, BPF_JEQ, BPF_JGT, BPF_LSH, BPF_MUL, BPF_OR, BPF_RSH, BPF_SUB, BPF_XOR, sock_filter};
use weir_packet::{LinkType, protocol};

use super::layout::{
    Bucket, ENDED, ENDED_BY_PLAIN_TEXT, Entry, HASH_MULTIPLIER, HEARD, KEY_WORDS, Sender, Switch, UNCHECKED, WAYS,
};
use super::parse::{self, CLASS, CONTROL, HEADER, KEY, OPAQUE, PAYLOAD_LEN, PLAIN, PORTS, PROTOCOL, TCP_OFFSET};
use crate::ebpf::assembler::Assembler;
use crate::ebpf::assembler::Register::{self, Frame, R0, R1, R2, R3, R4, R5, R6, R7, R8, R9};
use crate::ebpf::classic::{self, sk_buff};
use crate::ebpf::program::Program;

/// Places on the stack.
const SNAP_LEN: i16 = parse::UNUSED - 8;
const TAG: i16 = parse::UNUSED - 16;
const INDEX: i16 = parse::UNUSED - 24;

const ENTRY: Register = R7;
const BUCKET: Register = R9;
/// It takes the bucket's place once that has been read.
const SENDER: Register = R9;
/// The other side, in the place of the packet's class.
const PEER: Register = R8;

/// A segment further than this from its sender's next sequence number may belong to another connection.
const MAX_SEQUENCE_JUMP: i32 = 16 << 20;
/// How nearly every stack begins a timestamp option (RFC 7323 appendix A), and selective acknowledgments without one.
const TIMESTAMP_OPTION: i32 = 0x0101_080a;
const SACK_OPTION: i32 = 0x01_0105;

macro_rules! field {
    ($type:ty, $name:ident) => {
        offset_of!($type, $name) as i16
    };
}

/// The table that a filter works on.
pub(super) struct Maps<'a> {
    pub(super) switch: BorrowedFd<'a>,
    pub(super) buckets: BorrowedFd<'a>,
    pub(super) entries: BorrowedFd<'a>,
    /// A ring that takes the index of each entry that the filter ends.
    pub(super) endings: BorrowedFd<'a>,
    pub(super) bucket_mask: u32,
    pub(super) secret: u64,
}

pub(super) fn load(maps: &Maps<'_>, link: LinkType, selection: &[sock_filter]) -> io::Result<Program> {
    let mut assembler = Assembler::for_socket();
    let code = &mut assembler;
    classic::translate(code, selection)?;
    code.jump_if32(BPF_JEQ, classic::A, 0, "drop").store(4, Frame, SNAP_LEN, classic::A);
    code.set(R0, 0).store(4, Frame, INDEX, R0).look_up(maps.switch, INDEX, "pass");
    code.load(8, R0, R0, field!(Switch, resting)).jump_if(BPF_JNE, R0, 0, "pass");
    parse::headers(code, link);
    find_bucket(code, maps);
    note_time(code);
    find_entry(code, maps);
    check_entry(code);
    find_sender(code);
    follow_tcp(code);
    count(code);
    code.label("drop").exit_with(0);

    // The ending is in the ring before the packet is in the socket, so the owner hears of it first.
    code.label("end by plain text").set(R0, ENDED_BY_PLAIN_TEXT as i32).jump("announce");
    code.label("end").set(R0, ENDED as i32);
    code.label("announce").store(4, ENTRY, field!(Entry, ended), R0);
    code.set_map(R1, maps.endings).set_address(R2, INDEX).set(R3, 4).set(R4, BPF_RB_NO_WAKEUP as i32);
    code.call(BPF_FUNC_ringbuf_output);
    code.label("pass").load(4, R0, Frame, SNAP_LEN).exit_with(R0);
    Program::load("weir_shunt", bpf_prog_type::BPF_PROG_TYPE_SOCKET_FILTER, 0, &assembler.finish()?)
}

/// Computes [`layout::hash`](super::layout::hash).
fn find_bucket(code: &mut Assembler, maps: &Maps<'_>) {
    fn mix(code: &mut Assembler, state: Register) {
        code.compute(BPF_XOR, state, R0).compute(BPF_MUL, state, R5);
        code.set(R0, state).compute(BPF_RSH, R0, 32).compute(BPF_XOR, state, R0);
    }
    code.set_wide(R5, HASH_MULTIPLIER);
    for (end, state) in [(0, R1), (1, R2)] {
        code.set_wide(state, maps.secret);
        mix(code.load(8, R0, Frame, KEY + 16 * end), state);
        mix(code.load(8, R0, Frame, KEY + 16 * end + 8), state);
        mix(code.load_big_endian(2, R0, PORTS + 2 * end), state);
    }
    mix(code.add(R1, R2).load(8, R0, Frame, PROTOCOL), R1);
    code.set(R0, R1).compute32(BPF_OR, R0, 1).store(4, Frame, TAG, R0);
    code.compute(BPF_RSH, R1, 32).compute(BPF_AND, R1, maps.bucket_mask as i32).store(4, Frame, INDEX, R1);
    code.look_up(maps.buckets, INDEX, "pass").set(BUCKET, R0);
}

fn note_time(code: &mut Assembler) {
    code.jump_on(CLASS, &[OPAQUE], "noted").call(BPF_FUNC_ktime_get_ns).jump_on(CLASS, &[PLAIN], "plain");
    code.store(8, BUCKET, field!(Bucket, last_control), R0).jump("noted");
    code.label("plain").store(8, BUCKET, field!(Bucket, last_plain), R0).label("noted");
}

fn find_entry(code: &mut Assembler, maps: &Maps<'_>) {
    code.load(4, R1, Frame, TAG).load(4, R2, Frame, INDEX).compute(BPF_MUL, R2, WAYS as i32);
    for way in 0..WAYS as i16 {
        code.load(4, R0, BUCKET, field!(Bucket, tags) + 4 * way).jump_if32(BPF_JEQ, R0, R1, "found").add(R2, 1);
    }
    code.jump("pass");
    code.label("found").store(4, Frame, INDEX, R2).look_up(maps.entries, INDEX, "pass").set(ENTRY, R0);
}

/// Ends the shunt for this packet, or for one that came after the last that the owner had read.
fn check_entry(code: &mut Assembler) {
    code.load(4, R0, ENTRY, field!(Entry, ended)).jump_if(BPF_JNE, R0, 0, "pass").jump_on(CLASS, &[CONTROL], "end");
    code.load(2, R2, ENTRY, field!(Entry, only_ciphertext)).jump_if(BPF_JEQ, R2, 0, "in scope");
    code.jump_on(CLASS, &[PLAIN], "end by plain text");
    code.label("in scope").load(2, R0, ENTRY, field!(Entry, confirmed)).jump_if(BPF_JNE, R0, 0, "confirmed");
    code.load(8, R1, ENTRY, field!(Entry, seen));
    code.load(8, R0, BUCKET, field!(Bucket, last_control)).jump_if(BPF_JGT, R0, R1, "end");
    code.jump_if(BPF_JEQ, R2, 0, "confirm");
    code.load(8, R0, BUCKET, field!(Bucket, last_plain)).jump_if(BPF_JGT, R0, R1, "end");
    code.label("confirm").set(R0, 1).store(2, ENTRY, field!(Entry, confirmed), R0).label("confirmed");
}

fn find_sender(code: &mut Assembler) {
    for side in 0..2 {
        for (register, side) in [(SENDER, side), (PEER, 1 - side)] {
            code.set(register, ENTRY).add(register, (offset_of!(Entry, senders) + side * size_of::<Sender>()) as i32);
        }
        for word in 0..KEY_WORDS as i16 {
            code.load(8, R0, Frame, KEY + 8 * word).load(8, R1, SENDER, field!(Sender, key) + 8 * word);
            code.jump_if(BPF_JNE, R0, R1, if side == 0 { "other side" } else { "pass" });
        }
        if side == 0 {
            code.jump("sender").label("other side");
        }
    }
    code.label("sender");
}

fn follow_tcp(code: &mut Assembler) {
    code.load(8, R0, Frame, PROTOCOL).jump_if(BPF_JNE, R0, i32::from(protocol::TCP), "followed");
    code.load_big_endian(4, R1, HEADER + 4).load(4, R2, SENDER, field!(Sender, next_seq));
    code.set(R0, R1).compute32(BPF_SUB, R0, R2).compute32(BPF_ADD, R0, MAX_SEQUENCE_JUMP);
    code.jump_if32(BPF_JGT, R0, 2 * MAX_SEQUENCE_JUMP, "end");
    check_segment(code);
    load_segment_end(code).load(4, R2, SENDER, field!(Sender, next_seq));
    code.set(R0, R1).compute32(BPF_SUB, R0, R2).jump_if32(BPF_JSLE, R0, 0, "acknowledgment");
    code.store(4, SENDER, field!(Sender, next_seq), R1);
    code.label("acknowledgment").load_big_endian(4, R0, HEADER + 8).store(4, SENDER, field!(Sender, ack), R0);
    code.load_big_endian(2, R0, HEADER + 14).store(2, SENDER, field!(Sender, window), R0);
    code.label("followed");
}

/// `R1` = the sequence number after the segment.
fn load_segment_end(code: &mut Assembler) -> &mut Assembler {
    code.load_big_endian(4, R1, HEADER + 4).load(8, R0, Frame, PAYLOAD_LEN).compute32(BPF_ADD, R1, R0)
}

/// Ends the shunt for a segment that a sensor might reject (RFC 9293 §3.10.7.4, RFC 7323 §5.3), so that the owner can
/// judge it. The offer's numbers are stale by the time that it is listed, so segments pass until both sides have sent one.
fn check_segment(code: &mut Assembler) {
    const END: Register = R1;
    const ACK: Register = R3;
    const EDGE: Register = R4;
    const TIMESTAMP: Register = R5;
    fn jump_if_before(code: &mut Assembler, number: Register, limit: Register, to: &'static str) {
        code.set(R0, number).compute32(BPF_SUB, R0, limit).jump_if32(BPF_JSLT, R0, 0, to);
    }
    code.load(2, R0, SENDER, field!(Sender, check)).jump_on(R0, &[UNCHECKED.into()], "checked");
    code.load(1, R0, Frame, HEADER + 12).compute(BPF_RSH, R0, 4).jump_on(R0, &[5], "no timestamp");
    code.load(8, R2, Frame, TCP_OFFSET).add(R2, 20).read_frame(HEADER + 20, 8, "end");
    code.load_big_endian(4, TIMESTAMP, HEADER + 24).load_big_endian(4, R0, HEADER + 20);
    code.jump_on(R0, &[TIMESTAMP_OPTION], "numbers").compute(BPF_RSH, R0, 8).jump_if32(BPF_JNE, R0, SACK_OPTION, "end");
    code.label("no timestamp").set(TIMESTAMP, 0);
    load_segment_end(code.label("numbers")).load_big_endian(4, ACK, HEADER + 8).load_big_endian(2, EDGE, HEADER + 14);
    code.load(2, R0, SENDER, field!(Sender, window_scale)).compute(BPF_AND, R0, 15);
    code.compute(BPF_LSH, EDGE, R0).compute32(BPF_ADD, EDGE, ACK);

    code.load(2, R0, SENDER, field!(Sender, check)).load(2, R2, PEER, field!(Sender, check));
    code.jump_if(BPF_JNE, R0, i32::from(HEARD), "learn").jump_on(R2, &[HEARD.into()], "check");
    code.label("learn").store(4, SENDER, field!(Sender, next_seq), END).store(4, SENDER, field!(Sender, ack), ACK);
    code.store(4, SENDER, field!(Sender, edge), EDGE).store(4, SENDER, field!(Sender, timestamp), TIMESTAMP);
    code.set(R0, i32::from(HEARD)).store(2, SENDER, field!(Sender, check), R0).jump("pass");

    jump_if_before(code.label("check").load(4, R2, SENDER, field!(Sender, ack)), ACK, R2, "end");
    jump_if_before(code.load(4, R2, SENDER, field!(Sender, edge)), R2, ACK, "end");
    jump_if_before(code.load(4, R2, PEER, field!(Sender, edge)), R2, END, "end");
    code.jump_on(TIMESTAMP, &[0], "window").load(4, R2, SENDER, field!(Sender, timestamp)).jump_on(R2, &[0], "newer");
    jump_if_before(code, TIMESTAMP, R2, "end");
    code.label("newer").store(4, SENDER, field!(Sender, timestamp), TIMESTAMP);
    code.load(8, R0, Frame, PAYLOAD_LEN).jump_if(BPF_JNE, R0, 0, "window");
    code.load(4, R0, SENDER, field!(Sender, next_seq)).jump_if32(BPF_JNE, R0, END, "window");
    code.store(4, SENDER, field!(Sender, bare_timestamp), TIMESTAMP);
    jump_if_before(code.label("window").load(4, R2, SENDER, field!(Sender, edge)), EDGE, R2, "checked");
    code.store(4, SENDER, field!(Sender, edge), EDGE).label("checked");
}

fn count(code: &mut Assembler) {
    code.call(BPF_FUNC_ktime_get_ns).store(8, ENTRY, field!(Entry, last), R0);
    // The length leaves out a tag that the kernel keeps apart.
    code.load(4, R0, R6, sk_buff::VLAN_PRESENT).compute(BPF_MUL, R0, 4).load(4, R1, R6, sk_buff::LEN).add(R0, R1);
    code.count(SENDER, field!(Sender, bytes), R0).set(R0, 1).count(SENDER, field!(Sender, packets), R0);
}

//! Classic BPF as the first part of an eBPF program. A socket has one filter, so both must share it.

use std::io;

use aya_obj::generated::{BPF_JNE, BPF_MOV};
use libc::{
    BPF_A, BPF_ABS, BPF_ADD, BPF_ALU, BPF_AND, BPF_B, BPF_DIV, BPF_H, BPF_IMM, BPF_IND, BPF_JA, BPF_JEQ, BPF_JMP,
    BPF_LD, BPF_LDX, BPF_LEN, BPF_LSH, BPF_MEM, BPF_MOD, BPF_MSH, BPF_NEG, BPF_RET, BPF_ST, BPF_STX, BPF_TXA, BPF_X,
    sock_filter,
};

use super::assembler::Register::{self, Frame, R2, R6, R7, R8};
use super::assembler::{Assembler, Label, Operand};

/// Offsets in `struct __sk_buff`, a socket filter's context; see <linux/bpf.h>.
pub(crate) mod sk_buff {
    pub(crate) const LEN: i16 = 0;
    pub(crate) const PKT_TYPE: i16 = 4;
    pub(crate) const MARK: i16 = 8;
    pub(crate) const PROTOCOL: i16 = 16;
    pub(crate) const VLAN_PRESENT: i16 = 20;
    pub(crate) const VLAN_TCI: i16 = 24;
    pub(crate) const VLAN_PROTO: i16 = 28;
    pub(crate) const IFINDEX: i16 = 40;
}

/// The accumulator, which holds the classic program's result at its end.
pub(crate) const A: Register = R7;
const X: Register = R8;

/// On the stack: the scratch words, and the bytes being loaded. The code that follows may use both places again.
const MEMORY: i16 = -64;
const LOADED: i16 = -72;

/// Adds code that leaves the result of `program` in [`A`].
pub(crate) fn translate(code: &mut Assembler, program: &[sock_filter]) -> io::Result<()> {
    code.set(A, 0).set(X, 0);
    // Without CAP_PERFMON, the verifier wants even a place that `read_frame` fills to have been written before.
    for place in (LOADED..0).step_by(8) {
        code.store(8, Frame, place, A);
    }
    let mut falls_through = true;
    for (index, instruction) in program.iter().enumerate() {
        if falls_through || code.is_awaited(Label::Classic(index)) {
            code.label(Label::Classic(index));
            translate_one(code, instruction, index + 1).ok_or_else(|| {
                io::Error::other(format!("instruction {index} of the capture filter has no equal in eBPF"))
            })?;
            falls_through = ![BPF_JMP, BPF_RET].contains(&(u32::from(instruction.code) & 7));
        }
    }
    if code.is_awaited("classic fault") {
        code.label("classic fault").set(A, 0);
    }
    code.label("classic end");
    Ok(())
}

fn translate_one(code: &mut Assembler, instruction: &sock_filter, next: usize) -> Option<()> {
    let (opcode, k) = (u32::from(instruction.code), instruction.k as i32);
    let operation = opcode & 0xf0;
    let operand = if opcode & BPF_X == 0 { Operand::from(k) } else { X.into() };
    match opcode & 7 {
        BPF_LD => load(code, A, opcode, k)?,
        BPF_LDX => load(code, X, opcode, k)?,
        BPF_ST => code.store(4, Frame, scratch_word(k)?, A),
        BPF_STX => code.store(4, Frame, scratch_word(k)?, X),
        BPF_ALU if operation == BPF_NEG => code.compute32(BPF_NEG, A, 0),
        BPF_ALU if [BPF_DIV, BPF_MOD].contains(&operation) && opcode & BPF_X != 0 => {
            code.jump_if32(BPF_JEQ, X, 0, "classic fault").compute32(operation, A, X)
        }
        BPF_ALU => code.compute32(operation, A, operand),
        BPF_JMP if operation == BPF_JA => code.jump(Label::Classic(next + usize::try_from(k).ok()?)),
        BPF_JMP => {
            let [taken, not_taken] = [instruction.jt, instruction.jf].map(|by| Label::Classic(next + usize::from(by)));
            match operation {
                BPF_JEQ if instruction.jt == 0 => code.jump_if32(BPF_JNE, A, operand, not_taken).jump(taken),
                _ => code.jump_if32(operation, A, operand, taken).jump(not_taken),
            }
        }
        BPF_RET if opcode & BPF_A != 0 => code.jump("classic end"),
        BPF_RET => code.compute32(BPF_MOV, A, k).jump("classic end"),
        _ if opcode & BPF_TXA != 0 => code.set(A, X),
        _ => code.set(X, A),
    };
    Some(())
}

fn scratch_word(index: i32) -> Option<i16> {
    (0..libc::BPF_MEMWORDS).contains(&index).then(|| MEMORY + 4 * index as i16)
}

fn load(code: &mut Assembler, dst: Register, opcode: u32, k: i32) -> Option<&mut Assembler> {
    let bytes = match opcode & 0x18 {
        BPF_B => 1,
        BPF_H => 2,
        _ => 4,
    };
    let mode = opcode & 0xe0;
    match mode {
        BPF_IMM => return Some(code.compute32(BPF_MOV, dst, k)),
        BPF_MEM => return Some(code.load(4, dst, Frame, scratch_word(k)?)),
        BPF_LEN if code.is_for_socket() => return Some(code.load(4, dst, R6, sk_buff::LEN)),
        BPF_ABS if k < 0 && code.is_for_socket() => return load_ancillary(code, k - libc::SKF_AD_OFF),
        BPF_ABS | BPF_MSH if k >= 0 => code.set(R2, k),
        BPF_IND => code.set(R2, X).compute32(BPF_ADD, R2, k),
        _ => return None,
    };
    code.read_frame(LOADED, bytes.into(), "classic fault").load_big_endian(bytes, dst, LOADED);
    Some(if mode == BPF_MSH { code.compute32(BPF_AND, dst, 0xf).compute32(BPF_LSH, dst, 2) } else { code })
}

/// What the kernel knows of a frame besides its bytes.
fn load_ancillary(code: &mut Assembler, item: i32) -> Option<&mut Assembler> {
    let (field, is_big_endian) = match item {
        libc::SKF_AD_PROTOCOL => (sk_buff::PROTOCOL, true),
        libc::SKF_AD_PKTTYPE => (sk_buff::PKT_TYPE, false),
        libc::SKF_AD_IFINDEX => (sk_buff::IFINDEX, false),
        libc::SKF_AD_MARK => (sk_buff::MARK, false),
        libc::SKF_AD_VLAN_TAG => (sk_buff::VLAN_TCI, false),
        libc::SKF_AD_VLAN_TAG_PRESENT => (sk_buff::VLAN_PRESENT, false),
        libc::SKF_AD_VLAN_TPID => (sk_buff::VLAN_PROTO, true),
        _ => return None,
    };
    code.load(4, A, R6, field);
    Some(if is_big_endian { code.store(2, Frame, LOADED, A).load_big_endian(2, A, LOADED) } else { code })
}

//! Writing eBPF with named jumps. RFC 9669 defines the instructions.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use aya_obj::generated::{
    BPF_ALU64, BPF_ATOMIC, BPF_CALL, BPF_DW, BPF_END, BPF_EXIT, BPF_JMP32, BPF_JNE, BPF_MOV, BPF_PSEUDO_MAP_FD,
    bpf_func_id, bpf_insn,
};
use libc::{BPF_ADD, BPF_ALU, BPF_IMM, BPF_JA, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_LDX, BPF_MEM, BPF_STX, BPF_X};

/// A helper takes `R1` to `R5`, overwrites them, and returns in `R0`. `R6` to `R9` outlast a call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Register {
    R0,
    R1,
    R2,
    R3,
    R4,
    R5,
    /// Holds the program's context throughout.
    R6,
    R7,
    R8,
    R9,
    /// The top of the stack.
    Frame,
}

use Register::{Frame, R0, R1, R2, R3, R4, R6};

/// An instruction's second operand.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Register(Register),
    Constant(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(constant: i32) -> Self {
        Self::Constant(constant)
    }
}

/// A place in a program. A jump goes forward, to the next place with that label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Label {
    Named(&'static str),
    /// The translation of the classic instruction with this index.
    Classic(usize),
}

impl From<&'static str> for Label {
    fn from(name: &'static str) -> Self {
        Self::Named(name)
    }
}

/// A program under construction.
pub(crate) struct Assembler {
    code: Vec<bpf_insn>,
    unresolved: Vec<(usize, Label)>,
    /// The helper that copies bytes out of this kind of program's frame.
    frame_reader: bpf_func_id,
}

impl Assembler {
    pub(crate) fn for_socket() -> Self {
        Self::new(bpf_func_id::BPF_FUNC_skb_load_bytes)
    }

    pub(crate) fn for_xdp() -> Self {
        Self::new(bpf_func_id::BPF_FUNC_xdp_load_bytes)
    }

    fn new(frame_reader: bpf_func_id) -> Self {
        let mut assembler = Self { code: Vec::new(), unresolved: Vec::new(), frame_reader };
        assembler.set(R6, R1);
        assembler
    }

    pub(crate) fn is_for_socket(&self) -> bool {
        self.frame_reader == bpf_func_id::BPF_FUNC_skb_load_bytes
    }

    fn emit(&mut self, code: u32, dst: Register, src: u8, off: i16, imm: i32) -> &mut Self {
        let _bitfield_1 = bpf_insn::new_bitfield_1(dst as u8, src);
        self.code.push(bpf_insn { code: code as u8, _bitfield_align_1: [], _bitfield_1, off, imm });
        self
    }

    fn emit_with(&mut self, code: u32, dst: Register, operand: Operand) -> &mut Self {
        match operand {
            Operand::Register(src) => self.emit(code | BPF_X, dst, src as u8, 0, 0),
            Operand::Constant(constant) => self.emit(code | BPF_K, dst, 0, 0, constant),
        }
    }

    /// `dst` = `dst` `operation` `operand`, in 64 bits.
    pub(crate) fn compute(&mut self, operation: u32, dst: Register, operand: impl Into<Operand>) -> &mut Self {
        self.emit_with(BPF_ALU64 | operation, dst, operand.into())
    }

    /// The same in 32 bits, which clears the upper half.
    pub(crate) fn compute32(&mut self, operation: u32, dst: Register, operand: impl Into<Operand>) -> &mut Self {
        self.emit_with(BPF_ALU | operation, dst, operand.into())
    }

    pub(crate) fn set(&mut self, dst: Register, operand: impl Into<Operand>) -> &mut Self {
        self.compute(BPF_MOV, dst, operand)
    }

    pub(crate) fn add(&mut self, dst: Register, operand: impl Into<Operand>) -> &mut Self {
        self.compute(BPF_ADD, dst, operand)
    }

    pub(crate) fn set_wide(&mut self, dst: Register, value: u64) -> &mut Self {
        self.emit(BPF_LD | BPF_DW | BPF_IMM, dst, 0, 0, value as i32).emit(0, R0, 0, 0, (value >> 32) as i32)
    }

    pub(crate) fn set_map(&mut self, dst: Register, map: BorrowedFd<'_>) -> &mut Self {
        self.emit(BPF_LD | BPF_DW | BPF_IMM, dst, BPF_PSEUDO_MAP_FD as u8, 0, map.as_raw_fd()).emit(0, R0, 0, 0, 0)
    }

    /// `dst` = the address of a place on the stack.
    pub(crate) fn set_address(&mut self, dst: Register, place: i16) -> &mut Self {
        self.set(dst, Frame).add(dst, i32::from(place))
    }

    /// `dst` = the `bytes` at `base + offset`, in host order.
    pub(crate) fn load(&mut self, bytes: u8, dst: Register, base: Register, offset: i16) -> &mut Self {
        self.emit(BPF_LDX | BPF_MEM | size_code(bytes), dst, base as u8, offset, 0)
    }

    /// `dst` = the number in network order at a place on the stack.
    pub(crate) fn load_big_endian(&mut self, bytes: u8, dst: Register, place: i16) -> &mut Self {
        self.load(bytes, dst, Frame, place);
        if bytes == 1 { self } else { self.emit(BPF_ALU | BPF_END | BPF_X, dst, 0, 0, 8 * i32::from(bytes)) }
    }

    pub(crate) fn store(&mut self, bytes: u8, base: Register, offset: i16, src: Register) -> &mut Self {
        self.emit(BPF_STX | BPF_MEM | size_code(bytes), base, src as u8, offset, 0)
    }

    /// Adds `src` to the 64-bit counter at `base + offset`, atomically.
    pub(crate) fn count(&mut self, base: Register, offset: i16, src: Register) -> &mut Self {
        self.emit(BPF_STX | BPF_ATOMIC | BPF_DW, base, src as u8, offset, BPF_ADD as i32)
    }

    pub(crate) fn call(&mut self, helper: bpf_func_id) -> &mut Self {
        self.emit(BPF_JMP | BPF_CALL, R0, 0, 0, helper as i32)
    }

    /// Copies `length` bytes at the frame's offset `R2` to a place on the stack, or jumps if the frame ends first.
    pub(crate) fn read_frame(&mut self, place: i16, length: i32, too_short: &'static str) -> &mut Self {
        let helper = self.frame_reader;
        self.set(R1, R6).set_address(R3, place).set(R4, length).call(helper).jump_if(BPF_JNE, R0, 0, too_short)
    }

    /// `R0` = the address of the element of `array` whose index is at a place on the stack.
    pub(crate) fn look_up(&mut self, array: BorrowedFd<'_>, index: i16, missing: &'static str) -> &mut Self {
        self.set_map(R1, array).set_address(R2, index).call(bpf_func_id::BPF_FUNC_map_lookup_elem);
        self.jump_if(BPF_JEQ, R0, 0, missing)
    }

    /// Jumps if `left` passes `test` against `right`, in 64 bits.
    pub(crate) fn jump_if(
        &mut self,
        test: u32,
        left: Register,
        right: impl Into<Operand>,
        to: impl Into<Label>,
    ) -> &mut Self {
        self.branch(BPF_JMP | test, left, right.into(), to.into())
    }

    /// The same in 32 bits.
    pub(crate) fn jump_if32(
        &mut self,
        test: u32,
        left: Register,
        right: impl Into<Operand>,
        to: impl Into<Label>,
    ) -> &mut Self {
        self.branch(BPF_JMP32 | test, left, right.into(), to.into())
    }

    fn branch(&mut self, code: u32, left: Register, right: Operand, to: Label) -> &mut Self {
        self.unresolved.push((self.code.len(), to));
        self.emit_with(code, left, right)
    }

    /// Jumps if the lower half of `register` is one of `values`.
    pub(crate) fn jump_on(&mut self, register: Register, values: &[i32], to: &'static str) -> &mut Self {
        values.iter().fold(self, |code, &value| code.jump_if32(BPF_JEQ, register, value, to))
    }

    pub(crate) fn jump(&mut self, to: impl Into<Label>) -> &mut Self {
        self.jump_if(BPF_JA, R0, 0, to)
    }

    /// Whether a jump waits for this label. The kernel refuses a program with code that nothing reaches.
    pub(crate) fn is_awaited(&self, label: impl Into<Label>) -> bool {
        let label = label.into();
        self.unresolved.iter().any(|(_, to)| *to == label)
    }

    pub(crate) fn label(&mut self, label: impl Into<Label>) -> &mut Self {
        let label = label.into();
        for (from, _) in self.unresolved.extract_if(.., |(_, to)| *to == label) {
            // `finish` refuses a program in which this could overflow.
            self.code[from].off = (self.code.len() - from - 1) as i16;
        }
        self
    }

    pub(crate) fn exit_with(&mut self, result: impl Into<Operand>) -> &mut Self {
        self.compute32(BPF_MOV, R0, result).emit(BPF_JMP | BPF_EXIT, R0, 0, 0, 0)
    }

    pub(crate) fn finish(self) -> io::Result<Vec<bpf_insn>> {
        assert!(self.unresolved.is_empty(), "jumps to nowhere: {:?}", self.unresolved);
        match i16::try_from(self.code.len()) {
            Ok(_) => Ok(self.code),
            Err(_) => Err(io::Error::other("the capture filter is too long")),
        }
    }
}

fn size_code(bytes: u8) -> u32 {
    match bytes {
        1 => libc::BPF_B,
        2 => libc::BPF_H,
        4 => libc::BPF_W,
        _ => BPF_DW,
    }
}

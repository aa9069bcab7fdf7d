//! Writing classic BPF programs with named jumps; see the kernel's Documentation/networking/filter.rst.

use libc::{BPF_A, BPF_ABS, BPF_ALU, BPF_IND, BPF_JA, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_MISC, BPF_RET, BPF_W};
use libc::{BPF_ADD, BPF_MEM, BPF_ST, BPF_TAX, BPF_TXA, BPF_X, sock_filter, sock_fprog};

/// The name of a place in a program. A jump goes to the next place of that name.
pub(super) type Label = &'static str;

/// A program under construction, for a machine with an accumulator `A` and an index `X`.
#[derive(Default)]
pub(super) struct Assembler {
    code: Vec<sock_filter>,
    unresolved: Vec<(usize, Label)>,
}

impl Assembler {
    pub(super) fn emit(&mut self, code: u32, k: u32) -> &mut Self {
        self.code.push(sock_filter { code: code as u16, jt: 0, jf: 0, k });
        self
    }

    /// `A` = the value of `size` at `X + offset`. Past the frame's end, the program returns 0.
    pub(super) fn load(&mut self, size: u32, offset: u32) -> &mut Self {
        self.emit(BPF_LD | size | BPF_IND, offset)
    }

    /// `A` = one of the `SKF_AD_` values that the kernel keeps beside the frame.
    pub(super) fn load_ancillary(&mut self, item: i32) -> &mut Self {
        self.emit(BPF_LD | BPF_W | BPF_ABS, (libc::SKF_AD_OFF + item) as u32)
    }

    /// `A` = `A` `operation` `k`.
    pub(super) fn compute(&mut self, operation: u32, k: u32) -> &mut Self {
        self.emit(BPF_ALU | operation, k)
    }

    /// `X` = `A`.
    pub(super) fn index_from_a(&mut self) -> &mut Self {
        self.emit(BPF_MISC | BPF_TAX, 0)
    }

    /// `A` = a scratch word.
    pub(super) fn recall(&mut self, word: u32) -> &mut Self {
        self.emit(BPF_LD | BPF_MEM, word)
    }

    /// A scratch word = `A`.
    pub(super) fn keep(&mut self, word: u32) -> &mut Self {
        self.emit(BPF_ST, word)
    }

    /// `X` += `A`, which overwrites `A`.
    pub(super) fn skip_a(&mut self) -> &mut Self {
        self.compute(BPF_ADD | BPF_X, 0).index_from_a()
    }

    /// `X` += `bytes`, which overwrites `A`.
    pub(super) fn skip(&mut self, bytes: u32) -> &mut Self {
        self.emit(BPF_MISC | BPF_TXA, 0).compute(BPF_ADD, bytes).index_from_a()
    }

    /// Jumps if `A` passes `test` against `k`.
    pub(super) fn jump_if(&mut self, test: u32, k: u32, to: Label) -> &mut Self {
        self.unresolved.push((self.code.len(), to));
        self.emit(BPF_JMP | test | BPF_K, k)
    }

    /// Jumps if `A` is one of `values`.
    pub(super) fn jump_on(&mut self, values: &[u32], to: Label) -> &mut Self {
        values.iter().fold(self, |this, &value| this.jump_if(BPF_JEQ, value, to))
    }

    pub(super) fn jump(&mut self, to: Label) -> &mut Self {
        self.jump_if(BPF_JA, 0, to)
    }

    pub(super) fn label(&mut self, name: Label) -> &mut Self {
        for (from, _) in self.unresolved.extract_if(.., |(_, to)| *to == name) {
            let distance = self.code.len() - from - 1;
            match &mut self.code[from] {
                jump if u32::from(jump.code) == BPF_JMP | BPF_JA => jump.k = distance as u32,
                jump => jump.jt = distance.try_into().expect("our programs are shorter than the longest jump"),
            }
        }
        self
    }

    pub(super) fn return_a(&mut self) -> &mut Self {
        self.emit(BPF_RET | BPF_A, 0)
    }

    pub(super) fn return_value(&mut self, value: u32) -> &mut Self {
        self.emit(BPF_RET | BPF_K, value)
    }

    pub(super) fn finish(self) -> Vec<sock_filter> {
        assert!(self.unresolved.is_empty(), "jumps to nowhere: {:?}", self.unresolved);
        self.code
    }
}

/// A program as socket options take it. The kernel refuses one of over 4,096 instructions.
pub(super) fn as_option(program: &[sock_filter]) -> sock_fprog {
    sock_fprog { len: program.len().try_into().unwrap_or(u16::MAX), filter: program.as_ptr().cast_mut() }
}

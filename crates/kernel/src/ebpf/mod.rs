//! Assembling and loading eBPF programs, and making their maps.

pub(crate) mod assembler;
pub(crate) mod classic;
pub(crate) mod map;
pub(crate) mod program;

//! What Weir does inside Linux. `weir-io` builds its sources and sinks on this crate.
//!
//! - A [`ShuntTable`] lists flows that a packet socket's filter drops and counts, so that they are never copied.
//! - [`xdp`] receives and sends frames over AF_XDP.
//!
//! The eBPF programs contain the user's capture filter, so they are assembled when Weir starts, and the build needs
//! no eBPF compiler. Every program is held by a descriptor alone, and goes when the process ends in any way.

#![allow(unsafe_code)]

mod clock;
mod ebpf;
mod shunt;
mod sys;
pub mod xdp;

pub use shunt::{ShuntFilter, ShuntTable};

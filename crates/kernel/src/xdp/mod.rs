//! AF_XDP sockets; see the kernel's Documentation/networking/af_xdp.rst.
//!
//! [`receive`] takes every frame from an interface, and a [`Transmitter`] sends on one. Both work without a copy
//! where the driver can, and put a frame that is longer than a chunk of their memory in several.

mod receiver;
mod redirect;
mod ring;
mod socket;
mod transmitter;

pub use receiver::{Receiver, receive};
pub use redirect::probe_program;
pub use socket::{DriverMode, Link, probe};
pub use transmitter::{Progress, Transmitter};

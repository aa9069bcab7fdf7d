//! A ring of Ethernet frames in shared memory, from one [`Writer`] to one [`Reader`] in another process.
//!
//! The writer owns the memory and listens on a Unix socket, which is the ring's only trace in the file system. Over
//! that socket a reader is handed two sealed memory files:
//!
//! - the header and the [`Record`]s, which no process but the writer can change, not even root's;
//! - its cursor, which the writer reads and never trusts.
//!
//! The socket then carries wake-ups, sent only to a side that has said that it is going to sleep, and tells each
//! side when the other has died. Either side may start first, and a reader outlives any number of writers.

#![allow(unsafe_code)]

mod control;
mod layout;
mod memory;
mod progress;
mod reader;
mod writer;

use std::sync::atomic;

pub use control::{FOLDER_VARIABLE, socket_path};
pub use layout::{FORMAT_VERSION, MAX_FRAME, MIN_SIZE, Record};
pub use reader::{Reader, Status};
pub use writer::{Counts, Writer};

#[cfg(test)]
mod tests;

//! Sources whose frames arrive as they happen.

mod af_packet;
mod af_xdp;
mod assembler;
mod config;
mod fanout;
mod libpcap;
mod link_watch;
mod merge;
mod open;
mod ring;
mod socket_filter;
mod spread;
mod support;
mod until_stopped;
mod vxlan;

pub use config::{Backend, CaptureConfig, Direction};
pub use open::{LiveCapture, OpenCapture, open_live};
pub use spread::capture_thread_of;
pub use support::LiveSupport;

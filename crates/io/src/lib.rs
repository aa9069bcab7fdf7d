//! Where packets come from and where they go, and the system calls around that.
//!
//! - A [`Source`] lends frames a batch at a time. [`FileSource`] reads captures, and [`open_live`] opens interfaces,
//!   rings and VXLAN ports.
//! - A [`Sink`] takes bursts and accounts for every packet in them: [`NullSink`], [`PcapSink`], [`IfaceSink`],
//!   [`VxlanSink`] and [`RingSink`]. [`SINK_KINDS`] lists the kinds that a config can name.
//! - An [`EventLog`] takes lines of text.
//! - [`health`] lists what keeps the process from detecting or recording.
//! - [`Bpf`] runs a tcpdump expression on frames of any link type.
//! - [`net`] reads and configures interfaces, and [`process`] handles privileges and threads.
//!
//! Trouble that does not end the work, such as a cut-off file or a link going down, is logged through `tracing`.

#![allow(unsafe_code)]

mod bpf;
mod error;
pub mod health;
mod log;
mod mark;
pub mod net;
pub mod process;
mod replay;
mod sink;
mod socket;
mod source;
mod stop;
mod xdp_link;

pub use bpf::Bpf;
pub use error::{Error, Result};
pub use log::{Delivery, EventLog, LogStats, LogTarget, Redis, RedisCommand};
pub use sink::{
    DropReason, Drops, IfaceSink, NullSink, OpenRequest, PcapFormat, PcapSink, RingConfig, RingSink, Rotation,
    SINK_KINDS, Sink, SinkAddress, SinkKind, SinkSettings, SinkSpec, SinkStats, VxlanSink, XdpSink, check_settings,
    sink_kind, split_host_port,
};
pub use source::file::{FileSource, Progress};
pub use source::live::{
    Backend, CaptureConfig, Direction, LiveCapture, LiveSupport, OpenCapture, capture_thread_of, open_live,
};
pub use source::{MAX_FRAME, Read, Source, SourceStats};
pub use stop::{Stop, StopSignals, WhenFull};
pub use weir_kernel::ShuntTable;
pub use weir_kernel::xdp::DriverMode;

/// The time by the clock that stamps live frames.
pub fn now() -> weir_packet::Time {
    std::time::SystemTime::now().into()
}

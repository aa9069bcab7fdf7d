//! The sinks, and the table that lists them.

mod ethernet;
mod frame_sender;
mod kind;
mod pcap_file;
mod pcap_format;
mod pcap_names;
mod qdisc_watch;
mod settings;
mod traits;

pub use self::pcap::PcapSink;
pub use iface::IfaceSink;
pub use kind::{OpenRequest, SinkAddress, SinkKind, SinkSpec, check_settings, split_host_port};
pub use null::NullSink;
pub use pcap_format::PcapFormat;
pub use ring::RingSink;
pub use settings::{RingConfig, Rotation, SinkSettings};
pub use traits::{DropReason, Drops, Sink, SinkStats};
pub use vxlan::VxlanSink;
pub use xdp::XdpSink;

/// Declares each sink's module, and lists the `KIND` that the module defines.
macro_rules! sinks {
    ($($module:ident,)*) => {
        $(mod $module;)*

        /// Every kind of sink that a config can name.
        pub const SINK_KINDS: &[SinkKind] = &[$($module::KIND),*];
    };
}

sinks! {
    pcap,
    iface,
    xdp,
    vxlan,
    ring,
    sensor,
    null,
}

/// The entry of [`SINK_KINDS`] with this name.
pub fn sink_kind(name: &str) -> Option<&'static SinkKind> {
    SINK_KINDS.iter().find(|kind| kind.name == name)
}

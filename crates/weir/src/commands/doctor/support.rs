//! Which of the ways to save CPU work on an interface, and which sink to use.

use weir_io::{DriverMode, LiveSupport};

pub(super) fn rows(support: &LiveSupport) -> Vec<(&'static str, String)> {
    let answer = |result: &weir_io::Result<()>, how: &str| match result {
        Ok(()) => format!("yes: {how}"),
        Err(error) => format!("no: {error}"),
    };
    let mode = match support.driver_mode {
        Some(DriverMode::ZeroCopy) => "zero-copy",
        Some(DriverMode::Copy) => "XDP, with a copy",
        Some(_) => "no XDP, so af-xdp would capture no faster than af-packet",
        None => "not reported by the kernel",
    };
    let behind_interface = if support.xdp_sink.is_ok() { "--to xdp:NAME" } else { "--to iface:NAME" };
    vec![
        ("kernel shunt", answer(&support.kernel_shunt, "--shunt and the bundled sensor use it unasked")),
        ("AF_XDP capture", answer(&support.xdp_capture, "--set capture.backend=af-xdp, without the kernel's shunt")),
        ("driver", mode.into()),
        ("AF_XDP sink", answer(&support.xdp_sink, "on any Ethernet interface")),
        ("sensors on this machine", "--to ring:NAME, and start each with `weir attach`".into()),
        ("sensors behind an interface", behind_interface.into()),
    ]
}

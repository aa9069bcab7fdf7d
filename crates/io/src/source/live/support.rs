//! Finding out what an interface, the kernel and this process's privileges allow.

use weir_kernel::ShuntTable;
use weir_kernel::xdp::{self, DriverMode};
use weir_packet::LinkType;

use super::config::Direction;
use super::{af_xdp, socket_filter};
use crate::error::{Context, Error, Result};
use crate::net::Interface;
use crate::xdp_link::xdp_link;

/// Whether each of the faster ways of handling live traffic would work, or why not.
#[derive(Debug)]
#[non_exhaustive]
pub struct LiveSupport {
    /// Shunting in the kernel.
    pub kernel_shunt: Result<()>,
    /// Capture through AF_XDP.
    pub xdp_capture: Result<()>,
    /// Sending through AF_XDP.
    pub xdp_sink: Result<()>,
    /// What the interface's driver offers to AF_XDP, if the kernel tells.
    pub driver_mode: Option<DriverMode>,
}

impl LiveSupport {
    /// Loads the programs and opens the sockets, but attaches nothing to the interface.
    pub fn probe(name: &str) -> Result<Self> {
        let interface = Interface::open(name)?;
        let hardware = interface.hardware()?;
        let selection = socket_filter::program(Direction::Both, false, None);
        let kernel_shunt = match hardware {
            libc::ARPHRD_ETHER | libc::ARPHRD_LOOPBACK | libc::ARPHRD_NONE => ShuntTable::new(1)
                .and_then(|table| table.filter(LinkType::ETHERNET, &selection).map(drop))
                .needs("CAP_BPF", "cannot load the filter"),
            _ => Err(Error::Invalid("it is not Ethernet or raw IP".into())),
        };
        let socket = || xdp::probe().needs("CAP_NET_RAW", "cannot open a socket");
        let program = || xdp::probe_program().needs("CAP_BPF and CAP_NET_ADMIN", "cannot load the program");
        Ok(Self {
            kernel_shunt,
            xdp_capture: af_xdp::check_interface(&interface).and_then(|()| socket()).and_then(|()| program()),
            xdp_sink: socket(),
            driver_mode: xdp_link(&interface)?.driver_mode(),
        })
    }
}

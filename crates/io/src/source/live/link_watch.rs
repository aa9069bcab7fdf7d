//! Keeping a packet socket on its interface while that goes down, comes back, or is deleted and made again.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use libc::c_int;
use nix::poll::PollFlags;

use crate::error::{Context, Result};
use crate::net::Interface;
use crate::socket;

const CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct LinkWatch {
    interface: Interface,
    index: u32,
    promiscuous: bool,
    /// While the interface is down, when to look at it next.
    next_check: Option<Instant>,
}

impl LinkWatch {
    pub(super) fn new(name: &str, promiscuous: bool) -> Result<Self> {
        let interface = Interface::open(name)?;
        Ok(Self { index: interface.index()?, interface, promiscuous, next_check: None })
    }

    pub(super) fn bind(&self, socket: impl AsFd) -> io::Result<()> {
        self.make_promiscuous(&socket)?;
        socket::bind_link(socket, self.index, libc::ETH_P_ALL as u16)
    }

    /// Does nothing unless the config asks for it.
    pub(super) fn make_promiscuous(&self, socket: impl AsFd) -> io::Result<()> {
        if self.promiscuous {
            // The kernel undoes this when the socket closes, however the process ends.
            let (mr_ifindex, mr_type) = (self.index as c_int, libc::PACKET_MR_PROMISC as u16);
            let request = libc::packet_mreq { mr_ifindex, mr_type, mr_alen: 0, mr_address: [0; 8] };
            socket::set(&socket, libc::SOL_PACKET, libc::PACKET_ADD_MEMBERSHIP, &request)?;
        }
        Ok(())
    }

    /// To be called after each wait on the socket, with the events that ended it.
    pub(super) fn follow(&mut self, socket: impl AsFd, events: PollFlags) -> Result<()> {
        let name = self.interface.name();
        if events.contains(PollFlags::POLLERR) {
            // Reading the error clears it. The only one that a packet socket gets is ENETDOWN.
            socket::get::<c_int>(&socket, libc::SOL_SOCKET, libc::SO_ERROR).context(name)?;
            if self.next_check.replace(Instant::now()).is_none() {
                tracing::warn!("{name} is down; capture resumes when it is back");
            }
        }
        if self.next_check.is_none_or(|due| Instant::now() < due) {
            return Ok(());
        }
        self.next_check = Some(Instant::now() + CHECK_INTERVAL);
        if let (true, Ok(index)) = (self.interface.is_enabled(), self.interface.index()) {
            // The kernel resumes by itself on the same interface. It cannot move a fan-out group to a new one.
            if std::mem::replace(&mut self.index, index) != index {
                self.bind(socket).context(format_args!("{name} was replaced, and capture cannot resume on it"))?;
            }
            self.next_check = None;
            tracing::info!("{name} is up again");
        }
        Ok(())
    }
}

//! Capture through AF_XDP, which takes an interface's frames before this machine's network stack sees them.

use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout};
use weir_kernel::xdp::{self, Receiver};

use super::config::CaptureConfig;
use super::link_watch::LinkWatch;
use super::spread;
use crate::error::{Context, Error, Result};
use crate::net::Interface;
use crate::socket;
use crate::source::{BATCH, Batch, Read, Selector, Source, SourceStats};
use crate::xdp_link::xdp_link;

/// How often a silent interface is looked at. Its sockets tell nothing of its fate.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A pause is short enough for a queue's buffer to take one frame in this time: 8 million a second.
const FRAME_INTERVAL: Duration = Duration::from_nanos(125);

/// Opens a source for each of `threads`.
pub(super) fn open(
    name: &str,
    config: &CaptureConfig,
    bpf: Option<&str>,
    threads: usize,
) -> Result<Vec<Box<dyn Source>>> {
    let interface = Interface::open(name)?;
    check_interface(&interface)?;
    let link = xdp_link(&interface)?;
    let sources = attach(name, &link, config, threads)?.into_iter().map(|port| {
        Ok(Box::new(AfXdp {
            interface: Interface::open(name)?,
            config: config.clone(),
            link,
            is_shared: threads > 1,
            port: Some(port),
            is_busy: false,
            is_down: false,
            next_check: Instant::now(),
            selector: Selector::new(bpf)?,
            batch: Batch::default(),
            dropped_before: 0,
            // The program is told nothing of checksums, so the interface's settings must do.
            offloaded_checksums: interface.offloads().tx_checksum,
        }) as Box<dyn Source>)
    });
    sources.collect()
}

/// Refuses an interface that is not Ethernet, or whose frames this machine needs.
pub(super) fn check_interface(interface: &Interface) -> Result<()> {
    let name = interface.name();
    let why = match own_address(name) {
        _ if interface.hardware()? != libc::ARPHRD_ETHER => "it is not Ethernet".to_owned(),
        Some(address) => format!("it has the address {address}, and this machine would get none of its frames"),
        None => return Ok(()),
    };
    Err(Error::Invalid(format!("cannot capture from {name} with af-xdp: {why}")))
}

/// An address by which this machine can be reached on the interface. Every interface gets a link-local one unasked.
fn own_address(name: &str) -> Option<IpAddr> {
    let entries = nix::ifaddrs::getifaddrs().ok()?.filter(|entry| entry.interface_name == name);
    entries.filter_map(|entry| entry.address).find_map(|address| {
        let v6 = address.as_sockaddr_in6().map(|v6| v6.ip()).filter(|ip| !ip.is_unicast_link_local());
        address.as_sockaddr_in().map(|v4| v4.ip().into()).or(v6.map(IpAddr::from))
    })
}

struct Port {
    receiver: Receiver,
    /// The interface is promiscuous for as long as this socket is open.
    _promiscuous: OwnedFd,
}

fn attach(name: &str, link: &xdp::Link, config: &CaptureConfig, threads: usize) -> Result<Vec<Port>> {
    let what = format!("cannot capture from {name} with af-xdp");
    xdp::probe().needs("CAP_NET_RAW", &what)?;
    let receivers = xdp::receive(link, config.ring_size.as_u64(), threads as u32, &spread::for_xdp());
    let receivers = receivers.needs("CAP_BPF and CAP_NET_ADMIN", &what)?;
    let mode = if receivers[0].is_zero_copy() { "zero-copy" } else { "copy" };
    tracing::info!("{name}: AF_XDP in {mode} mode, on {} queue(s)", link.queues);
    let port = |receiver| {
        let socket = socket::open(libc::AF_PACKET, libc::SOCK_RAW, 0).context(&what)?;
        LinkWatch::new(name, config.promiscuous)?.make_promiscuous(&socket).context(&what)?;
        Ok(Port { receiver, _promiscuous: socket })
    };
    receivers.into_iter().map(port).collect()
}

struct AfXdp {
    interface: Interface,
    config: CaptureConfig,
    link: xdp::Link,
    is_shared: bool,
    /// Absent only after a failure to attach again.
    port: Option<Port>,
    /// Whether the last read had frames.
    is_busy: bool,
    is_down: bool,
    next_check: Instant,
    selector: Selector,
    batch: Batch,
    /// What the sockets on earlier interfaces of this name dropped.
    dropped_before: u64,
    offloaded_checksums: bool,
}

impl AfXdp {
    /// Says whether there are frames.
    fn wait(&mut self, timeout: Duration) -> Result<bool> {
        let Some(Port { receiver, .. }) = &mut self.port else { return Ok(false) };
        if receiver.refresh() > 0 {
            return Ok(true);
        }
        if self.is_busy {
            // The kernel would wake us for every frame. A pause gathers a batch, as a packet socket's timer does.
            std::thread::sleep(timeout.min(self.config.batch_timeout).min(FRAME_INTERVAL * receiver.capacity()));
        } else {
            let mut sockets: Vec<_> = receiver.sockets().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            let timeout = PollTimeout::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX);
            match nix::poll::poll(&mut sockets, timeout) {
                Ok(_) | Err(nix::Error::EINTR) => {}
                Err(error) => return Err(error).context("cannot wait for frames"),
            }
        }
        Ok(receiver.refresh() > 0)
    }

    /// Attaches again if the interface has been replaced, or has another MTU or number of queues.
    fn follow_link(&mut self) -> Result<()> {
        self.next_check = Instant::now() + CHECK_INTERVAL;
        let name = self.interface.name();
        let link = xdp_link(&self.interface).ok().filter(|_| self.interface.is_enabled());
        let Some(link) = link else {
            if !std::mem::replace(&mut self.is_down, true) {
                tracing::warn!("{name} is down; capture resumes when it is back");
            }
            return Ok(());
        };
        if (link.index, link.queues) != (self.link.index, self.link.queues) || link.mtu > self.link.mtu {
            if self.is_shared {
                let cause = std::io::Error::other("it is shared between capture threads");
                return Err(cause).context(format_args!("{name} has changed, and capture cannot resume on it"));
            }
            self.dropped_before += self.port.take().map_or(0, |port| port.receiver.dropped());
            self.port = attach(name, &link, &self.config, 1)?.pop();
            self.link = link;
        }
        if std::mem::take(&mut self.is_down) {
            tracing::info!("{name} is up again");
        }
        Ok(())
    }
}

impl Source for AfXdp {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        self.is_busy = self.wait(timeout)?;
        if !self.is_busy && Instant::now() >= self.next_check {
            self.follow_link()?;
        }
        let Some(port) = self.port.as_mut().filter(|_| self.is_busy) else { return Ok(Read::Idle) };
        let frames = self.batch.start();
        port.receiver.lend(BATCH, frames);
        Ok(self.selector.apply(frames))
    }

    fn stats(&mut self) -> SourceStats {
        SourceStats {
            dropped: self.dropped_before + self.port.as_ref().map_or(0, |port| port.receiver.dropped()),
            bpf_filtered: self.selector.refused,
            offloaded_checksums: self.offloaded_checksums,
            ..SourceStats::default()
        }
    }

    fn is_live(&self) -> bool {
        true
    }
}

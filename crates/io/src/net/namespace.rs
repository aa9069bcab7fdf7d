//! Private test hosts.

use std::ffi::OsStr;
use std::fs::File;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::{panic, thread};

use nix::sched::{CloneFlags, setns, unshare};

use super::interface::{Interface, family_and_octets};
use super::netlink::{self, Request};
use super::veth;
use crate::error::{Context, Result};

/// The address ranges of Weir's synthetic and benchmark traffic.
const TRACE_RANGES: [(IpAddr, u8); 3] = [
    (IpAddr::V4(Ipv4Addr::new(10, 128, 0, 0)), 9),
    (IpAddr::V4(Ipv4Addr::new(198, 18, 0, 0)), 15),
    (IpAddr::V6(Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 0)), 48),
];

/// A network namespace with a loopback interface and no link to anything.
///
/// It has no name. The kernel removes it, with its interfaces, when its clones are dropped and the processes in it
/// have ended, so not even a crash leaves it behind.
#[derive(Clone, Debug)]
pub struct Namespace(Arc<File>);

impl Namespace {
    /// Creates one, which needs `CAP_SYS_ADMIN`.
    pub fn new() -> Result<Self> {
        on_own_thread(|| {
            let what = "cannot create a network namespace";
            unshare(CloneFlags::CLONE_NEWNET).needs("CAP_SYS_ADMIN", what)?;
            Interface::open("lo")?.set_up(true)?;
            Ok(Self(Arc::new(File::open("/proc/thread-self/ns/net").context(what)?)))
        })
    }

    /// Runs `work` on a thread inside the namespace. The sockets, sources and sinks that it opens stay there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            setns(&self.0, CloneFlags::CLONE_NEWNET).needs("CAP_SYS_ADMIN", "cannot enter a network namespace")?;
            work()
        })
    }

    /// A command that will run inside the namespace.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (mut command, namespace) = (Command::new(program), self.0.clone());
        // SAFETY: the closure makes one system call and allocates nothing, so it may run between fork and exec.
        unsafe { command.pre_exec(move || Ok(setns(&namespace, CloneFlags::CLONE_NEWNET)?)) };
        command
    }

    /// Links the new interface `name` here to the new interface `peer` in `other`. Both come up silent.
    pub fn connect(&self, name: &str, other: &Self, peer: &str, mtu: u32) -> Result<()> {
        self.run(|| {
            veth::add_pair(name, peer, Some(other.0.as_raw_fd()), mtu)?;
            other.run(|| veth::bring_up(peer))?;
            veth::bring_up(name)
        })
    }

    /// Opens one of the namespace's interfaces.
    pub fn interface(&self, name: &str) -> Result<Interface> {
        self.run(|| Interface::open(name))
    }

    /// Makes this host the owner of 10.128.0.0/9, 198.18.0.0/15 and 2001:2::/48, where replayed traffic is addressed.
    pub fn own_trace_ranges(&self) -> Result<()> {
        let loopback = self.interface("lo")?;
        TRACE_RANGES.into_iter().try_for_each(|(address, prefix)| {
            let (family, octets) = family_and_octets(address);
            let place = [libc::RT_TABLE_LOCAL, libc::RTPROT_STATIC, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
            let header = [[family, prefix, 0, 0], place, [0; 4]].concat();
            let route = Request::new(libc::RTM_NEWROUTE, netlink::CREATE, &header);
            loopback.change(route.bytes(libc::RTA_DST, &octets).number(libc::RTA_OIF, loopback.index()?))
        })
    }
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
}

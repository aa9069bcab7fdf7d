//! Privileges, processor affinity, resource use and child processes.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use caps::{CapSet, CapsHashSet};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal;
use nix::sys::time::TimeValLike;
use nix::unistd::{self, Gid, Group, Pid, User};

use crate::error::{Context, Error, Result};

/// A capability that may be kept when the others are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    /// Capture from interfaces and send on them.
    NetRaw,
    /// Create and configure interfaces.
    NetAdmin,
}

impl Capability {
    /// Its name in capabilities(7).
    pub fn name(self) -> &'static str {
        match self {
            Capability::NetRaw => "CAP_NET_RAW",
            Capability::NetAdmin => "CAP_NET_ADMIN",
        }
    }
}

/// Packet sockets and links take the first two, eBPF programs the third, and the memory of AF_XDP sockets the last.
const FOR_OPENING: [caps::Capability; 4] = [
    caps::Capability::CAP_NET_RAW,
    caps::Capability::CAP_NET_ADMIN,
    caps::Capability::CAP_BPF,
    caps::Capability::CAP_IPC_LOCK,
];

/// Becomes `user`, with `group` or else the user's own, and keeps only the capabilities in `keep`.
///
/// Every thread changes user. Capabilities belong to threads, so only the calling thread and the threads and
/// children that it starts later have those in `keep`.
pub fn drop_privileges(user: &str, group: Option<&str>, keep: &[Capability]) -> Result<()> {
    become_user(user, group)?;
    keep_capabilities(keep)
}

/// As [`drop_privileges`], but keeps every capability that opening a source or a sink can take, `CAP_BPF` and
/// `CAP_IPC_LOCK` included. Follow it with [`keep_capabilities`] once they are open.
pub fn drop_privileges_before_opening(user: &str, group: Option<&str>) -> Result<()> {
    become_user(user, group)?;
    retain(|capability| FOR_OPENING.contains(&capability))
}

/// Gives up the calling thread's capabilities for sources and sinks. A thread that starts while those are being opened
/// would otherwise keep them.
pub(crate) fn drop_opening_capabilities() -> Result<()> {
    let narrow = || {
        for capability in FOR_OPENING {
            caps::drop(None, CapSet::Effective, capability)?;
            caps::drop(None, CapSet::Permitted, capability)?;
        }
        Ok::<_, caps::errors::CapsError>(())
    };
    narrow().map_err(io::Error::other).context("cannot drop capabilities")
}

fn become_user(user: &str, group: Option<&str>) -> Result<()> {
    let what = format!("cannot become user {user}");
    let account =
        User::from_name(user).context(&what)?.ok_or_else(|| Error::Invalid(format!("no such user: {user}")))?;
    let gid = group.map(group_id).transpose()?.map_or(account.gid, Gid::from_raw);
    if (unistd::geteuid(), unistd::getegid()) != (account.uid, gid) {
        prctl::set_keepcaps(true).context(&what)?;
        unistd::setgroups(&[gid]).needs("CAP_SETGID", &what)?;
        unistd::setresgid(gid, gid, gid).needs("CAP_SETGID", &what)?;
        unistd::setresuid(account.uid, account.uid, account.uid).needs("CAP_SETUID", &what)?;
        prctl::set_keepcaps(false).context(&what)?;
    }
    Ok(())
}

/// The number of a group that is given by name or by number.
pub(crate) fn group_id(name: &str) -> Result<u32> {
    let group = Group::from_name(name).context(format_args!("cannot look up the group {name}"))?;
    let id = group.map(|group| group.gid.as_raw()).or(name.parse().ok());
    id.ok_or_else(|| Error::Invalid(format!("no such group: {name}")))
}

/// Gives up, for good, every capability of the calling thread that is not in `keep`. Children inherit the rest.
pub fn keep_capabilities(keep: &[Capability]) -> Result<()> {
    let wanted = keep.iter().map(|capability| match capability {
        Capability::NetRaw => caps::Capability::CAP_NET_RAW,
        Capability::NetAdmin => caps::Capability::CAP_NET_ADMIN,
    });
    let wanted: CapsHashSet = wanted.collect();
    retain(|capability| wanted.contains(&capability))
}

fn retain(is_kept: impl Fn(caps::Capability) -> bool) -> Result<()> {
    let narrow = || {
        let mut kept = caps::read(None, CapSet::Permitted)?;
        kept.retain(|capability| is_kept(*capability));
        for set in [CapSet::Effective, CapSet::Inheritable, CapSet::Permitted, CapSet::Ambient] {
            caps::set(None, set, &kept)?;
        }
        Ok::<_, caps::errors::CapsError>(())
    };
    narrow().map_err(io::Error::other).context("cannot drop capabilities")
}

/// The processors that the calling thread may run on.
pub fn allowed_cpus() -> Result<Vec<usize>> {
    let set = sched_getaffinity(Pid::from_raw(0)).context("cannot read the processor affinity")?;
    Ok((0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).collect())
}

/// Keeps the calling thread on one processor.
pub fn pin_thread(cpu: usize) -> Result<()> {
    let mut set = CpuSet::new();
    set.set(cpu)
        .and_then(|()| sched_setaffinity(Pid::from_raw(0), &set))
        .context(format_args!("cannot pin a thread to processor {cpu}"))
}

/// Has this process, and those that it starts, take further memory in ordinary pages. Huge pages are faster, but each
/// is resident as a whole once a byte of it is used.
pub fn stop_using_huge_pages() -> Result<()> {
    nix::sys::prctl::set_thp_disable(true).context(format_args!("cannot turn huge pages off"))
}

/// User and system time used so far by all threads of this process.
pub fn cpu_time() -> Duration {
    usage(UsageWho::RUSAGE_SELF)
}

/// User and system time used so far by the calling thread.
pub fn thread_cpu_time() -> Duration {
    // getrusage(2) counts a running thread's time only up to the last scheduler tick.
    nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

/// User and system time used by the children that have ended and been waited for.
pub fn children_cpu_time() -> Duration {
    usage(UsageWho::RUSAGE_CHILDREN)
}

fn usage(who: UsageWho) -> Duration {
    let micros = getrusage(who).map_or(0, |usage| (usage.user_time() + usage.system_time()).num_microseconds());
    Duration::from_micros(micros as u64)
}

/// Ends the process without running exit handlers, which is not safe while another thread is inside a C++ library.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no precondition, and does not return.
    unsafe { libc::_exit(status.into()) }
}

/// Has the kernel kill the child when the *thread* that spawns it ends, however it ends.
pub fn die_with_parent(command: &mut Command) -> &mut Command {
    let parent = unistd::getpid();
    let arm = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        // The parent may have died before the request was made.
        if unistd::getppid() == parent { Ok(()) } else { Err(nix::Error::ESRCH.into()) }
    };
    // SAFETY: the closure makes two system calls and allocates nothing, so it may run between fork and exec.
    unsafe { command.pre_exec(arm) }
}

/// Tells a service manager that waits for it that the start is complete (`sd_notify`).
pub fn notify_ready() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};
    let Ok(name) = std::env::var("NOTIFY_SOCKET") else { return };
    let address =
        name.strip_prefix('@').map_or_else(|| SocketAddr::from_pathname(&name), SocketAddr::from_abstract_name);
    if let Err(error) = address.and_then(|address| UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address)) {
        tracing::warn!("cannot notify the service manager: {error}");
    }
}

//! What `/proc` says about a process.

use std::fs;

use serde::{Deserialize, Serialize};

/// A sensor is one process, or a wrapper and a few. No more than this many of its processes are looked at.
const MAX_DESCENDANTS: usize = 64;

/// A process id that cannot be mistaken for a later process with the same number.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ProcessId {
    pub(super) pid: u32,
    boot: String,
    start_ticks: u64,
}

impl ProcessId {
    /// The process that has `pid` now, if one does and it is still running.
    pub(super) fn of(pid: u32) -> Option<Self> {
        let start_ticks = Stat::of(pid).filter(|stat| stat.state != 'Z')?.start_ticks;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Some(Self { pid, boot, start_ticks })
    }

    pub(super) fn is_running(&self) -> bool {
        Self::of(self.pid).as_ref() == Some(self)
    }
}

/// `pid` and its descendants.
fn family(pid: u32) -> impl Iterator<Item = u32> {
    let mut pending = vec![pid];
    let next = move || {
        let pid = pending.pop()?;
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
        pending.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        Some(pid)
    };
    std::iter::from_fn(next).take(MAX_DESCENDANTS)
}

/// The first of `pid` and its descendants that a signal has stopped.
pub(super) fn find_stopped(pid: u32) -> Option<u32> {
    family(pid).find(|&pid| Stat::of(pid).is_some_and(|stat| stat.state == 'T'))
}

/// Whether a thread of `pid` or of a descendant is running, or waits for a processor or a disk.
pub(super) fn is_busy(pid: u32) -> bool {
    let threads = family(pid).flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten());
    let mut states = threads.filter_map(|thread| Stat::of(thread.file_name().to_str()?.parse().ok()?));
    states.any(|stat| matches!(stat.state, 'R' | 'D'))
}

struct Stat {
    state: char,
    start_ticks: u64,
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        // proc_pid_stat(5): the state is field 3 and the start time field 22; field 2 ends at the last parenthesis.
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        Some(Self { state: fields.next()?.chars().next()?, start_ticks: fields.nth(18)?.parse().ok()? })
    }
}

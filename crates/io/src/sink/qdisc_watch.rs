//! Finding the packets that a qdisc drops after the kernel has accepted them.
//!
//! `fq_codel`, `sfq` and their like make room by dropping a frame that is already queued, and its sender is not told.
//! Only the qdisc's counter shows it. So behind a qdisc a packet stays queued until the next reading of that counter.
//!
//! The counter does not say whose frames were lost. Sinks of this process that share a qdisc divide its drops, and
//! another program's drops are taken for ours: in doubt, a loss is reported.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant};
use std::{fs, io};

use crate::net::{Egress, Qdisc, QdiscReader};

/// The time between readings while packets are sent. Each takes the kernel's lock on all network settings.
const READ_INTERVAL: Duration = Duration::from_millis(100);

/// A network namespace, an interface in it, and the handle of its root qdisc.
type QdiscId = (u64, u32, u32);

/// What the sinks behind one qdisc share.
#[derive(Default)]
struct Shared {
    /// Held for reading across a send, so that `refusals` is never behind the kernel's count when that is read.
    drops: RwLock<DropCount>,
    /// Drops for which a sender got an error, and which it has dealt with itself.
    refusals: AtomicU64,
    /// The packets of all these sinks that were accepted and are not yet known to have left.
    pending: AtomicU64,
}

#[derive(Default)]
struct DropCount {
    last_reading: u32,
    /// Drops that no sink has counted yet.
    unclaimed: u64,
}

/// What has become of some pending packets.
#[derive(Clone, Copy, Default)]
pub(super) struct Settled {
    pub(super) delivered: u64,
    pub(super) dropped: u64,
}

/// One sink's view of the qdisc in front of it.
pub(super) struct QdiscWatch {
    reader: QdiscReader,
    namespace: u64,
    watched: Option<(QdiscId, Arc<Shared>)>,
    pending: u64,
    last_read: Instant,
}

impl QdiscWatch {
    pub(super) fn open(egress: Egress) -> io::Result<Self> {
        let namespace = fs::metadata("/proc/thread-self/ns/net").map_or(0, |file| file.ino());
        let reader = QdiscReader::open(egress)?;
        let mut watch = Self { reader, namespace, watched: None, pending: 0, last_read: Instant::now() };
        watch.settle(false);
        Ok(watch)
    }

    /// Runs `send`, which also says whether the qdisc refused a frame.
    pub(super) fn sending<T>(&self, send: impl FnOnce() -> (T, bool)) -> T {
        let Some((_, shared)) = &self.watched else { return send().0 };
        let _no_reading_meanwhile = shared.drops.read();
        let (result, was_refused) = send();
        shared.refusals.fetch_add(was_refused.into(), Relaxed);
        result
    }

    /// Takes note of packets that the kernel accepted, and returns how many of them need no watching.
    pub(super) fn accept(&mut self, packets: u64) -> u64 {
        let Some((_, shared)) = &self.watched else { return packets };
        shared.pending.fetch_add(packets, Relaxed);
        self.pending += packets;
        0
    }

    pub(super) fn is_due(&self) -> bool {
        self.last_read.elapsed() >= READ_INTERVAL
    }

    /// Reads the qdisc. With `has_unsent`, as many packets as it holds stay pending.
    pub(super) fn settle(&mut self, has_unsent: bool) -> Settled {
        self.last_read = Instant::now();
        let before = self.watched.clone();
        let mut drops = before.as_ref().map(|it| it.1.drops.write().unwrap_or_else(PoisonError::into_inner));
        let qdisc = self.reader.read().map(|qdisc| ((self.namespace, qdisc.interface, qdisc.handle), qdisc));
        let mut settled = Settled { delivered: self.pending, dropped: 0 };
        match (&before, &mut drops, qdisc) {
            (Some((id, shared)), Some(drops), Some((current, qdisc))) if *id == current => {
                settled.dropped = shared.claim_drops(drops, qdisc, self.pending);
                let held = if has_unsent { qdisc.length.into() } else { 0 };
                settled.delivered = (self.pending - settled.dropped).saturating_sub(held);
            }
            _ => self.watched = qdisc.map(|(id, qdisc)| (id, Shared::of(id, qdisc))),
        }
        self.pending -= settled.delivered + settled.dropped;
        if let Some((_, shared)) = &before {
            shared.pending.fetch_sub(settled.delivered + settled.dropped, Relaxed);
        }
        settled
    }
}

impl Drop for QdiscWatch {
    fn drop(&mut self) {
        if let Some((_, shared)) = &self.watched {
            shared.pending.fetch_sub(self.pending, Relaxed);
        }
    }
}

impl Shared {
    fn of(id: QdiscId, qdisc: Qdisc) -> Arc<Self> {
        static ALL: LazyLock<Mutex<HashMap<QdiscId, Weak<Shared>>>> = LazyLock::new(Mutex::default);
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, shared| shared.strong_count() > 0);
        all.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let drops = RwLock::new(DropCount { last_reading: qdisc.drops, unclaimed: 0 });
            let shared = Arc::new(Self { drops, ..Self::default() });
            all.insert(id, Arc::downgrade(&shared));
            shared
        })
    }

    /// The share of the drops so far that falls to a sink with `own` pending packets.
    fn claim_drops(&self, drops: &mut DropCount, qdisc: Qdisc, own: u64) -> u64 {
        // A count that went back belongs to a new qdisc with the old one's handle.
        let new = u64::try_from(qdisc.drops.wrapping_sub(drops.last_reading) as i32).unwrap_or(0);
        let all = self.pending.load(Relaxed);
        drops.last_reading = qdisc.drops;
        drops.unclaimed = (drops.unclaimed + new).saturating_sub(self.refusals.swap(0, Relaxed)).min(all);
        let share = (drops.unclaimed * own).div_ceil(all.max(1));
        drops.unclaimed -= share;
        share
    }
}

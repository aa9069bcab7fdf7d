//! One order for the steps of all workers, kept only where it shows.
//!
//! Every step has a place in one order, which is the order in which a single worker would run them. Workers run freely
//! until a step uses state that flows share. That step then waits for the earlier steps about the same hosts, wherever
//! they are queued. Each worker takes its own steps in order, so the earliest unfinished step waits for nothing, and
//! nothing can deadlock.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use weir_packet::Address;

const STEPS_PER_FILTER_WORD: usize = 16;

/// Keeps thresholds, host bits and announced flows independent of how work is shared among workers and sensors.
///
/// Give a clone to each [`Tracker`](crate::Tracker) whose workers have one [`Shared`](crate::Shared). A job can then
/// wait for other workers' jobs, so each worker needs a thread of its own, and each job must be run or dropped.
#[derive(Clone)]
pub struct Sequencer(Arc<Registry>);

struct Registry {
    orders_thresholds: bool,
    serial: AtomicU64,
    /// The batches that are not finished.
    batches: Mutex<Batches>,
    advanced: Condvar,
}

type Batches = BTreeMap<Position, Arc<BatchProgress>>;

/// A batch's place in the order: the serial number of the burst that it has or follows, and then its own.
pub(crate) type Position = (u64, u64);

/// The jobs that were made from one burst, once they have been.
type BatchProgress = OnceLock<Vec<JobProgress>>;

/// Its worker writes to it at every step, so it shares no cache line.
#[repr(align(128))]
struct JobProgress {
    order: StepOrder,
    /// How many steps have been run.
    done: AtomicUsize,
    /// The least value of `done` that another worker is waiting for.
    awaited: AtomicUsize,
}

/// For each step of a job, its rank among the steps of its batch, and a hash of each of its hosts.
pub(crate) struct StepOrder {
    ranks: Vec<u64>,
    hosts: Vec<[u16; 2]>,
    /// A bit for each of those hashes, folded, which spares most waits a pass over the steps of other workers.
    host_filter: Box<[u64]>,
}

impl StepOrder {
    pub(crate) const STEP_MEMORY: usize = size_of::<u64>() + size_of::<[u16; 2]>();

    /// Takes the steps in the order of their ranks.
    pub(crate) fn new(ranks: Vec<u64>, hosts: Vec<[u16; 2]>) -> StepOrder {
        let words = (hosts.len() / STEPS_PER_FILTER_WORD).next_power_of_two();
        let mut order = StepOrder { ranks, hosts, host_filter: vec![0; words].into() };
        for &host in order.hosts.as_flattened() {
            let (word, bit) = order.filter_place(host);
            order.host_filter[word] |= bit;
        }
        order
    }

    #[inline]
    fn filter_place(&self, host: u16) -> (usize, u64) {
        (usize::from(host / 64) & (self.host_filter.len() - 1), 1 << (host % 64))
    }

    /// False only if no step is about both `hosts`.
    fn may_be_about(&self, hosts: [u16; 2]) -> bool {
        hosts.map(|host| self.filter_place(host)).iter().all(|&(word, bit)| self.host_filter[word] & bit != 0)
    }

    /// Hosts with the same hash are taken for one, which only keeps more steps in order.
    #[inline]
    pub(crate) fn hash(Address(host): Address) -> u16 {
        ((host as u64 ^ (host >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
    }
}

/// The steps whose order a use of shared state depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// Those about both of these hosts, which may be the same.
    Hosts([Address; 2]),
    All,
}

impl Sequencer {
    /// Orders host bits and announced flows and, if `orders_thresholds`, thresholds too.
    ///
    /// Order decides which of a host's matches a threshold lets through, but not how many. A flood of matches that it
    /// counts makes the workers take turns, which suits files better than a live link.
    pub fn new(orders_thresholds: bool) -> Sequencer {
        let (batches, advanced) = Default::default();
        Sequencer(Arc::new(Registry { orders_thresholds, serial: AtomicU64::new(1), batches, advanced }))
    }

    /// Reserves the next place for a burst that waits in a sensor's queue. Later bursts may wait for it in any sensor,
    /// until it has been given to [`Tracker::set_ticket`](crate::Tracker::set_ticket) or dropped. A tracker must get its
    /// tickets in the order in which they were taken.
    pub fn ticket(&self) -> Ticket {
        let serial = self.0.serial.fetch_add(1, SeqCst);
        self.reserve((serial, serial))
    }

    /// Reserves a place behind `previous`, and ahead of the bursts that may be queued for the same tracker.
    pub(crate) fn ticket_after(&self, previous: Position) -> Ticket {
        self.reserve((previous.0, self.0.serial.fetch_add(1, SeqCst)))
    }

    fn reserve(&self, position: Position) -> Ticket {
        let progress = Arc::<BatchProgress>::default();
        self.0.lock().insert(position, progress.clone());
        Ticket { registry: self.0.clone(), position, progress }
    }
}

impl Registry {
    fn lock(&self) -> MutexGuard<'_, Batches> {
        self.batches.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn first_batch(&self, range: (Bound<Position>, Bound<Position>)) -> Option<(Position, Arc<BatchProgress>)> {
        self.lock().range(range).next().map(|(position, batch)| (*position, batch.clone()))
    }

    fn wait_until(&self, is_ready: impl Fn() -> bool) {
        drop(self.advanced.wait_while(self.lock(), |_| !is_ready()));
    }

    /// Taking the lock first makes sure that a worker which has just found nothing ready is asleep, and so hears this.
    fn notify(&self) {
        drop(self.lock());
        self.advanced.notify_all();
    }
}

/// A burst's place in a [`Sequencer`]'s order.
pub struct Ticket {
    registry: Arc<Registry>,
    position: Position,
    progress: Arc<BatchProgress>,
}

impl Ticket {
    pub(crate) fn position(&self) -> Position {
        self.position
    }

    /// Publishes the steps of each job that was made from the burst, and returns the jobs' places.
    pub(crate) fn into_places(self, orders: Vec<StepOrder>) -> Vec<JobPlace> {
        let count = orders.len();
        let start = |order| JobProgress { order, done: AtomicUsize::new(0), awaited: AtomicUsize::new(usize::MAX) };
        self.progress.get_or_init(|| orders.into_iter().map(start).collect());
        self.registry.notify();
        let ticket = Arc::new(self);
        (0..count).map(|index| JobPlace { ticket: ticket.clone(), index, cleared: Mutex::new(None) }).collect()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.progress.get_or_init(Vec::new);
        self.registry.lock().remove(&self.position);
        self.registry.advanced.notify_all();
    }
}

/// One job's place in the order. Dropping it counts the job as done.
pub(crate) struct JobPlace {
    ticket: Arc<Ticket>,
    index: usize,
    /// The last step that waited, and for what.
    cleared: Mutex<Option<(usize, Scope)>>,
}

impl JobPlace {
    fn progress(&self) -> &JobProgress {
        &self.ticket.progress.get().expect("places are made after their jobs are published")[self.index]
    }

    pub(super) fn orders_thresholds(&self) -> bool {
        self.ticket.registry.orders_thresholds
    }

    /// Notes that the job's first `done` steps have been run.
    ///
    /// A fence here would make every step wait for its stores' cache misses. Without one, a worker that begins to wait
    /// just now may go unnoticed, but only until a later step or [`wake_all_due`](Self::wake_all_due).
    #[inline]
    pub(crate) fn advance(&self, done: usize) {
        let progress = self.progress();
        progress.done.store(done, Release);
        if progress.awaited.load(Relaxed) <= done {
            progress.awaited.store(usize::MAX, SeqCst);
            self.ticket.registry.notify();
        }
    }

    /// Leaves nobody waiting for the first `done` steps. It must precede any wait, and the job's end.
    fn wake_all_due(&self, done: usize) {
        self.progress().done.store(done, Release);
        fence(SeqCst);
        self.advance(done);
    }

    /// Waits until every step in `scope` that comes before the step in hand has been run.
    pub(super) fn wait_for_earlier_steps(&self, scope: Scope) {
        let (Ticket { registry, position, progress: own_batch }, own) = (&*self.ticket, self.progress());
        let step = own.done.load(SeqCst);
        if self.cleared.lock().unwrap_or_else(PoisonError::into_inner).replace((step, scope)) == Some((step, scope)) {
            return;
        }
        self.wake_all_due(step);
        // The outside of a tunnel has hosts that no step is listed under, so it waits for all.
        let wanted = match scope {
            Scope::Hosts(hosts) => Some(hosts.map(StepOrder::hash)).filter(|&it| is_about(own.order.hosts[step], it)),
            Scope::All => None,
        };
        // A batch may reserve a place for its sequel, so the next one is looked up only when this one is known.
        let mut passed = Bound::Unbounded;
        while let Some((at, batch)) = registry.first_batch((passed, Bound::Included(*position))) {
            passed = Bound::Excluded(at);
            if batch.get().is_none() {
                registry.wait_until(|| batch.get().is_some());
            }
            let may_matter = |job: &&JobProgress| wanted.is_none_or(|hosts| job.order.may_be_about(hosts));
            for job in batch.get().into_iter().flatten().filter(may_matter) {
                let is_earlier = |&rank: &u64| !Arc::ptr_eq(&batch, own_batch) || rank < own.order.ranks[step];
                let (done, end) = (job.done.load(SeqCst), job.order.ranks.partition_point(is_earlier));
                let unfinished = job.order.hosts.get(done..end).unwrap_or_default();
                if let Some(last) = last_about(unfinished, wanted) {
                    let needed = done + last + 1;
                    registry.wait_until(|| {
                        job.awaited.fetch_min(needed, SeqCst);
                        job.done.load(SeqCst) >= needed
                    });
                }
            }
        }
    }
}

#[inline]
fn is_about([low, high]: [u16; 2], wanted: [u16; 2]) -> bool {
    ((low == wanted[0]) | (high == wanted[0])) & ((low == wanted[1]) | (high == wanted[1]))
}

/// The last of `steps` that is about the `wanted` hosts, or the last of all without them.
fn last_about(steps: &[[u16; 2]], wanted: Option<[u16; 2]>) -> Option<usize> {
    let Some(wanted) = wanted else { return steps.len().checked_sub(1) };
    // Nearly always there is none, and a loop that never ends early finds that with vector instructions.
    let is_any = steps.iter().fold(false, |is_any, &hosts| is_any | is_about(hosts, wanted));
    is_any.then(|| steps.iter().rposition(|&hosts| is_about(hosts, wanted)))?
}

impl Drop for JobPlace {
    fn drop(&mut self) {
        self.wake_all_due(self.progress().order.ranks.len());
    }
}

//! The workers of one bundled sensor.
//!
//! There is no reader thread. A worker whose queue is short takes the [`Reader`] from the scheduler, reads one burst,
//! and puts it back. One lock guards the scheduler, and it is taken a few times for each burst, never for each packet.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use weir_io::EventLog;
use weir_packet::Time;
use weir_sensor::{Job, Load, Sequencer, Spread, Stats, Tracker, Worker};

use super::shared::Bundled;
use crate::error::{Error, Result};
use crate::queue::{Popped, Queue};
use crate::threads::{TICK, lock};

/// Among several, a worker reads while it has fewer jobs than this, so that it never waits for another to read. With
/// more, packets would leave the cache before their turn.
const SHORT_QUEUE: usize = 2;
/// It also reads while it has fewer jobs than this and less than this weight. Jobs so light can be done in one read's time.
const LIGHT_QUEUE: (usize, usize) = (2 * SHORT_QUEUE, 400 << 10);
/// When one flow has all the work, its queue grows. Nobody reads while a queue has this many jobs and this weight.
const LONG_QUEUE: (usize, usize) = (2 * SHORT_QUEUE, 3 << 20);
/// What `flow.memory` is charged for each worker's part of the heap, which has half-used pages of up to 4 MiB for each
/// size of block. Under floods, the peak passed the sum of the blocks by about this much for each worker.
const ALLOCATOR_RESERVE: usize = 8 << 20;

/// Gives the next burst, waiting for it at most as long as it is told.
pub(crate) type Feed<'a> = Box<dyn FnMut(Duration) -> Result<Popped> + Send + 'a>;
/// How long a worker with nothing to do lets a [`Feed`] wait, and so how late a flow on a silent link times out.
const IDLE_WAIT: Duration = TICK.saturating_mul(5);
/// A read of large packets from a file takes less than this, and a worker that fell asleep would take as long to wake.
const SPIN: Duration = Duration::from_micros(150);

struct Reader<'a> {
    /// `None` once the input has ended.
    feed: Option<Feed<'a>>,
    tracker: Tracker,
    /// The time of the last packet, and when it was read.
    latest: Option<(Time, Instant)>,
}

struct Scheduler<'a> {
    /// `None` while a worker reads, and for good once every flow has been handed to a worker.
    reader: Option<Reader<'a>>,
    /// No more jobs will be made.
    is_drained: bool,
    /// A worker has died, so its jobs will never be done.
    is_abandoned: bool,
    queues: Vec<VecDeque<Job>>,
    loads: Vec<Load>,
    /// With the worker and round of their job, oldest first.
    spreads: VecDeque<(usize, u64, Arc<Spread>)>,
    asleep: Vec<bool>,
    /// The last read found nothing, so only a worker with nothing else to do should try again.
    is_idle: bool,
    error: Option<Error>,
}

struct Pool<'a> {
    bundled: &'a Bundled,
    queue: Option<&'a Queue>,
    scheduler: Mutex<Scheduler<'a>>,
    changed: Condvar,
    /// How many reads have ended.
    reads: AtomicU64,
    /// Each worker's counters, and then the tracker's.
    stats: Arc<[Mutex<Stats>]>,
}

/// Runs one sensor until `feed` ends, which pops `queue` if there is one. The calling thread is its first worker.
pub(crate) fn run_sensor(bundled: &Bundled, feed: Feed<'_>, queue: Option<&Queue>) -> Result<()> {
    let workers = bundled.settings.workers;
    let schedule =
        weir_sensor::Schedule { parallel: bundled.settings.parallel, spread_after: bundled.settings.spread_after };
    let mut tracker = Tracker::new(bundled.config.clone(), schedule);
    if workers > 1 || queue.is_some() && bundled.file_order.is_some() {
        tracker.set_sequencer(bundled.file_order.clone().unwrap_or_else(|| Sequencer::new(false)));
    }
    let scheduler = Scheduler {
        reader: Some(Reader { feed: Some(feed), tracker, latest: None }),
        is_drained: false,
        is_abandoned: false,
        queues: (0..workers).map(|_| VecDeque::new()).collect(),
        loads: vec![Load::default(); workers],
        spreads: VecDeque::new(),
        asleep: vec![false; workers],
        is_idle: false,
        error: None,
    };
    let pool = &Pool {
        bundled,
        queue,
        scheduler: Mutex::new(scheduler),
        changed: Condvar::new(),
        reads: AtomicU64::new(0),
        stats: bundled.counters(workers + 1),
    };
    std::thread::scope(|scope| {
        let guard = AbandonOnDrop(pool);
        for index in 1..workers {
            let thread = std::thread::Builder::new().name("weir-worker".into());
            let started = thread.spawn_scoped(scope, move || pool.work(index));
            started.map_err(|error| Error::Failed(format!("cannot start a worker: {error}")))?;
        }
        std::mem::forget(guard);
        pool.work(0);
        Ok::<_, Error>(())
    })?;
    lock(&pool.scheduler).error.take().map_or(Ok(()), Err)
}

/// When dropped, tells all workers to give up.
struct AbandonOnDrop<'p, 'a>(&'p Pool<'a>);

impl Drop for AbandonOnDrop<'_, '_> {
    fn drop(&mut self) {
        let mut scheduler = lock(&self.0.scheduler);
        scheduler.is_abandoned = true;
        scheduler.discard_work();
        drop(scheduler);
        if let Some(queue) = self.0.queue {
            queue.leave_order();
        }
        self.0.changed.notify_all();
    }
}

impl<'a> Pool<'a> {
    fn work(&self, index: usize) {
        let on_panic = AbandonOnDrop(self);
        let mut worker = Worker::new(self.bundled.detector(), self.bundled.config.clone(), self.bundled.shared.clone());
        let pinned = self.bundled.pin_worker();
        let mut scheduler = lock(&self.scheduler);
        scheduler.note(pinned);
        let mut awaited = None;
        while !scheduler.is_abandoned {
            scheduler = if let Some(reader) = scheduler.take_reader(index) {
                self.read(reader, index, scheduler)
            } else if let Some(job) = scheduler.queues[index].pop_front() {
                self.run_job(job, &mut worker, scheduler)
            } else if let Some((.., spread)) = scheduler.spreads.pop_back() {
                // The newest is the one that its owner will want last.
                self.release(scheduler);
                self.bundled.update_rules(&mut worker);
                worker.help(&spread);
                lock(&self.scheduler)
            } else if scheduler.is_drained {
                break;
            } else if self.queue.is_none() && scheduler.reader.is_none() && awaited != Some(self.reads.load(Relaxed)) {
                awaited = Some(self.await_read(scheduler));
                lock(&self.scheduler)
            } else {
                if scheduler.has_work_for_sleepers() {
                    self.changed.notify_all();
                }
                scheduler.asleep[index] = true;
                let mut scheduler = self.changed.wait(scheduler).unwrap_or_else(PoisonError::into_inner);
                scheduler.asleep[index] = false;
                scheduler
            };
        }
        if scheduler.is_abandoned {
            scheduler.discard_work();
        }
        *lock(&self.stats[index]) = worker.stats();
        std::mem::forget(on_panic);
    }

    /// Spins for a moment until another worker's read of a file has ended, and gives the number of that read.
    fn await_read(&self, scheduler: MutexGuard<'_, Scheduler<'a>>) -> u64 {
        let (read, began) = (self.reads.load(Relaxed), Instant::now());
        self.release(scheduler);
        while self.reads.load(Relaxed) == read && began.elapsed() < SPIN {
            std::hint::spin_loop();
        }
        read
    }

    fn run_job<'g>(
        &'g self,
        job: Job,
        worker: &mut Worker,
        mut scheduler: MutexGuard<'g, Scheduler<'a>>,
    ) -> MutexGuard<'g, Scheduler<'a>> {
        let (index, round, weight) = (job.worker(), job.round(), job.weight());
        scheduler.spreads.retain(|spread| (spread.0, spread.1) != (index, round));
        self.release(scheduler);
        self.bundled.update_rules(worker);
        let mut logged = Ok(());
        worker.run(job, &mut |events| {
            if logged.is_ok() {
                logged = self.bundled.logs.write(events);
            }
        });
        *lock(&self.stats[index]) = worker.stats();
        if let Some(budget) = &self.bundled.budget {
            budget.pace_worker();
        }
        let mut scheduler = lock(&self.scheduler);
        scheduler.loads[index] = Load { queued: scheduler.loads[index].queued - weight, done: round };
        scheduler.note(logged);
        scheduler
    }

    fn read<'g>(
        &'g self,
        mut reader: Reader<'a>,
        index: usize,
        scheduler: MutexGuard<'g, Scheduler<'a>>,
    ) -> MutexGuard<'g, Scheduler<'a>> {
        let is_free = scheduler.queues[index].is_empty() && scheduler.spreads.is_empty();
        let patience = if is_free { IDLE_WAIT } else { Duration::ZERO };
        let has_failed = scheduler.error.is_some();
        self.release(scheduler);
        let next = reader.feed.as_mut().filter(|_| !has_failed).map_or(Ok(Popped::Closed), |feed| feed(patience));
        if let Some(queue) = self.queue.filter(|_| self.bundled.file_order.is_some()) {
            match next {
                Ok(Popped::Empty) => {}
                Ok(_) if !has_failed => {
                    if let Some(ticket) = queue.pop_ticket() {
                        reader.tracker.set_ticket(ticket);
                    }
                }
                _ => queue.leave_order(),
            }
        }
        let loads = lock(&self.scheduler).loads.clone();
        let mailbox = self.queue.map(|queue| &queue.shunt_mailbox).filter(|mailbox| mailbox.is_open());
        if let Some(mailbox) = mailbox {
            mailbox.deliver_reports(&mut reader.tracker, &self.bundled.detector());
        }
        let events: usize = self.bundled.logs.all().map(EventLog::queued_bytes).sum();
        reader.tracker.set_outside_memory(events + loads.len() * ALLOCATOR_RESERVE);
        let (jobs, result, idle) = match next {
            Ok(Popped::Burst(burst)) => {
                let last = burst.len().checked_sub(1).map(|index| burst.get(index).time());
                reader.latest = last.map(|time| (time, Instant::now())).or(reader.latest);
                reader.tracker.set_verify_checksums(self.bundled.verifies_checksums());
                reader.tracker.follow(&self.bundled.detector());
                (Some(reader.tracker.handle_burst(burst, &loads)), Ok(()), false)
            }
            // On a silent link the machine's clock carries packet time forward. A stalled file or pipe is not silent,
            // only late, and its alerts must not depend on its pace.
            Ok(Popped::Empty) => {
                let is_silent = !patience.is_zero() && self.bundled.is_real_time();
                let now = reader.latest.filter(|_| is_silent).map(|(time, read)| time + read.elapsed());
                (Some(now.map(|now| reader.tracker.handle_timeout(now, &loads)).unwrap_or_default()), Ok(()), true)
            }
            ended => {
                reader.feed = None;
                (reader.tracker.finish(&loads), ended.map(drop), false)
            }
        };
        if let Some(mailbox) = mailbox {
            mailbox.collect_requests(&mut reader.tracker);
        }
        *lock(&self.stats[loads.len()]) = reader.tracker.stats();
        let mut scheduler = lock(&self.scheduler);
        scheduler.note(result);
        scheduler.is_drained = jobs.is_none();
        scheduler.reader = (!scheduler.is_drained).then_some(reader);
        scheduler.is_idle = idle;
        for job in jobs.into_iter().flatten() {
            scheduler.push(job);
        }
        self.reads.fetch_add(1, Relaxed);
        if scheduler.is_drained {
            self.changed.notify_all();
        }
        scheduler
    }

    /// Unlocks the scheduler, and wakes the sleepers if it has anything for them.
    fn release(&self, scheduler: MutexGuard<'_, Scheduler<'a>>) {
        let wake = scheduler.has_work_for_sleepers();
        drop(scheduler);
        if wake {
            self.changed.notify_all();
        }
    }
}

impl<'a> Scheduler<'a> {
    fn may_read(&self, index: usize) -> bool {
        let is_free = self.queues[index].is_empty() && (self.spreads.is_empty() || !self.is_idle);
        let (jobs, weight) = (self.queues[index].len(), self.loads[index].queued);
        let is_short = jobs < SHORT_QUEUE || jobs < LIGHT_QUEUE.0 && weight < LIGHT_QUEUE.1;
        let runs_short = self.loads.len() > 1 && is_short && !self.is_idle;
        let is_long = |(jobs, load): (&VecDeque<Job>, &Load)| jobs.len() >= LONG_QUEUE.0 && load.queued >= LONG_QUEUE.1;
        let has_room = !self.queues.iter().zip(&self.loads).any(is_long);
        let has_memory = self.reader.as_ref().is_some_and(|reader| reader.tracker.has_room_for_jobs());
        has_memory && has_room && (is_free || runs_short)
    }

    fn has_work_for_sleepers(&self) -> bool {
        let has_work =
            |index: usize| !self.queues[index].is_empty() || !self.spreads.is_empty() || self.may_read(index);
        (0..self.asleep.len()).any(|index| self.asleep[index] && has_work(index))
    }

    fn take_reader(&mut self, index: usize) -> Option<Reader<'a>> {
        if self.may_read(index) { self.reader.take() } else { None }
    }

    fn push(&mut self, job: Job) {
        self.spreads.extend(job.spread().map(|spread| (job.worker(), job.round(), spread.clone())));
        self.loads[job.worker()].queued += job.weight();
        self.queues[job.worker()].push_back(job);
    }

    /// Drops the jobs that will never be run, since other workers may be waiting for their turn after them.
    fn discard_work(&mut self) {
        self.reader = None;
        for queue in &mut self.queues {
            queue.clear();
        }
    }

    /// The first error ends the input. What has been read is still inspected.
    fn note(&mut self, result: Result<()>) {
        self.error = self.error.take().or(result.err());
    }
}

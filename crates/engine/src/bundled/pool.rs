//! The workers of one bundled sensor.
//!
//! There is no reader thread. Reading is a role, held by whoever has taken the [`Reader`] out of the board: a worker
//! takes it when its own queue is short, and puts it back after each burst. One lock guards the board, and it is taken
//! a few times for each burst, never for each packet.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use weir_packet::Time;
use weir_sensor::{Job, Load, Spread, Stats, Tracker, Worker};

use super::Bundled;
use crate::queue::Popped;
use crate::{Error, Result, TICK, lock};

/// With company, a worker reads while its queue weighs less than this, so that it never waits for another to read.
const SHORT_QUEUE: usize = 2 << 20;
/// Nobody reads while the queues weigh this much for each worker, as they come to when one flow has all the work.
const READ_AHEAD: usize = 4 << 20;

/// Gives the next burst, waiting for it at most as long as it is told.
pub(crate) type Feed<'a> = Box<dyn FnMut(Duration) -> Result<Popped> + Send + 'a>;

struct Reader<'a> {
    /// `None` once the input has ended.
    feed: Option<Feed<'a>>,
    tracker: Tracker,
    /// The time of the last packet, and when it was read.
    latest: Option<(Time, Instant)>,
}

struct Board<'a> {
    /// `None` while a worker reads, and for good once every flow has been dealt out.
    reader: Option<Reader<'a>>,
    /// No more jobs will be made.
    dealt: bool,
    /// A worker has died, so its jobs will never be done.
    broken: bool,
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
    board: Mutex<Board<'a>>,
    changed: Condvar,
    /// Each worker's counters, and then the tracker's.
    stats: Arc<[Mutex<Stats>]>,
}

/// Runs one sensor until `feed` ends. The calling thread is its first worker.
pub(super) fn run(bundled: &Bundled, feed: Feed<'_>) -> Result<()> {
    let workers = bundled.settings.workers;
    let schedule =
        weir_sensor::Schedule { parallel: bundled.settings.parallel, spread_after: bundled.settings.spread_after };
    let board = Board {
        reader: Some(Reader {
            feed: Some(feed),
            tracker: Tracker::new(bundled.config.clone(), schedule),
            latest: None,
        }),
        dealt: false,
        broken: false,
        queues: (0..workers).map(|_| VecDeque::new()).collect(),
        loads: vec![Load::default(); workers],
        spreads: VecDeque::new(),
        asleep: vec![false; workers],
        is_idle: false,
        error: None,
    };
    let pool =
        &Pool { bundled, board: Mutex::new(board), changed: Condvar::new(), stats: bundled.counters(workers + 1) };
    std::thread::scope(|scope| {
        let guard = Abandon(pool);
        for index in 1..workers {
            let thread = std::thread::Builder::new().name("weir-worker".into());
            let started = thread.spawn_scoped(scope, move || pool.work(index));
            started.map_err(|error| Error::Failed(format!("cannot start a worker: {error}")))?;
        }
        std::mem::forget(guard);
        pool.work(0);
        Ok::<_, Error>(())
    })?;
    lock(&pool.board).error.take().map_or(Ok(()), Err)
}

/// When dropped, tells all workers to give up.
struct Abandon<'p, 'a>(&'p Pool<'a>);

impl Drop for Abandon<'_, '_> {
    fn drop(&mut self) {
        lock(&self.0.board).broken = true;
        self.0.changed.notify_all();
    }
}

impl<'a> Pool<'a> {
    fn work(&self, me: usize) {
        let on_panic = Abandon(self);
        let mut worker = Worker::new(self.bundled.detector(), self.bundled.config.clone(), self.bundled.shared.clone());
        let pinned = self.bundled.pin_worker();
        let mut board = lock(&self.board);
        board.note(pinned);
        while !board.broken {
            board = if let Some(reader) = board.take_reader(me) {
                self.read(reader, me, board)
            } else if let Some(job) = board.queues[me].pop_front() {
                self.run_job(job, &mut worker, board)
            } else if let Some((.., spread)) = board.spreads.pop_back() {
                // The newest is the one that its owner will want last.
                self.release(board);
                self.bundled.update(&mut worker);
                worker.help(&spread);
                lock(&self.board)
            } else if board.dealt {
                break;
            } else {
                if board.has_work_for_sleepers() {
                    self.changed.notify_all();
                }
                board.asleep[me] = true;
                let mut board = self.changed.wait(board).unwrap_or_else(PoisonError::into_inner);
                board.asleep[me] = false;
                board
            };
        }
        *lock(&self.stats[me]) = worker.stats();
        std::mem::forget(on_panic);
    }

    fn run_job<'g>(
        &'g self,
        job: Job,
        worker: &mut Worker,
        mut board: MutexGuard<'g, Board<'a>>,
    ) -> MutexGuard<'g, Board<'a>> {
        let (me, round, weight) = (job.worker(), job.round(), job.weight());
        board.spreads.retain(|spread| (spread.0, spread.1) != (me, round));
        self.release(board);
        self.bundled.update(worker);
        let mut logged = Ok(());
        worker.run(job, &mut |events| {
            if logged.is_ok() {
                logged = self.bundled.logs.write(events);
            }
        });
        *lock(&self.stats[me]) = worker.stats();
        self.bundled.budget.iter().for_each(|budget| budget.pace_worker());
        let mut board = lock(&self.board);
        board.loads[me] = Load { queued: board.loads[me].queued - weight, done: round };
        board.note(logged);
        board
    }

    fn read<'g>(
        &'g self,
        mut reader: Reader<'a>,
        me: usize,
        board: MutexGuard<'g, Board<'a>>,
    ) -> MutexGuard<'g, Board<'a>> {
        let patience = if board.queues[me].is_empty() && board.spreads.is_empty() { TICK } else { Duration::ZERO };
        let has_failed = board.error.is_some();
        self.release(board);
        let next = reader.feed.as_mut().filter(|_| !has_failed).map_or(Ok(Popped::Closed), |feed| feed(patience));
        let loads = lock(&self.board).loads.clone();
        let (jobs, result, idle) = match next {
            Ok(Popped::Burst(burst)) => {
                let last = burst.len().checked_sub(1).map(|index| burst.get(index).time());
                reader.latest = last.map(|time| (time, Instant::now())).or(reader.latest);
                reader.tracker.set_verify_checksums(self.bundled.verifies_checksums());
                (Some(reader.tracker.handle_burst(burst, &loads)), Ok(()), false)
            }
            // Packet time stands still on a silent link, so it is carried forward by the clock.
            Ok(Popped::Empty) => {
                let now = reader.latest.filter(|_| !patience.is_zero()).map(|(time, read)| time + read.elapsed());
                (Some(now.map(|now| reader.tracker.handle_timeout(now, &loads)).unwrap_or_default()), Ok(()), true)
            }
            ended => {
                reader.feed = None;
                (reader.tracker.finish(&loads), ended.map(drop), false)
            }
        };
        *lock(&self.stats[loads.len()]) = reader.tracker.stats();
        let mut board = lock(&self.board);
        board.note(result);
        board.dealt = jobs.is_none();
        board.reader = (!board.dealt).then_some(reader);
        board.is_idle = idle;
        jobs.into_iter().flatten().for_each(|job| board.push(job));
        if board.dealt {
            self.changed.notify_all();
        }
        board
    }

    /// Unlocks the board, and wakes the sleepers if it has anything for them.
    fn release(&self, board: MutexGuard<'_, Board<'a>>) {
        let wake = board.has_work_for_sleepers();
        drop(board);
        if wake {
            self.changed.notify_all();
        }
    }
}

impl<'a> Board<'a> {
    fn may_read(&self, me: usize) -> bool {
        let is_free = self.queues[me].is_empty() && (self.spreads.is_empty() || !self.is_idle);
        let runs_short = self.loads.len() > 1 && self.loads[me].queued < SHORT_QUEUE && !self.is_idle;
        let has_room = self.loads.iter().map(|load| load.queued).sum::<usize>() < READ_AHEAD * self.loads.len();
        self.reader.is_some() && has_room && (is_free || runs_short)
    }

    fn has_work_for_sleepers(&self) -> bool {
        let has_work =
            |index: usize| !self.queues[index].is_empty() || !self.spreads.is_empty() || self.may_read(index);
        (0..self.asleep.len()).any(|index| self.asleep[index] && has_work(index))
    }

    fn take_reader(&mut self, me: usize) -> Option<Reader<'a>> {
        if self.may_read(me) { self.reader.take() } else { None }
    }

    fn push(&mut self, job: Job) {
        self.spreads.extend(job.spread().map(|spread| (job.worker(), job.round(), spread.clone())));
        self.loads[job.worker()].queued += job.weight();
        self.queues[job.worker()].push_back(job);
    }

    /// The first error ends the input. What has been read is still inspected.
    fn note(&mut self, result: Result<()>) {
        self.error = self.error.take().or(result.err());
    }
}

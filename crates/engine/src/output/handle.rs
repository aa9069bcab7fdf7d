//! An output's two handles, and its thread.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use weir_io::Stop;
use weir_packet::Burst;

use super::driver::{Delivered, SinkDriver};
use super::open::OpenSink;
use super::pace::Pacer;
use crate::bundled::{Bundled, run_sensor};
use crate::config::{Rate, SinkConfig};
use crate::error::Result;
use crate::mode::Mode;
use crate::queue::{Popped, Queue};
use crate::shunt_mailbox::ShuntMailbox;
use crate::threads::{TICK, ThreadHandle, Threads, lock};

/// A file can wait, so a deep queue would only push bursts out of the cache.
const FILE_QUEUE_BYTES: usize = 4 << 20;
/// While a sink is offered nothing, the time between its checks doubles up to this. Waking is most of an idle run's cost.
const IDLE_CHECK: Duration = Duration::from_millis(500);
/// How long a paced sink has to empty its queue once the run is told to stop.
const PACED_EXIT: Duration = Duration::from_secs(3);

/// The engine's handle. The output closes once this and the capture threads have let go of its [`OutputSender`].
pub(crate) struct Output {
    shared: Arc<Shared>,
    sender: Option<Arc<OutputSender>>,
    thread: ThreadHandle,
}

/// The capture threads' handle.
pub(crate) struct OutputSender(Arc<Shared>);

struct Shared {
    queue: Queue,
    /// Whether a full queue drops bursts. File input waits instead.
    is_live: bool,
    is_direct: bool,
    give_up: Stop,
    gave_up_at: OnceLock<Instant>,
    rate: Mutex<Option<Rate>>,
    driver: Mutex<SinkDriver>,
    /// Apart from the driver, whose lock is held for as long as a sink blocks.
    delivered: Mutex<Delivered>,
}

impl Output {
    pub(crate) fn start(name: String, open: OpenSink, is_live: bool, mode: Mode, threads: &mut Threads) -> Self {
        let OpenSink { sink, is_direct, give_up, bundled } = open;
        let mut driver = SinkDriver::new(sink, name, mode);
        let mut delivered = Delivered::default();
        driver.describe(&mut delivered);
        let shared = Arc::new(Shared {
            queue: Queue::default(),
            is_live,
            is_direct,
            give_up,
            gave_up_at: OnceLock::new(),
            rate: Mutex::default(),
            driver: Mutex::new(driver),
            delivered: Mutex::new(delivered),
        });
        shared.queue.set_sequencer(bundled.as_ref().and_then(|bundled| bundled.file_order.clone()));
        // If the thread ends early, dropping a sender of its own frees the capture threads that wait for room.
        let own = OutputSender(shared.clone());
        let thread = match bundled {
            Some(bundled) => threads.spawn("weir-worker", move || own.0.feed(&bundled)),
            None => threads.spawn("weir-sink", move || own.0.run(mode)),
        };
        Self { sender: Some(Arc::new(OutputSender(shared.clone()))), shared, thread }
    }

    /// Applies the settings that can change while the sink is open.
    pub(crate) fn configure(&self, config: &SinkConfig) {
        let limit = config.queue.as_u64() as usize;
        self.shared.queue.set_limit(if self.shared.is_live { limit } else { limit.min(FILE_QUEUE_BYTES) });
        *lock(&self.shared.rate) = config.rate;
    }

    pub(crate) fn sender(&self) -> Option<Arc<OutputSender>> {
        self.sender.clone()
    }

    /// Lets go of the sender. What is queued is still delivered.
    pub(crate) fn close(&mut self) {
        self.sender = None;
        if self.shared.is_live {
            self.give_up();
        }
    }

    /// From now on a sensor that takes nothing is not waited for.
    pub(crate) fn give_up(&self) {
        self.shared.give_up.request();
        self.shared.gave_up_at.get_or_init(Instant::now);
    }

    pub(crate) fn is_done(&self) -> bool {
        self.thread.is_done()
    }

    pub(crate) fn delivered(&self) -> Delivered {
        lock(&self.shared.delivered).clone()
    }

    /// The bytes that wait, and the most that may.
    pub(crate) fn fill(&self) -> (usize, usize) {
        self.shared.queue.fill()
    }
}

impl OutputSender {
    /// Only a bundled sensor puts anything in it.
    pub(crate) fn shunt_mailbox(&self) -> &ShuntMailbox {
        &self.0.queue.shunt_mailbox
    }

    /// How many more bytes it can take before it has to drop, if that is known.
    pub(crate) fn room(&self) -> Option<usize> {
        if self.0.is_direct {
            return lock(&self.0.driver).room();
        }
        let (bytes, limit) = self.0.queue.fill();
        Some(limit.saturating_sub(bytes))
    }

    pub(crate) fn send(&self, burst: Burst) {
        let shared = &*self.0;
        if shared.is_direct {
            shared.send(&burst);
        } else if let Err(refused) = shared.queue.push(burst, !shared.is_live) {
            lock(&shared.delivered).queue_full += refused.packets as u64;
        }
    }
}

impl Drop for OutputSender {
    fn drop(&mut self) {
        self.0.queue.close();
    }
}

impl Shared {
    fn run(&self, mode: Mode) -> Result<()> {
        let mut pacer = Pacer::default();
        let mut next_check = Instant::now();
        let mut interval = TICK;
        let mut offered = None;
        loop {
            if Instant::now() >= next_check {
                let driver = self.check();
                if driver.has_failed() && mode == Mode::Job {
                    self.queue.close();
                }
                let is_idle = offered == Some(driver.offered());
                offered = Some(driver.offered());
                interval = if is_idle { (2 * interval).min(IDLE_CHECK) } else { TICK };
                next_check = Instant::now() + interval;
            }
            match self.queue.pop(next_check.saturating_duration_since(Instant::now())) {
                Popped::Burst(burst) => {
                    self.send_paced(&burst, &mut pacer);
                    // A burst ends the idling, so the check is due one tick after the last.
                    next_check -= interval - TICK;
                    interval = TICK;
                }
                Popped::Empty => {}
                Popped::Closed => return self.finish(),
            }
        }
    }

    fn finish(&self) -> Result<()> {
        let mut driver = lock(&self.driver);
        let finished = driver.finish();
        driver.count_finally(&mut lock(&self.delivered));
        Ok(finished?)
    }

    /// Lets a bundled sensor's workers take the bursts straight from the queue.
    fn feed(&self, bundled: &Bundled) -> Result<()> {
        let feed = |patience| {
            let popped = self.queue.pop(patience);
            if let Popped::Burst(burst) = &popped {
                self.send(burst);
            }
            Ok(popped)
        };
        run_sensor(bundled, Box::new(feed), Some(&self.queue))
    }

    fn send_paced(&self, burst: &Burst, pacer: &mut Pacer) {
        let Some(rate) = *lock(&self.rate) else { return self.send(burst) };
        let mut packets = burst.iter();
        while !self.is_overdue()
            && let Some((due, slice)) = pacer.next(&mut packets, rate, Instant::now())
        {
            while let Some(wait) = due.checked_duration_since(Instant::now()).filter(|_| !self.is_overdue()) {
                std::thread::sleep(wait.min(TICK));
            }
            self.send(slice);
        }
        lock(&self.delivered).queue_full += packets.len() as u64;
    }

    fn is_overdue(&self) -> bool {
        self.gave_up_at.get().is_some_and(|at| at.elapsed() > PACED_EXIT)
    }

    fn send(&self, burst: &Burst) {
        let mut driver = lock(&self.driver);
        driver.send(burst);
        driver.count(&mut lock(&self.delivered));
    }

    /// Flushes the sink and looks at its link.
    fn check(&self) -> MutexGuard<'_, SinkDriver> {
        let mut driver = lock(&self.driver);
        driver.flush(Instant::now());
        let mut delivered = lock(&self.delivered);
        driver.count(&mut delivered);
        driver.describe(&mut delivered);
        driver
    }
}

//! The way to one sensor: a queue, a sink, and a thread between them, so that a slow sensor delays no other.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use weir_io::{Sink, SinkStats, Stop};
use weir_packet::Burst;

use crate::bundled::Bundled;
use crate::crew::{Crew, Done};
use crate::pace::Pacer;
use crate::queue::{Popped, Queue};
use crate::{Mode, Rate, Result, SinkConfig, TICK, lock};

/// A file can wait, so a deep queue would only push bursts out of the cache.
const FILE_QUEUE_BYTES: usize = 4 << 20;
/// How long a service leaves a failed sink alone, as one on a full disk.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// How long a paced sink has to empty its queue once the run is told to stop.
const PACED_EXIT: Duration = Duration::from_secs(3);

/// An open sink, and how it is to be driven.
pub(crate) struct OpenSink {
    pub(crate) sink: Box<dyn Sink>,
    /// Whether sending is so cheap that a capture thread should do it, and save the hand-over.
    pub(crate) direct: bool,
    /// Makes the sink give up on a reader that takes nothing.
    pub(crate) give_up: Stop,
    /// For a bundled sensor: what takes the bursts, once the sink has counted them.
    pub(crate) bundled: Option<Arc<Bundled>>,
}

/// What became of the packets given to an outlet. The rest are still on their way.
#[derive(Debug, Clone, Default)]
pub(crate) struct Delivered {
    pub(crate) sink: SinkStats,
    pub(crate) queue_full: u64,
    /// Packets that were not offered to a sink that had failed.
    pub(crate) unsent: u64,
    pub(crate) link_down: bool,
    pub(crate) error: Option<String>,
}

/// The engine's handle. The outlet closes once this and the capture threads have let go of its [`Inlet`].
pub(crate) struct Outlet {
    shared: Arc<Shared>,
    inlet: Option<Arc<Inlet>>,
    done: Done,
}

/// The capture threads' handle.
pub(crate) struct Inlet(Arc<Shared>);

struct Shared {
    name: String,
    queue: Queue,
    /// The input is a file, so a full queue is waited for.
    waits: bool,
    direct: bool,
    give_up: Stop,
    gave_up: OnceLock<Instant>,
    rate: Mutex<Option<Rate>>,
    sender: Mutex<Sender>,
    /// Apart from the sender, whose lock is held for as long as a sink blocks.
    delivered: Mutex<Delivered>,
}

struct Sender {
    sink: Box<dyn Sink>,
    offered: u64,
    failure: Option<Failure>,
}

struct Failure {
    error: weir_io::Error,
    at: Instant,
}

impl Outlet {
    pub(crate) fn start(name: String, open: OpenSink, live: bool, mode: Mode, crew: &mut Crew) -> Self {
        let OpenSink { mut sink, direct, give_up, bundled } = open;
        let delivered = Mutex::new(Delivered { link_down: !sink.is_up(), ..Delivered::default() });
        let sender = Mutex::new(Sender { sink, offered: 0, failure: None });
        let (queue, gave_up, rate) = Default::default();
        let shared = Arc::new(Shared { name, queue, waits: !live, direct, give_up, gave_up, rate, sender, delivered });
        let closer = Inlet(shared.clone());
        // If the thread ends early, dropping its own inlet frees the capture threads that wait for room.
        let done = match bundled {
            Some(bundled) => crew.spawn("weir-worker", move || closer.0.feed(&bundled)),
            None => crew.spawn("weir-sink", move || closer.0.run(mode)),
        };
        Self { inlet: Some(Arc::new(Inlet(shared.clone()))), shared, done }
    }

    pub(crate) fn tune(&self, config: &SinkConfig) {
        let limit = config.queue.as_u64() as usize;
        self.shared.queue.set_limit(if self.shared.waits { limit.min(FILE_QUEUE_BYTES) } else { limit });
        *lock(&self.shared.rate) = config.rate;
    }

    pub(crate) fn inlet(&self) -> Option<Arc<Inlet>> {
        self.inlet.clone()
    }

    /// Lets go of the inlet. What is queued is still delivered.
    pub(crate) fn close(&mut self) {
        self.inlet = None;
        if !self.shared.waits {
            self.give_up();
        }
    }

    /// From now on a sensor that takes nothing is not waited for.
    pub(crate) fn give_up(&self) {
        self.shared.give_up.request();
        self.shared.gave_up.get_or_init(Instant::now);
    }

    pub(crate) fn is_done(&self) -> bool {
        self.done.get()
    }

    pub(crate) fn delivered(&self) -> Delivered {
        lock(&self.shared.delivered).clone()
    }

    /// The bytes that wait, and the most that may.
    pub(crate) fn fill(&self) -> (usize, usize) {
        self.shared.queue.fill()
    }
}

impl Inlet {
    pub(crate) fn send(&self, burst: Burst) {
        let shared = &*self.0;
        if shared.direct {
            shared.send(&burst);
        } else if let Err(burst) = shared.queue.push(burst, shared.waits) {
            lock(&shared.delivered).queue_full += burst.len() as u64;
        }
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.0.queue.close();
    }
}

impl Shared {
    fn run(&self, mode: Mode) -> Result<()> {
        let mut pacer = Pacer::default();
        let mut next_check = Instant::now() + TICK;
        loop {
            match self.queue.pop(next_check.saturating_duration_since(Instant::now())) {
                Popped::Burst(burst) => self.send_paced(&burst, &mut pacer),
                Popped::Empty => {}
                Popped::Closed => break,
            }
            if Instant::now() >= next_check {
                next_check = Instant::now() + TICK;
                if self.check(mode) && mode == Mode::Job {
                    self.queue.close();
                }
            }
        }
        let mut sender = lock(&self.sender);
        let finished = sender.sink.finish();
        self.publish(&sender, true);
        match (sender.failure.take().map(|failure| failure.error).or(finished.err()), mode) {
            (Some(error), Mode::Job) => return Err(error.into()),
            (Some(error), Mode::Service) => tracing::error!("sensor {}: {error}", self.name),
            (None, _) => {}
        }
        Ok(())
    }

    /// Lets a bundled sensor's workers take the bursts straight from the queue.
    fn feed(&self, bundled: &Bundled) -> Result<()> {
        bundled.run(Box::new(|patience| {
            let popped = self.queue.pop(patience);
            if let Popped::Burst(burst) = &popped {
                self.send(burst);
            }
            Ok(popped)
        }))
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
        self.gave_up.get().is_some_and(|at| at.elapsed() > PACED_EXIT)
    }

    fn send(&self, burst: &Burst) {
        let mut sender = lock(&self.sender);
        sender.offered += burst.len() as u64;
        sender.attempt(|sink| sink.send(burst));
        self.publish(&sender, false);
    }

    /// Flushes the sink and looks at its link. Returns whether it has failed.
    fn check(&self, mode: Mode) -> bool {
        let mut sender = lock(&self.sender);
        if mode == Mode::Service {
            sender.failure.take_if(|failure| failure.at.elapsed() >= RETRY_AFTER);
        }
        sender.attempt(|sink| sink.flush());
        let link_down = !sender.sink.is_up();
        self.publish(&sender, false);
        let mut delivered = lock(&self.delivered);
        delivered.link_down = link_down;
        delivered.error = sender.failure.as_ref().filter(|_| mode == Mode::Service).map(|f| f.error.to_string());
        sender.failure.is_some()
    }

    /// Whatever a sink was offered and does not account for, it has lost.
    fn publish(&self, sender: &Sender, finished: bool) {
        let sink = sender.sink.stats();
        let accounted = sink.packets + sink.dropped.total() + if finished { 0 } else { sink.queued };
        let mut delivered = lock(&self.delivered);
        (delivered.sink, delivered.unsent) = (sink, sender.offered.saturating_sub(accounted));
    }
}

impl Sender {
    fn attempt(&mut self, action: impl FnOnce(&mut dyn Sink) -> weir_io::Result<()>) {
        if self.failure.is_none() {
            self.failure = action(&mut *self.sink).err().map(|error| Failure { error, at: Instant::now() });
        }
    }
}

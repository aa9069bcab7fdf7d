//! The engine's threads: they start together, the first error stops the run, and each says when it has ended.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use weir_io::Stop;

use crate::error::{Error, Result};

/// How often [`Engine::tick`](crate::Engine::tick) is to be called.
pub const TICK: Duration = Duration::from_millis(100);

type Wake = Arc<dyn Fn() + Send + Sync>;
type Work = Box<dyn FnOnce() -> Result<()> + Send>;

#[derive(Default)]
pub(crate) struct Threads {
    /// Ends the sources, which ends everything after them.
    pub(crate) stop: Stop,
    first_error: Arc<Mutex<Option<Error>>>,
    /// Called by each thread as it ends. It is set once they have been started.
    wake: Option<Wake>,
    /// Threads inherit capabilities, so none starts until the program has had its chance to drop them.
    waiting: Vec<(String, Work, ThreadHandle)>,
}

#[derive(Clone, Default)]
pub(crate) struct ThreadHandle(Arc<AtomicBool>);

impl ThreadHandle {
    /// Whether the thread has ended and has dropped all that it owned.
    pub(crate) fn is_done(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

impl Threads {
    /// Runs `work` on a new thread: at once after [`Self::start`], and otherwise then.
    pub(crate) fn spawn(&mut self, name: &str, work: impl FnOnce() -> Result<()> + Send + 'static) -> ThreadHandle {
        let handle = ThreadHandle::default();
        self.waiting.push((name.to_owned(), Box::new(work), handle.clone()));
        if let Some(wake) = self.wake.clone() {
            self.start(wake);
        }
        handle
    }

    pub(crate) fn start(&mut self, wake: Wake) {
        for (name, work, handle) in self.waiting.drain(..) {
            let stop = self.stop.clone();
            let first_error = self.first_error.clone();
            let wake = wake.clone();
            let end = move |result: Result<()>| {
                if let Err(error) = result {
                    lock(&first_error).get_or_insert(error);
                    stop.request();
                }
                handle.0.store(true, Ordering::Release);
                wake();
            };
            let end_unstarted = end.clone();
            let panicked = Error::Failed(format!("internal error in thread {name}"));
            let run = move || end(catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(panicked)));
            if let Err(error) = std::thread::Builder::new().name(name).spawn(run) {
                end_unstarted(Err(Error::Failed(format!("cannot start a thread: {error}"))));
            }
        }
        self.wake = Some(wake);
    }

    pub(crate) fn take_error(&self) -> Option<Error> {
        lock(&self.first_error).take()
    }
}

/// Ignores poisoning: a thread that panicked has stopped the run, and its counters are still worth reporting.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

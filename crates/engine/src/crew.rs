//! The engine's threads: they start together, the first error stops the run, and each says when it has ended.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use weir_io::Stop;

use crate::{Error, Result, lock};

type Wake = Arc<dyn Fn() + Send + Sync>;
type Work = Box<dyn FnOnce() -> Result<()> + Send>;

#[derive(Default)]
pub(crate) struct Crew {
    /// Ends the sources, which ends everything after them.
    pub(crate) stop: Stop,
    error: Arc<Mutex<Option<Error>>>,
    wake: Option<Wake>,
    /// Threads inherit capabilities, so none starts until the program has had its chance to drop them.
    waiting: Vec<(String, Work, Done)>,
}

/// Tells whether a thread has ended and has dropped all that it owned.
#[derive(Clone, Default)]
pub(crate) struct Done(Arc<AtomicBool>);

impl Done {
    pub(crate) fn get(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

impl Crew {
    pub(crate) fn spawn(&mut self, name: &str, work: impl FnOnce() -> Result<()> + Send + 'static) -> Done {
        let done = Done::default();
        self.waiting.push((name.to_owned(), Box::new(work), done.clone()));
        if let Some(wake) = self.wake.clone() {
            self.start(wake);
        }
        done
    }

    pub(crate) fn start(&mut self, wake: Wake) {
        for (name, work, done) in self.waiting.drain(..) {
            let (stop, first_error, wake) = (self.stop.clone(), self.error.clone(), wake.clone());
            let end = move |result: Result<()>| {
                if let Err(error) = result {
                    lock(&first_error).get_or_insert(error);
                    stop.request();
                }
                done.0.store(true, Ordering::Release);
                wake();
            };
            let (not_started, panicked) = (end.clone(), Error::Failed(format!("internal error in thread {name}")));
            let run = move || end(catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(panicked)));
            if let Err(error) = std::thread::Builder::new().name(name).spawn(run) {
                not_started(Err(Error::Failed(format!("cannot start a thread: {error}"))));
            }
        }
        self.wake = Some(wake);
    }

    pub(crate) fn take_error(&self) -> Option<Error> {
        lock(&self.error).take()
    }
}

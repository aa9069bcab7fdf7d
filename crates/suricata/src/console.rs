//! Weir's own messages, on the console and in `suricata.log`, with Suricata's levels.

use std::fmt::{self, Write as _};
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use weir_packet::text::Printable;

use crate::translate::Setup;

const LEVELS: [&str; 5] = ["Error", "Warning", "Notice", "Info", "Debug"];
const NOTICE: usize = 2;
const INFO: usize = 3;

struct Outputs {
    /// The last level that the console shows, if it shows any.
    console: Option<usize>,
    verbosity: usize,
    file: Option<(PathBuf, File)>,
}

static OUTPUTS: Mutex<Outputs> = Mutex::new(Outputs { console: None, verbosity: 0, file: None });

fn outputs() -> MutexGuard<'static, Outputs> {
    OUTPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn start(verbosity: u8) {
    *outputs() = Outputs { console: Some(NOTICE + usize::from(verbosity)), verbosity: verbosity.into(), file: None };
    // A program that has a subscriber already keeps it.
    _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Lines));
}

pub(crate) fn configure(setup: &Setup) {
    let level = setup
        .level
        .as_ref()
        .map_or(NOTICE, |level| LEVELS.iter().position(|name| name.eq_ignore_ascii_case(level)).unwrap_or(INFO));
    let verbosity = outputs().verbosity;
    outputs().console = Some(if setup.has_console { level + verbosity } else { 0 });
    if let Some(path) = &setup.messages {
        open(path.clone());
    }
}

fn open(path: PathBuf) {
    match OpenOptions::new().create(true).append(true).open(&path) {
        Ok(file) => outputs().file = Some((path, file)),
        Err(error) => tracing::warn!("cannot open {}: {error}", path.display()),
    }
}

pub(crate) fn reopen() {
    let path = outputs().file.as_ref().map(|file| file.0.clone());
    if let Some(path) = path {
        open(path);
    }
}

pub(crate) fn notice(message: impl fmt::Display) {
    write(NOTICE, &message.to_string());
}

fn write(level: usize, message: &str) {
    let (line, mut outputs) = (format!("{}: weir: {}\n", LEVELS[level], Printable(message)), outputs());
    if let Some((_, file)) = outputs.file.as_mut().filter(|_| level <= INFO) {
        _ = file
            .write_all(format!("[{}] {} {line}", std::process::id(), weir_eve::Timestamp(weir_io::now())).as_bytes());
    }
    if outputs.console.is_some_and(|last| level <= last) {
        _ = std::io::stderr().write_all(line.as_bytes());
    }
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = Message(String::new());
        event.record(&mut message);
        let is_recovery = event.metadata().target() == weir_io::health::RECOVERY_TARGET;
        write(
            match *event.metadata().level() {
                Level::ERROR => 0,
                Level::WARN => 1,
                Level::INFO if is_recovery => NOTICE,
                Level::INFO => INFO,
                _ => 4,
            },
            &message.0,
        );
    }
}

struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        _ = write!(self.0, "{value:?}");
    }
}

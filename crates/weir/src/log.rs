//! Standard error: one line per message, and the progress bar that shares it.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use weir_io::health::RECOVERY_TARGET;

use crate::stderr;
use crate::text::printable;

static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);
static TIMESTAMPS: AtomicBool = AtomicBool::new(false);

pub(crate) fn init(quiet: bool, verbose: bool) {
    let level = match (quiet, verbose) {
        (true, _) => LevelFilter::WARN,
        (_, true) => LevelFilter::DEBUG,
        _ => LevelFilter::INFO,
    };
    let filter = Targets::new().with_default(level).with_target(RECOVERY_TARGET, LevelFilter::INFO);
    let subscriber = tracing_subscriber::registry().with(filter).with(Lines);
    tracing::subscriber::set_global_default(subscriber).expect("logging starts once");
}

/// Puts the time before each line from now on, unless the journal does that.
pub(crate) fn add_timestamps() {
    TIMESTAMPS.store(std::env::var_os("JOURNAL_STREAM").is_none(), Ordering::Relaxed);
}

/// Whether the user wants more than warnings.
pub(crate) fn is_talkative() -> bool {
    tracing::enabled!(Level::INFO)
}

/// Shows how much of the input has been read, on a terminal. A `total` of zero is unknown.
pub(crate) fn show_progress(done: u64, total: u64) {
    if BAR.is_hidden() {
        if !io::stderr().is_terminal() || !is_talkative() {
            return;
        }
        let template = match total {
            0 => "{spinner} {bytes} read, {bytes_per_sec}",
            _ => "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
        };
        BAR.set_style(ProgressStyle::with_template(template).expect("a fixed template"));
        BAR.set_length(total);
        BAR.set_draw_target(ProgressDrawTarget::stderr());
    }
    BAR.set_position(done);
}

pub(crate) fn hide_progress() {
    BAR.finish_and_clear();
    BAR.set_draw_target(ProgressDrawTarget::hidden());
}

/// Writes to standard error, above the progress bar.
pub(crate) fn write(text: &str) {
    BAR.suspend(|| stderr::write(text));
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = Message(String::new());
        event.record(&mut message);
        let time = match TIMESTAMPS.load(Ordering::Relaxed) {
            true => format!("{} ", humantime::format_rfc3339_millis(SystemTime::now())),
            false => String::new(),
        };
        let level = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        write(&format!("{time}{level}{}\n", printable(&message.0)));
    }
}

struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _infallible = match field.name() {
            "message" => write!(self.0, "{value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}

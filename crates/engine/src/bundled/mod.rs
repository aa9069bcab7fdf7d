//! The bundled sensors of a run. They share one set of compiled rules, its host state, and the logs.

mod config;
mod files;
mod logs;
mod pool;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use weir_io::{EventLog, Stop, WhenFull};
use weir_sensor::{Detector, RecordType, Shared, Stats, Worker};

pub use self::config::{Checksums, EveConfig, SensorConfig};
pub(crate) use self::config::{check, for_logic};
pub(crate) use self::files::FileFeed;
use self::logs::Logs;
pub(crate) use self::pool::Feed;
use crate::budget::Budget;
use crate::{Alert, BundledSummary, Config, Error, Result, Summary, lock};

pub(crate) struct Bundled {
    config: Arc<weir_sensor::Config>,
    settings: SensorConfig,
    detector: Mutex<Arc<Detector>>,
    shared: Arc<Shared>,
    logs: Logs,
    pub(crate) budget: Option<Arc<Budget>>,
    checksums: Checksums,
    /// Whether `checksums = "auto"` has reason to verify them.
    has_true_checksums: AtomicBool,
    pinned: AtomicUsize,
    /// Those of every thread of every sensor that has run.
    counters: Mutex<Vec<Arc<[Mutex<Stats>]>>>,
    /// If `stats` records are wanted: how often, and when the last was written.
    stats_due: Option<(Duration, Mutex<Instant>)>,
}

impl Bundled {
    pub(crate) fn open(config: &Config, detector: Arc<Detector>, stop: &Stop) -> Result<Self> {
        let when_full = if config.is_live() { WhenFull::Drop } else { WhenFull::Wait(stop.clone()) };
        let wants_stats = config.eve.types.contains(&RecordType::Stats);
        Ok(Self {
            config: Arc::new(for_logic(config)),
            settings: config.sensor.clone(),
            detector: Mutex::new(detector),
            shared: Arc::new(Shared::new(&config.detect)),
            logs: Logs::open(config, &when_full)?,
            budget: config.sensor.cpu_budget.map(|share| Arc::new(Budget::new(share, stop))),
            checksums: config.checksums,
            has_true_checksums: AtomicBool::new(config.is_live()),
            pinned: AtomicUsize::new(0),
            counters: Mutex::default(),
            stats_due: wants_stats.then(|| (config.eve.stats_interval, Mutex::new(Instant::now()))),
        })
    }

    /// Runs one sensor, on this thread and as many more as it has workers, until `feed` ends.
    pub(crate) fn run(&self, feed: Feed<'_>) -> Result<()> {
        pool::run(self, feed)
    }

    /// Has every worker switch rules before its next job.
    pub(crate) fn set_detector(&self, detector: Arc<Detector>) {
        *lock(&self.detector) = detector;
    }

    /// Notes that a source has given frames whose checksums the network card had yet to fill in.
    pub(crate) fn note_offloading(&self) {
        if self.has_true_checksums.swap(false, Relaxed) && self.checksums == Checksums::Auto {
            tracing::info!("checksums are not verified, since the source shows offloading");
        }
    }

    pub(crate) fn reopen_logs(&self) {
        self.logs.all().for_each(EventLog::reopen);
    }

    pub(crate) fn take_latest_alerts(&self) -> Vec<Alert> {
        self.logs.take_latest()
    }

    /// Passes on the lines that have gathered, with a `stats` record if one is due or this is the `last` time.
    pub(crate) fn flush_logs(&self, last: bool, summary: impl FnOnce() -> Summary) -> Result<()> {
        let due = self.stats_due.as_ref().filter(|(interval, written)| last || lock(written).elapsed() >= *interval);
        let Some((_, written)) = due else { return self.logs.flush(&[]) };
        *lock(written) = Instant::now();
        let Summary { capture, bundled, seconds, alerts, .. } = summary();
        let stats = serde_json::json!({
            "uptime": seconds as u64,
            "capture": { "kernel_packets": capture.packets + capture.dropped, "kernel_drops": capture.dropped },
            "decoder": { "pkts": capture.packets, "bytes": capture.bytes },
            "detect": { "alert": alerts },
            "weir": bundled.map(|bundled| bundled.counters),
        });
        let line =
            weir_sensor::stats_record(weir_io::now(), &stats).map_err(|error| Error::Failed(error.to_string()))?;
        self.logs.flush(&line)
    }

    /// Waits until the logs are written.
    pub(crate) fn finish(&self) -> Result<()> {
        Ok(self.logs.all().map(EventLog::finish).fold(Ok(()), weir_io::Result::and)?)
    }

    pub(crate) fn summarise(&self, summary: &mut Summary) {
        let mut stats = Stats::default();
        lock(&self.counters).iter().flat_map(|threads| threads.iter()).for_each(|part| stats.merge(&lock(part)));
        stats.host_entries_evicted = self.shared.evicted();
        summary.alerts = stats.alerts;
        let mut counters: std::collections::BTreeMap<_, _> = stats.iter().collect();
        counters.insert("log_lines_dropped".into(), self.logs.all().map(|log| log.stats().dropped).sum());
        summary.bundled = Some(BundledSummary { counters, top_alerts: self.logs.top_alerts() });
    }

    fn detector(&self) -> Arc<Detector> {
        lock(&self.detector).clone()
    }

    fn update(&self, worker: &mut Worker) {
        let detector = self.detector();
        if !Arc::ptr_eq(&detector, worker.detector()) {
            worker.set_detector(detector);
        }
    }

    fn verifies_checksums(&self) -> bool {
        self.checksums == Checksums::Verify
            || self.checksums == Checksums::Auto && self.has_true_checksums.load(Relaxed)
    }

    fn pin_worker(&self) -> Result<()> {
        let cpu = self.settings.cpus.iter().cycle().nth(self.pinned.fetch_add(1, Relaxed));
        Ok(cpu.map_or(Ok(()), |&cpu| weir_io::process::pin_thread(cpu))?)
    }

    fn counters(&self, threads: usize) -> Arc<[Mutex<Stats>]> {
        let counters: Arc<[_]> = (0..threads).map(|_| Mutex::default()).collect();
        lock(&self.counters).push(counters.clone());
        counters
    }
}

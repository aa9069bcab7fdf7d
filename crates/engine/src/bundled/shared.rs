//! What the bundled sensors of a run share: one set of compiled rules, its host state, and the logs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use weir_io::{Stop, WhenFull};
use weir_sensor::{Archive, Detector, Recorder, Sequencer, Shared, Stats, Worker};

use super::archive::Folder;
use super::evidence::Evidence;
use super::logs::Logs;
use crate::budget::Budget;
use crate::config::{Checksums, Config, SensorConfig};
use crate::error::Result;
use crate::summary::{BundledSummary, Summary};
use crate::threads::lock;

/// With a smaller `flow.memory`, the unused parts of huge pages would add over half as much again.
const HUGE_PAGES_FROM: u64 = 256 << 20;

const MEASURE_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Bundled {
    pub(crate) config: Arc<weir_sensor::Config>,
    pub(super) settings: SensorConfig,
    detector: Mutex<Arc<Detector>>,
    pub(crate) shared: Arc<Shared>,
    /// With files, one order for the bursts of all sensors. Live, one sensor's backlog must not hold up the others.
    pub(crate) file_order: Option<Sequencer>,
    pub(crate) logs: Logs,
    /// Where files and certificates are stored, and when it was last seen whether those have room again.
    pub(crate) folders: Vec<Arc<Folder>>,
    measured: Mutex<Instant>,
    pub(crate) evidence: Option<Arc<Evidence>>,
    pub(crate) budget: Option<Budget>,
    checksums: Checksums,
    /// Whether `checksums = "auto"` has reason to verify them.
    has_true_checksums: AtomicBool,
    is_real_time: AtomicBool,
    /// How many workers have been pinned to a processor.
    pinned: AtomicUsize,
    /// The counters of every thread of every sensor that has run.
    counters: Mutex<Vec<Arc<[Mutex<Stats>]>>>,
    /// If `stats` records are wanted: how often, and when the last was written.
    stats_due: Option<(Duration, Mutex<Instant>)>,
}

impl Bundled {
    pub(crate) fn open(config: &Config, detector: Arc<Detector>, when_full: &WhenFull, stop: &Stop) -> Result<Self> {
        let logs = Logs::open(config, when_full)?;
        let wants_stats = logs.wants_stats();
        if config.flow.memory.0 < HUGE_PAGES_FROM
            && let Err(error) = weir_io::process::stop_using_huge_pages()
        {
            tracing::warn!("{error}, so memory may pass flow.memory by more than usual");
        }
        let (mut logic, store) = (config.sensor_logic(), &config.store);
        let open = |root: &Option<std::path::PathBuf>| {
            root.as_deref().map(|root| Folder::open(root, store.max.0, config.is_live())).transpose()
        };
        let (files, certificates, storage) =
            (open(&store.files)?, open(&store.certificates)?, &mut logic.records.storage);
        [storage.files, storage.certificates] =
            [&files, &certificates].map(|folder| folder.clone().map(|folder| folder as Arc<dyn Archive>));
        storage.all_files = store.all_files;
        storage.file_limit = store.file_limit.0 as usize;
        storage.with_record = store.with_record;
        let evidence = Evidence::open(&config.evidence, config.is_live())?.map(Arc::new);
        logic.records.storage.recorder = config.records_flows().then(|| {
            let (store, after) = (evidence.clone().map(|it| it as _), config.evidence.after.0 as usize);
            Arc::new(Recorder::new(config.history_shares().evidence, store, config.evidence.scope, after))
        });
        let logic = Arc::new(logic);
        Ok(Self {
            shared: Arc::new(Shared::for_config(&logic)),
            config: logic,
            settings: config.sensor.clone(),
            detector: Mutex::new(detector),
            file_order: (!config.is_live()).then(|| Sequencer::new(true)),
            logs,
            folders: [files, certificates].into_iter().flatten().collect(),
            measured: Mutex::new(Instant::now()),
            evidence,
            budget: config.sensor.cpu_budget.map(|share| Budget::new(share, stop)),
            checksums: config.checksums,
            has_true_checksums: AtomicBool::new(config.is_live()),
            is_real_time: AtomicBool::new(false),
            pinned: AtomicUsize::new(0),
            counters: Mutex::default(),
            stats_due: wants_stats.then(|| (config.eve.stats_interval, Mutex::new(Instant::now()))),
        })
    }

    /// Has every worker switch rules before its next job.
    pub(crate) fn set_detector(&self, detector: Arc<Detector>) {
        *lock(&self.detector) = detector;
    }

    /// Notes whether packets are stamped as they arrive, so that time passes for their flows while none does.
    pub(crate) fn set_real_time(&self, is_real_time: bool) {
        self.is_real_time.store(is_real_time, Relaxed);
    }

    pub(super) fn is_real_time(&self) -> bool {
        self.is_real_time.load(Relaxed)
    }

    /// Whether [`Self::note_offloading`] would change anything.
    pub(crate) fn watches_for_offloading(&self) -> bool {
        self.checksums == Checksums::Auto && self.has_true_checksums.load(Relaxed)
    }

    /// Notes that a source has given frames whose checksums the network card had yet to fill in.
    pub(crate) fn note_offloading(&self) {
        if self.has_true_checksums.swap(false, Relaxed) {
            tracing::info!("checksums are not verified, since the source shows offloading");
        }
    }

    /// Passes on the lines that have gathered, with a `stats` record if one is due or this is the `last` time. It
    /// never waits.
    pub(crate) fn flush_logs(&self, last: bool, summary: impl FnOnce() -> Summary) {
        if self.file_order.is_none() && lock(&self.measured).elapsed() >= MEASURE_INTERVAL {
            *lock(&self.measured) = Instant::now();
            for folder in &self.folders {
                folder.remeasure_if_full();
            }
        }
        let due = self.stats_due.as_ref().filter(|(interval, written)| last || lock(written).elapsed() >= *interval);
        let Some((_, written)) = due else { return self.logs.flush(None) };
        *lock(written) = Instant::now();
        self.logs.flush(Some(&summary().stats()));
    }

    pub(crate) fn summarise(&self, summary: &mut Summary) {
        let mut stats = Stats::default();
        for part in lock(&self.counters).iter().flat_map(|threads| threads.iter()) {
            stats.merge(&lock(part));
        }
        stats.host_entries_evicted = self.shared.evicted();
        summary.alerts = stats.alerts;
        let mut counters: std::collections::BTreeMap<_, _> = stats.iter().collect();
        counters.insert("log_lines_dropped".into(), self.logs.all().map(|log| log.stats().dropped).sum());
        counters.insert("files_failed".into(), self.folders.iter().map(|folder| folder.failed()).sum());
        counters.extend(
            self.evidence.iter().flat_map(|evidence| evidence.counters()).map(|(name, count)| (name.into(), count)),
        );
        counters.extend(
            self.config.records.storage.recorder.as_ref().map(|it| ("history_memory".into(), it.memory() as u64)),
        );
        summary.bundled = Some(BundledSummary { counters, top_alerts: self.logs.top_alerts() });
    }

    pub(super) fn detector(&self) -> Arc<Detector> {
        lock(&self.detector).clone()
    }

    pub(super) fn update_rules(&self, worker: &mut Worker) {
        let detector = self.detector();
        if !Arc::ptr_eq(&detector, worker.detector()) {
            worker.set_detector(detector);
        }
    }

    pub(crate) fn verifies_checksums(&self) -> bool {
        self.checksums == Checksums::Verify || self.watches_for_offloading()
    }

    pub(super) fn pin_worker(&self) -> Result<()> {
        let cpu = self.settings.cpus.iter().cycle().nth(self.pinned.fetch_add(1, Relaxed));
        Ok(cpu.map_or(Ok(()), |&cpu| weir_io::process::pin_thread(cpu))?)
    }

    pub(crate) fn counters(&self, threads: usize) -> Arc<[Mutex<Stats>]> {
        let counters: Arc<[_]> = (0..threads).map(|_| Mutex::default()).collect();
        lock(&self.counters).push(counters.clone());
        counters
    }
}

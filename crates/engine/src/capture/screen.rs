//! The bundled sensor as the screen of a group's triage, in one capture thread.

use std::sync::{Arc, Mutex};

use weir_packet::{Burst, Time};
use weir_sensor::{Detector, Events, Sensor, Stats, Verdict, VerdictKind};
use weir_splitter::{Audit, Cause, Judgement, Outcome, Screen, Splitter, TriageSettings};

use crate::bundled::Bundled;
use crate::config::{Config, Group};
use crate::error::{Error, Result};
use crate::threads::lock;

/// What a capture thread needs for one group's triage.
#[derive(Clone)]
pub(crate) struct Triage {
    settings: TriageSettings,
    bundled: Arc<Bundled>,
    detector: Arc<Detector>,
    /// Whether the screen writes the run's logs and evidence, and so reads released flows to their end too.
    logs: bool,
    is_live: bool,
}

impl Triage {
    pub(crate) fn new(
        config: &Config,
        group: &Group,
        bundled: Arc<Bundled>,
        detector: Arc<Detector>,
        audit: Audit,
    ) -> Self {
        let mut settings = TriageSettings::default();
        settings.memory = config.history_shares().triage;
        settings.flow_limit = config.history.per_flow.0 as usize;
        settings.audit_share = group.triage.audit;
        settings.audit = audit;
        settings.shares_link = config.capture.threads.is_some_and(|threads| threads > 1);
        settings.replay_rate = config.is_live().then_some(group.triage.replay_rate.0 / 8);
        Self {
            settings,
            bundled,
            detector,
            is_live: config.is_live(),
            logs: config.logging_triage().is_some_and(|logging| logging.name == group.name),
        }
    }
}

/// A pipeline's way to the screen that its splitter owns.
#[derive(Clone, Default)]
pub(super) struct ScreenHandle(Arc<Mutex<Mailbox>>);

#[derive(Default)]
struct Mailbox {
    /// The rules of a reload, until the screen has taken them.
    detector: Option<Arc<Detector>>,
    /// The first failure of a log, until the thread has taken it.
    error: Option<Error>,
}

impl ScreenHandle {
    /// Switches the triage of `splitter` on or off, or gives it other rules and settings.
    pub(super) fn configure(&self, splitter: &mut Splitter, triage: Option<Triage>) {
        let Some(triage) = triage else { return splitter.end_triage() };
        lock(&self.0).detector = Some(triage.detector.clone());
        let (is_live, mut is_new) = (triage.is_live, false);
        splitter.set_triage(triage.settings.clone(), || {
            is_new = true;
            Box::new(SensorScreen::new(triage, self.clone()))
        });
        // On a live link the history comes to use all its memory, and the kernel's first touch of a page can take
        // longer than inspecting what goes in it.
        if let Some(reservation) = splitter.history_reservation().filter(|_| is_live && is_new) {
            let _left_to_the_capture_thread =
                std::thread::Builder::new().name("weir-reserve".into()).spawn(reservation);
        }
    }

    pub(super) fn take_error(&self) -> Result<()> {
        lock(&self.0).error.take().map_or(Ok(()), Err)
    }
}

struct SensorScreen {
    sensor: Sensor,
    bundled: Arc<Bundled>,
    /// The settings of a sensor that only gives verdicts.
    quiet: Arc<weir_sensor::Config>,
    handle: ScreenHandle,
    stats: Arc<[Mutex<Stats>]>,
    /// The packets that the sensor has had.
    packets: u64,
}

/// What a verdict means to triage. The sensor had had `earlier` packets before the burst in hand.
fn judgement(verdict: &Verdict, earlier: u64) -> Option<Judgement> {
    let outcome = match verdict.kind {
        VerdictKind::Expired => Outcome::Cleared(verdict.time),
        kind if !kind.is_suspicion() => return None,
        VerdictKind::Matched { sid, .. } => Outcome::Release(Cause::new("match", Some(sid))),
        VerdictKind::CouldMatch { sid } => Outcome::Release(Cause::new("could_match", Some(sid))),
        VerdictKind::Doubt(doubt) => Outcome::Release(Cause::new(doubt.name(), None)),
        _ => Outcome::Release(Cause::new("doubt", None)),
    };
    let index = verdict.packet.and_then(|number| number.checked_sub(earlier + 1)).map(|index| index as usize);
    Some(Judgement::new(verdict.key, verdict.vlans[0], index, outcome))
}

impl SensorScreen {
    fn new(Triage { bundled, detector, logs, .. }: Triage, handle: ScreenHandle) -> Self {
        let mut config = (*bundled.config).clone();
        config.verdicts = true;
        let mut quiet = config.clone();
        quiet.only_verdicts = true;
        quiet.records = Default::default();
        let quiet = Arc::new(quiet);
        let sensor = match logs {
            true => Sensor::sharing(detector, Arc::new(config), bundled.shared.clone()),
            false => Sensor::with_detector(detector, quiet.clone()),
        };
        Self { sensor, quiet, handle, stats: bundled.counters(1), bundled, packets: 0 }
    }

    fn take_rules(&mut self) {
        if let Some(detector) = lock(&self.handle.0).detector.take() {
            self.sensor.worker().set_detector(detector);
        }
    }

    fn run(&mut self, work: impl FnOnce(&mut Sensor, &mut dyn FnMut(&Events))) -> Vec<Judgement> {
        self.take_rules();
        self.sensor.tracker().set_verify_checksums(self.bundled.verifies_checksums());
        let mut judgements = Vec::new();
        work(&mut self.sensor, &mut |events| {
            judgements.extend(events.verdicts.iter().filter_map(|verdict| judgement(verdict, self.packets)));
            if events.size() > 0
                && let Err(error) = self.bundled.logs.write(events)
            {
                lock(&self.handle.0).error.get_or_insert(error);
            }
        });
        *lock(&self.stats[0]) = self.sensor.stats();
        judgements
    }
}

impl Screen for SensorScreen {
    fn handle_burst(&mut self, burst: Arc<Burst>) -> Vec<Judgement> {
        let packets = burst.len() as u64;
        let judgements = self.run(|sensor, out| sensor.handle_shared_burst(burst, out));
        self.packets += packets;
        judgements
    }

    fn handle_timeout(&mut self, now: Time) -> Vec<Judgement> {
        self.run(|sensor, out| sensor.handle_timeout(now, out))
    }

    fn finish(&mut self) -> Vec<Judgement> {
        self.run(Sensor::finish)
    }

    fn review(&mut self, flows: Burst) -> Vec<Judgement> {
        self.take_rules();
        let mut sensor = Sensor::with_detector(self.sensor.worker().detector().clone(), self.quiet.clone());
        sensor.tracker().set_verify_checksums(self.bundled.verifies_checksums());
        let mut judgements = Vec::new();
        let mut out =
            |events: &Events| judgements.extend(events.verdicts.iter().filter_map(|verdict| judgement(verdict, 0)));
        sensor.handle_burst(flows, &mut out);
        sensor.finish(&mut out);
        judgements
    }
}

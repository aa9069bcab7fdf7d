//! A private link with Weir on its far end, and a sensor behind that.
//!
//! ```text
//! sender ── veth ──▶ Weir ──▶ bundled sensor, or ── veth ──▶ Suricata
//! ```
//!
//! Each is a network namespace of its own with no other link, so a replayed frame can reach nothing else.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use tracing::subscriber::{NoSubscriber, with_default};
use weir_engine::{Config, Engine, Rules, Summary};
use weir_io::net::{Namespace, Pace, Replayed, replay};
use weir_io::{IfaceSink, Sink, WhenFull};
use weir_rules::Selection;

use super::replay_buffer::ReplayBuffer;
use crate::changes::{Changes, SENSORS, SINKS};
use crate::context::Context;
use crate::runner::{self, FindingReader, Suricata};
use crate::{Error, Findings, Result, With, scratch};

/// Room for jumbo frames. Longer TCP is cut into segments.
const MTU: u32 = 9216;
const SENDER: &str = "sender";
const TAP: &str = "tap";
const TO_SENSOR: &str = "to-sensor";
const SENSOR: &str = "sensor";
/// Suricata brings its counters up to date once a second.
const COUNTER_DELAY: Duration = Duration::from_secs(3);
const SETTLE_POLL: Duration = Duration::from_millis(50);
const VLAN_IDS: u16 = 4094;

/// What came of one replay.
pub(super) struct Trial {
    pub(super) sent: Replayed,
    /// Packets sent that were neither inspected nor filtered.
    pub(super) lost: u64,
    /// Those about one conversation. Thresholds by host depend on the rate.
    pub(super) findings: Findings,
    /// The sending thread's CPU time, which includes the kernel's work to capture the frames.
    pub(super) kernel_cpu: Duration,
}

pub(super) struct Testbed<'a> {
    cx: &'a Context<'a>,
    sender: Namespace,
    weir: Namespace,
    sensor: Sensor,
    rules: Rules,
    reader: FindingReader,
    trials: u16,
}

enum Sensor {
    None,
    Bundled,
    /// One process serves every trial, and takes each for new flows because it comes in a VLAN of its own.
    Suricata(Suricata),
}

impl<'a> Testbed<'a> {
    /// One in which Weir only counts.
    pub(super) fn without_sensor(cx: &'a Context<'a>) -> Result<Self> {
        let (sender, weir) = (Namespace::new()?, Namespace::new()?);
        sender.connect(SENDER, &weir, TAP, MTU)?;
        weir.own_trace_ranges()?;
        let (rules, reader) = (cx.rules.clone(), FindingReader::new(cx.rules.set()));
        Ok(Self { cx, sender, weir, sensor: Sensor::None, rules, reader, trials: 0 })
    }

    /// One whose sensor runs all the rules, or those in `selection`.
    pub(super) fn new(cx: &'a Context<'a>, selection: Option<&Selection>) -> Result<Self> {
        let mut testbed = Self::without_sensor(cx)?;
        if let Some(selection) = selection {
            testbed.rules = Rules::new(Arc::new(cx.rules.set().pruned(selection)));
        }
        testbed.sensor = match &cx.with {
            With::Weir => testbed.rules.compile().map(|()| Sensor::Bundled)?,
            With::Suricata { program, yaml } => {
                tracing::info!("starting Suricata");
                let host = Namespace::new()?;
                testbed.weir.connect(TO_SENSOR, &host, SENSOR, MTU)?;
                host.own_trace_ranges()?;
                let (command, config) = (host.command(program), cx.base()?);
                Sensor::Suricata(Suricata::live(command, SENSOR, yaml.as_deref(), &config, selection, cx.stop)?)
            }
        };
        Ok(testbed)
    }

    pub(super) fn rules(&self) -> u64 {
        self.rules.counts().loaded
    }

    /// Replays `buffer` to a fresh Weir with `changes`.
    pub(super) fn trial(&mut self, buffer: &mut ReplayBuffer, pace: Pace, changes: &Changes) -> Result<Trial> {
        self.trials = self.trials % VLAN_IDS + 1;
        buffer.set_vlan(self.trials);
        let logs = scratch::folder()?;
        let mut config = self.config(changes)?;
        config.log.dir = Some(logs.path().into());
        let before = self.sensor.counters()?;
        let (sent, kernel_cpu, summary) = self.replay(buffer, pace, &config)?;
        let counts = &summary.counts;
        let dropped_by_sensor = self.sensor.settle(before, counts.packets_out)?;
        let mut findings = match &self.sensor {
            Sensor::Suricata(suricata) => {
                self.reader.read(suricata.logs(), |vlans| vlans.first() == Some(&self.trials))?
            }
            _ => self.reader.read(logs.path(), |_| true)?,
        };
        findings.retain(crate::Finding::is_about_a_conversation);
        let lost = sent.packets.saturating_sub(counts.packets_out + counts.total_filtered()) + dropped_by_sensor;
        Ok(Trial { sent, lost, findings, kernel_cpu })
    }

    fn config(&self, changes: &Changes) -> Result<Config> {
        let mut settings = self.cx.settings.clone();
        settings.forget("capture.files");
        // Passes change ports without mending checksums.
        let live =
            Changes::of("capture.interfaces", vec![TAP]).with("capture.direction", "in").with("checksums", "ignore");
        live.with(SENSORS, 1).and(changes).apply(&mut settings);
        match self.sensor {
            Sensor::None => {}
            Sensor::Bundled => settings.only_sensor(),
            Sensor::Suricata(_) => {
                Changes::of(SINKS, vec![format!("iface:{TO_SENSOR}")]).with("strip.vlan", false).apply(&mut settings);
            }
        }
        Ok(settings.build()?)
    }

    fn replay(&mut self, buffer: &ReplayBuffer, pace: Pace, config: &Config) -> Result<(Replayed, Duration, Summary)> {
        let (stop, rules, sensor) = (self.cx.stop, &self.rules, &mut self.sensor);
        let mut sink = self.sender.run(|| IfaceSink::open(SENDER, None, WhenFull::Wait(stop.clone())))?;
        let engine = self.weir.run(|| Ok(runner::open(config, rules)))??;
        let (go, ready) = channel();
        std::thread::scope(|scope| {
            let sending = scope.spawn(move || {
                let _ended = ready.recv();
                let began = weir_io::process::thread_cpu_time();
                let sent = replay(&mut buffer.play(stop), &mut sink, pace)?;
                sink.finish()?;
                // A frame too long for the link was never offered.
                let sent = Replayed { packets: sink.stats().packets, bytes: sink.stats().bytes, ..sent };
                Ok::<_, Error>((sent, weir_io::process::thread_cpu_time() - began))
            });
            let mut go = Some(go);
            let tick = |engine: &mut Engine| {
                go.take().map(|go| go.send(()));
                sensor.report_drops(engine);
                sending.is_finished()
            };
            let summary = with_default(NoSubscriber::new(), || engine.run_until(tick));
            drop(go);
            let (sent, cpu) = sending.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Error::if_stopped(stop)?;
            Ok((sent, cpu, summary?))
        })
    }
}

impl Sensor {
    /// The packets that Suricata has been offered, and those that it dropped.
    fn counters(&mut self) -> Result<(u64, u64)> {
        match self {
            Self::Suricata(suricata) => suricata.counters(SENSOR),
            _ => Ok((0, 0)),
        }
    }

    /// Does for shedding what the control plane does in an appliance.
    fn report_drops(&mut self, engine: &mut Engine) {
        // A Suricata that has failed fails again when the trial ends.
        if let Self::Suricata(suricata) = self
            && let Ok((received, dropped)) = suricata.counters(SENSOR)
        {
            for (id, _) in engine.members() {
                engine.report_drops(&id, dropped);
                engine.report_received(&id, received);
            }
        }
    }

    /// Waits until Suricata has dealt with the packets `sent` since `before`, and returns how many it lost.
    fn settle(&mut self, before: (u64, u64), sent: u64) -> Result<u64> {
        let Self::Suricata(suricata) = self else { return Ok(0) };
        let (began, mut cpu) = (Instant::now(), suricata.cpu_time()?);
        loop {
            std::thread::sleep(SETTLE_POLL);
            let used = suricata.cpu_time()? - std::mem::replace(&mut cpu, suricata.cpu_time()?);
            let (offered, dropped) = suricata.counters(SENSOR)?;
            let unseen = sent.saturating_sub(offered - before.0);
            let waited = began.elapsed();
            if used < SETTLE_POLL / 10 && (unseen == 0 || waited > COUNTER_DELAY) || waited > 10 * COUNTER_DELAY {
                return Ok(dropped - before.1 + unseen);
            }
        }
    }
}

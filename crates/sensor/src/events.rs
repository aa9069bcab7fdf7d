//! Events as log text, for callers that only write them out.

use std::net::SocketAddr;

use serde::Serialize;
use weir_eve::{Event, Layout, Members, Scene, Timestamp};
use weir_packet::Time;

use crate::observer::Observer;

use crate::verdict::Verdict;

/// How much is logged before it is passed on in mid-job, which bounds the memory that an alert storm takes.
const BATCH: usize = 256 << 10;

/// A batch of log output. All logs hold whole lines.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Events {
    /// For `eve.json`.
    pub eve: Vec<u8>,
    /// For each of [`Records::outputs`](crate::Records::outputs).
    pub outputs: Vec<Vec<u8>>,
    /// For `fast.log`.
    pub fast: Vec<u8>,
    /// The alerts among them.
    pub alerts: Vec<Alert>,
    /// The verdicts on flows, if [`Config::verdicts`](crate::Config::verdicts) is set.
    pub verdicts: Vec<Verdict>,
}

impl Events {
    /// The bytes of all its logs.
    pub fn size(&self) -> usize {
        self.eve.len() + self.fast.len() + self.outputs.iter().map(Vec::len).sum::<usize>()
    }
}

/// An alert in brief.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alert {
    /// The time of the packet that raised it.
    pub time: Time,
    /// The rule's generator.
    pub gid: u32,
    /// The rule's number.
    pub sid: u32,
    /// The rule's priority, of which 1 is the highest.
    pub priority: u8,
    /// The rule's message, as the rule has it.
    pub msg: String,
    /// Who sent what matched. The port is 0 in a protocol without ports.
    pub source: SocketAddr,
    /// To whom.
    pub destination: SocketAddr,
}

impl Alert {
    /// Its time, as EVE writes it.
    pub fn timestamp(&self) -> String {
        Timestamp(self.time).to_string()
    }
}

/// An EVE `stats` record, as one line.
pub fn stats_record(time: Time, stats: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = Vec::new();
    weir_eve::write_stats(&mut line, time, stats)?;
    Ok(line)
}

/// The observer that gathers [`Events`] and passes them on in batches.
pub(crate) struct EventWriter<'a> {
    batch: &'a mut Events,
    /// The main log's, and then the others'.
    layouts: &'a [Layout],
    members: Members,
    out: &'a mut dyn FnMut(&Events),
}

impl<'a> EventWriter<'a> {
    pub(crate) fn new(batch: &'a mut Events, layouts: &'a [Layout], out: &'a mut dyn FnMut(&Events)) -> Self {
        batch.outputs.resize(layouts.len() - 1, Vec::new());
        EventWriter { batch, layouts, members: Members::default(), out }
    }

    /// Passes on all that has gathered.
    pub(crate) fn flush(&mut self) {
        let batch = &mut *self.batch;
        if batch.size() > 0 || !batch.verdicts.is_empty() {
            (self.out)(batch);
            batch.eve.clear();
            for text in &mut batch.outputs {
                text.clear();
            }
            batch.fast.clear();
            batch.alerts.clear();
            batch.verdicts.clear();
        }
    }
}

impl Observer for EventWriter<'_> {
    fn on_event(&mut self, event: &Event<'_>) {
        self.on_event_in(event, &Scene::default());
    }

    fn on_event_in(&mut self, event: &Event<'_>, scene: &Scene<'_>) {
        for (layout, text) in
            self.layouts.iter().zip(std::iter::once(&mut self.batch.eve).chain(&mut self.batch.outputs))
        {
            if !layout.types.is_empty() {
                layout.write(text, &mut self.members, event, scene);
            }
        }
        if let Event::Alert(alert @ weir_eve::Alert { rule, time, tuple, .. }) = event {
            weir_eve::write_fast(&mut self.batch.fast, alert);
            let [source, destination] = tuple.ends();
            self.batch.alerts.push(Alert {
                time: *time,
                gid: rule.gid,
                sid: rule.sid,
                priority: rule.priority,
                msg: rule.msg.to_string(),
                source,
                destination,
            });
        }
        if self.batch.size() >= BATCH {
            self.flush();
        }
    }

    fn on_verdict(&mut self, verdict: &Verdict) {
        self.batch.verdicts.push(*verdict);
    }
}

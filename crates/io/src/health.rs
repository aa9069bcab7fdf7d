//! What keeps this process from detecting or recording: one list, which any part can add to.
//!
//! A part that can fail owns an [`Alarm`] for a named [`Condition`], and raises and clears it. Each change is logged
//! once. The health check, the metrics and the status all read [`problems`].
//!
//! ```
//! use weir_io::health::{self, Alarm, Condition};
//!
//! let alarm = Alarm::new(Condition::CaptureDown, "eth1");
//! alarm.raise("eth1 has no link");
//! assert_eq!(health::problems()[0].subject, "eth1");
//! alarm.clear();
//! assert!(health::problems().is_empty());
//! ```
//!
//! The list belongs to the process, as the log does, so that no handle has to be passed to every source and sink.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

macro_rules! conditions {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, fails_health: $fails:literal, $recovery:literal;)*) => {
        /// A kind of trouble.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Condition {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl Condition {
            /// Every condition.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in JSON and in metrics.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Whether the health check fails while it holds. The others are only reported.
            pub const fn fails_health(self) -> bool {
                match self { $(Self::$variant => $fails,)* }
            }

            /// What to log when it ends, with `{}` for the subject.
            const fn recovery(self) -> &'static str {
                match self { $(Self::$variant => $recovery,)* }
            }
        }
    };
}

conditions! {
    /// A capture interface is gone or has no link. The subject is the interface.
    CaptureDown = "capture_down", fails_health: true, "capturing from {} again";
    /// A capture thread has hung.
    CaptureStuck = "capture_stuck", fails_health: true, "every capture thread runs again";
    /// No sensor of a group works. The subject is the group.
    NoSensor = "no_sensor", fails_health: true, "group {} has a working sensor again";
    /// The bundled sensor has no rule to run.
    NoRules = "no_rules", fails_health: true, "the bundled sensor has rules again";
    /// A sink fails, as a recorder does on a full disk. The subject is the sensor.
    SinkFailing = "sink_failing", fails_health: true, "the sink of {} works again";
    /// An event log cannot be opened or written. The subject is the log.
    LogFailing = "log_failing", fails_health: true, "writing to {} again";
    /// The reader of an event log takes nothing, or too little. The subject is the log.
    LogStalled = "log_stalled", fails_health: true, "{} has caught up";
    /// Evidence cannot be written. The subject is its folder.
    EvidenceFailing = "evidence_failing", fails_health: true, "writing evidence to {} again";
    /// Most packets cannot be decoded, so no rule sees them.
    Undecodable = "undecodable", fails_health: true, "most packets can be decoded again";
    /// The latest reload failed, and the config and rules from before it are in force.
    ReloadFailed = "reload_failed", fails_health: false, "the config and rules on disk are in force again";
}

/// A condition that holds now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// Its kind.
    pub condition: Condition,
    /// The interface, group, sensor or log that it concerns. Empty if it concerns the whole process.
    pub subject: String,
    /// One sentence for the operator.
    pub message: String,
    /// When it began.
    #[serde(with = "humantime_serde")]
    pub since: SystemTime,
}

struct Registry {
    /// Each problem, and how many alarms have raised it: every capture thread has its own for an interface.
    raised: BTreeMap<(Condition, String), (Problem, usize)>,
    onsets: BTreeMap<Condition, u64>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry { raised: BTreeMap::new(), onsets: BTreeMap::new() });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The conditions that hold now, ordered by kind and subject.
pub fn problems() -> Vec<Problem> {
    registry().raised.values().map(|(problem, _)| problem.clone()).collect()
}

/// How often `condition` has begun, which shows one that came and went between two looks at [`problems`].
pub fn onsets(condition: Condition) -> u64 {
    registry().onsets.get(&condition).copied().unwrap_or(0)
}

/// One part's report of one condition. Dropping it withdraws the report, and logs nothing.
///
/// Alarms with the same condition and subject make one [`Problem`], which lasts while any of them is raised.
#[derive(Debug)]
pub struct Alarm {
    key: (Condition, String),
    /// Changed only under the registry's lock, and read without it.
    is_raised: AtomicBool,
}

impl Alarm {
    /// An alarm that is not raised.
    pub fn new(condition: Condition, subject: impl Display) -> Self {
        Self { key: (condition, subject.to_string()), is_raised: AtomicBool::new(false) }
    }

    /// Whether this alarm is raised.
    pub fn is_raised(&self) -> bool {
        self.is_raised.load(Ordering::Relaxed)
    }

    /// Reports the condition, and logs `message` as a warning if it is new. A raised alarm keeps its first message.
    pub fn raise(&self, message: impl Display) {
        if !self.is_raised() && self.insert(message.to_string()) {
            tracing::warn!("{message}");
        }
    }

    /// Reports the condition with a new message, for a caller that has logged it already.
    pub fn raise_unlogged(&self, message: impl Display) {
        self.withdraw();
        self.insert(message.to_string());
    }

    /// Ends the report, and logs the recovery if no other alarm holds the same problem.
    pub fn clear(&self) {
        if self.is_raised() && self.withdraw() {
            let (condition, subject) = &self.key;
            tracing::info!(target: RECOVERY_TARGET, "{}", condition.recovery().replace("{}", subject));
        }
    }

    /// Raises the alarm with `message` if `holds`, and clears it otherwise.
    pub fn set(&self, holds: bool, message: impl Display) {
        if holds { self.raise(message) } else { self.clear() }
    }

    /// Returns whether the problem is new.
    fn insert(&self, message: String) -> bool {
        let mut registry = registry();
        if self.is_raised.swap(true, Ordering::Relaxed) {
            return false;
        }
        if let Some((_, alarms)) = registry.raised.get_mut(&self.key) {
            *alarms += 1;
            return false;
        }
        let (condition, subject) = self.key.clone();
        let problem = Problem { condition, subject, message, since: SystemTime::now() };
        registry.raised.insert(self.key.clone(), (problem, 1));
        *registry.onsets.entry(condition).or_default() += 1;
        true
    }

    /// Returns whether the problem has ended.
    fn withdraw(&self) -> bool {
        let mut registry = registry();
        let was_raised = self.is_raised.swap(false, Ordering::Relaxed);
        let Some((_, alarms)) = registry.raised.get_mut(&self.key).filter(|_| was_raised) else { return false };
        *alarms -= 1;
        *alarms == 0 && registry.raised.remove(&self.key).is_some()
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.withdraw();
    }
}

/// The `tracing` target of recoveries. A log that shows only warnings should show these too, or it ends on a fault
/// that has passed.
pub const RECOVERY_TARGET: &str = "recovery";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_lasts_while_any_of_its_alarms_is_raised() {
        let messages = || -> Vec<_> {
            problems().into_iter().filter(|problem| problem.subject == "shared").map(|it| it.message).collect()
        };
        let [first, second] = [(); 2].map(|()| Alarm::new(Condition::NoSensor, "shared"));
        first.raise("one");
        first.raise("two");
        second.raise("three");
        second.clear();
        second.clear();
        assert_eq!(messages(), ["one"]);
        assert_eq!(onsets(Condition::NoSensor), 1);

        first.raise_unlogged("four");
        assert_eq!(messages(), ["four"]);
        drop(first);
        assert!(messages().is_empty());
    }
}

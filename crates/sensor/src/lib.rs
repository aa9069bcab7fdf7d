//! Detection and events.
//!
//! A [`Detector`] is a rule set, compiled. Packets then pass through two stages:
//!
//! 1. A [`Tracker`] reassembles IP fragments, finds each packet's flow, expires flows, and deals the work out as
//!    [`Job`]s. There is one for each sensor, and it does little per packet.
//! 2. A [`Worker`] runs jobs: TCP reassembly, protocol parsing and rule matching. A sensor has any number, and a
//!    flow's state goes wherever its next job does.
//!
//! A worker gives typed [events](eve::Event) and [`Verdict`]s to an [`Observer`], or log text in batches of [`Events`].
//!
//! [`Sensor`] is one of each on the caller's thread, which is all that most programs need:
//!
//! ```
//! use std::sync::Arc;
//! use weir_packet::{Burst, build};
//! use weir_rules::RuleSet;
//! use weir_sensor::{Config, Sensor};
//!
//! let rules = RuleSet::from_text(r#"alert udp any any -> any 53 (msg:"hello"; content:"hello"; sid:1;)"#);
//! let mut sensor = Sensor::new(Arc::new(rules), Config::default())?;
//! let mut burst = Burst::default();
//! burst.push(&build::decode(&build::Path::new("10.0.0.1:999", "10.0.0.2:53").udp(b"hello")));
//!
//! let mut sids = Vec::new();
//! sensor.handle_burst(burst, &mut |events| sids.extend(events.alerts.iter().map(|alert| alert.sid)));
//! assert_eq!(sids, [1]);
//! # Ok::<(), weir_sensor::CompileError>(())
//! ```
//!
//! Nothing here starts a thread or reads a clock.

mod config;
mod detector;
mod dispatch;
mod events;
mod evidence;
mod finding;
mod flow;
mod inspect;
mod meter;
mod needs;
mod observer;
mod profile;
mod records;
mod search;
mod sensor;
mod shared;
mod stats;
mod storage;
mod tag;
mod tuple;
mod verdict;
mod worker;

pub use config::{Checksums, Config, DetectConfig, FlowConfig, Reporting, StreamConfig};
pub use detector::{CompileError, Detector};
pub use dispatch::{Job, Load, Parallel, Schedule, Spread, Tracker};
pub use events::{Alert, Events, stats_record};
pub use evidence::{EvidenceScope, EvidenceStore, Recorder};
pub use observer::Observer;
pub use profile::RuleCost;
pub use records::{RecordName, RecordType, Records};
pub use sensor::Sensor;
pub use shared::{Sequencer, Shared, Ticket};
pub use stats::Stats;
pub use storage::{Archive, Storage};
pub use verdict::{Doubt, Verdict, VerdictKind};
pub use weir_eve as eve;
pub use weir_matcher::has_magic;
pub use weir_protocols::protocol_names;
pub use weir_protocols::{Config as ProtocolsConfig, Settings as ParserSettings};
pub use weir_stream::HostOs;
pub use worker::Worker;

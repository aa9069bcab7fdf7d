//! Filters, balances and buffers a link's packets, so that a fleet of sensors does less work and loses no alert.
//!
//! One [`Splitter`] serves one group of sensors on one thread. It opens no socket and reads no clock: `handle_*`
//! feeds it packets and time, and `poll_*` collects what comes out. A packet passes these stages in order:
//!
//! 1. **Dedup** removes a mirror port's second copy.
//! 2. **Balance** finds the packet's flow, and gives a new flow a sensor for life. Fragments and ICMP errors join the
//!    flow that they belong to, FTP data its control channel, and flows that one rule counts together each other.
//! 3. **Shunt** filters what follows an encrypted flow's handshake, and renumbers its end to fit.
//! 4. **Shed** drops the tails of large flows, then whole flows, while a sensor is falling behind.
//! 5. **Filter** merges bare ACKs that no header-only rule could match.
//! 6. **Triage**, if it is [switched on](Splitter::set_triage), holds each flow until a rule could match it.
//! 7. **Locality** collects packets by sensor and service, and lets them go in bursts, grouped by flow.
//!
//! At every instant, in = out + filtered + dropped + held: see [`Counters`].
//!
//! ```
//! use weir_packet::build::Conversation;
//! use weir_packet::{Frame, Time};
//! use weir_splitter::{Config, Member, Splitter};
//!
//! let frames = Conversation::new("10.128.0.1:40000", "198.18.0.1:80").open().response(&[0; 20_000]).close().take();
//! let frames: Vec<_> = frames.iter().map(|frame| Frame::ethernet(frame, Time::ZERO)).collect();
//!
//! let mut splitter = Splitter::new(Config::default(), &[Member::new("left"), Member::new("right")]);
//! splitter.handle_frames(&frames);
//! splitter.finish();
//! let (_sensor, burst) = splitter.poll_burst().unwrap();
//! assert!(burst.len() < frames.len());
//! ```

mod balance;
mod config;
mod connection;
mod counters;
mod cue;
mod dedup;
mod filter;
mod flow;
mod flows;
mod fragments;
mod locality;
mod output;
mod pipeline;
mod profile;
mod restrictions;
mod rewrite;
mod round;
mod shed;
mod shunt;
mod splitter;
mod strip;
mod subject;
mod triage;

pub use balance::{Member, MemberState, RelatedFlows};
pub use config::{
    BalanceConfig, BalanceKey, BalanceMode, Config, ConfigError, Encrypted, FilterConfig, FilterMode, FlowsConfig,
    LocalityConfig, LocalityKey, LocalityPolicy, OverloadConfig, ShuntConfig, StripConfig,
};
pub use counters::{Counters, Dropped, Filtered, Flush, Limit, Reason, Runs, SensorCounters, Tally};
pub use flows::FlowSummary;
pub use profile::Profile;
pub use restrictions::{Restriction, Stage};
pub use shed::Pressure;
pub use shunt::{FlowEnd, FlowTotals, ShuntFilter, ShuntedFlow};
pub use splitter::Splitter;
pub use triage::{Audit, Cause, Judgement, Outcome, Released, Screen, TriageCounters, TriageSettings};

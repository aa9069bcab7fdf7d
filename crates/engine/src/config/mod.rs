//! The config: what [`Settings`] becomes once defaults, profiles and inherited tables are resolved.
//!
//! `settings` holds what the user wrote, `resolve` and the `*_entry` modules interpret it, and `root`, `group`,
//! `member`, `tables` and `bundled` define the result.

mod bundled;
mod error;
mod group;
mod group_entry;
mod ignored;
mod inherit;
mod member;
mod outputs;
mod rate;
mod resolve;
mod root;
mod sensor_entry;
mod settings;
mod tables;
mod template;
#[cfg(test)]
mod tests;
mod triage;
mod value;

pub use self::bundled::{Checksums, CpuShare, EveConfig, HostConfig, SensorConfig};
pub use self::error::ConfigError;
pub use self::group::Group;
pub use self::member::{Member, Monitor, Probe, Process, Target};
pub use self::outputs::{OutputConfig, StoreConfig};
pub use self::rate::Rate;
pub use self::root::{CaptureConfig, Config, ControlConfig, InlineConfig, KernelShunt, LogConfig};
pub use self::settings::Settings;
pub use self::tables::{DiscoverConfig, HealthConfig, SinkConfig};
pub use self::triage::{EvidenceConfig, HistoryConfig, TriageConfig};

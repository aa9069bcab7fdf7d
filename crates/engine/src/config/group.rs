//! A group: sensors that share one copy of the traffic.

use super::member::Member;
use super::tables::{DiscoverConfig, HealthConfig, SinkConfig};
use super::triage::TriageConfig;

/// Sensors that share one copy of the traffic, and the stages in front of them.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// Unique in the config.
    pub name: String,
    /// The group gets only the packets that match this filter.
    pub bpf: Option<String>,
    /// Its splitter's settings.
    pub stages: weir_splitter::Config,
    /// `filter.ignore_sids`: the rules that its splitter does not reckon with.
    pub ignored_sids: Vec<u32>,
    /// `balance.steer`: whether the flows that a rule counts together go to one sensor.
    pub steers: bool,
    /// Whether its sensors get only the flows that matter.
    pub triage: TriageConfig,
    /// The sensors that the config lists or supervises.
    pub members: Vec<Member>,
    /// A DNS name that gives more.
    pub discover: Option<DiscoverConfig>,
    /// How its packets are sent.
    pub sink: SinkConfig,
    /// When its sensors count as down.
    pub health: HealthConfig,
}

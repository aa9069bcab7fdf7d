//! The tables of triage, of evidence, and of the history that both draw on.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde::Deserialize;
use weir_sensor::EvidenceScope;

use super::error::{KeyError, require};
use super::rate::Rate;

/// The `[triage]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TriageConfig {
    /// Whether the group's sensors get only the flows in which a rule could match.
    pub enabled: bool,
    /// The share of the other flows that they get too.
    pub audit: f64,
    /// On a live link, the pace at which each is sent the histories of released flows.
    pub replay_rate: Rate,
}

impl Default for TriageConfig {
    fn default() -> Self {
        Self { enabled: false, audit: 0.01, replay_rate: Rate(100_000_000) }
    }
}

impl TriageConfig {
    pub(super) fn validate(&self) -> Result<(), KeyError> {
        require((0.0..=1.0).contains(&self.audit), "audit", "must be a fraction from 0 to 1")
    }
}

/// The `[history]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HistoryConfig {
    /// The most memory for all the packets that triage and evidence keep.
    pub memory: ByteSize,
    /// The most that triage holds of one flow before it releases it.
    pub per_flow: ByteSize,
}

impl Default for HistoryConfig {
    fn default() -> Self {
        Self { memory: ByteSize::gib(1), per_flow: ByteSize::mib(16) }
    }
}

impl HistoryConfig {
    pub(super) fn validate(&self) -> Result<(), KeyError> {
        require(self.memory >= ByteSize::mib(1), "memory", "must be at least 1MiB")
    }
}

/// The `[evidence]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EvidenceConfig {
    /// The folder for the packets behind alerts.
    pub dir: Option<PathBuf>,
    /// The most that its files may take. The oldest make way.
    pub max: ByteSize,
    /// The most files in it.
    pub max_files: usize,
    /// How much of a flow is stored after its latest alert.
    pub after: ByteSize,
    /// Whose packets are stored.
    pub scope: EvidenceScope,
    /// If set, flows share files, which have this name and the time of their first packet.
    pub log: Option<String>,
    /// The size at which a shared file is followed by the next.
    pub log_size: ByteSize,
}

impl Default for EvidenceConfig {
    fn default() -> Self {
        Self {
            dir: None,
            max: ByteSize::gib(10),
            max_files: 500_000,
            after: ByteSize::mib(1),
            scope: EvidenceScope::Alerts,
            log: None,
            log_size: ByteSize::mib(100),
        }
    }
}

impl EvidenceConfig {
    pub(super) fn validate(&self) -> Result<(), KeyError> {
        require(self.max >= ByteSize::kib(64), "max", "must be at least 64KiB")?;
        require(self.max_files > 0, "max_files", "must be at least 1")?;
        let is_name = |name: &String| !name.is_empty() && !name.contains('/');
        require(self.log.as_ref().is_none_or(is_name), "log", "must be a file name without a folder")?;
        require(self.scope != EvidenceScope::All || self.log.is_some(), "scope", "`all` needs evidence.log")
    }
}

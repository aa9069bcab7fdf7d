//! The tables of the further EVE logs, and of what is stored.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde::Deserialize;
use weir_eve::Layout;
use weir_io::{Delivery, LogTarget};

/// One `[[eve.output]]`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OutputConfig {
    /// Where it goes.
    pub target: LogTarget,
    /// How it gets there.
    #[serde(default)]
    pub delivery: Delivery,
    /// What is in it.
    #[serde(default)]
    pub records: Layout,
}

/// The `[store]` table.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StoreConfig {
    /// The folder for `filestore`.
    pub files: Option<PathBuf>,
    /// Whether every file is stored, whatever the rules say.
    pub all_files: bool,
    /// How much of each.
    pub file_limit: ByteSize,
    /// Whether its `fileinfo` record is stored beside it.
    pub with_record: bool,
    /// The folder for `tls.store`.
    pub certificates: Option<PathBuf>,
    /// The most that each folder may take.
    pub max: ByteSize,
}

impl Default for StoreConfig {
    fn default() -> Self {
        StoreConfig {
            files: None,
            all_files: false,
            file_limit: ByteSize::mib(32),
            with_record: false,
            certificates: None,
            max: ByteSize::gib(10),
        }
    }
}

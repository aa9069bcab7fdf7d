//! Where the lists are that rules refer to by name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::SetKind;

/// The `[lookups]` section of the config file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Lookups {
    /// Datasets that rules need only name.
    pub datasets: BTreeMap<String, DatasetConfig>,
    /// The folder that datasets are saved in. Without it, that is the folder of the rule that names the file.
    pub dataset_dir: Option<PathBuf>,
    /// How much may be added to a dataset that has no `memcap`.
    pub dataset_memory: ByteSize,
    /// Whether rules may save datasets.
    pub rules_may_save: bool,
    /// Whether they may do so outside `dataset_dir`.
    pub rules_may_save_anywhere: bool,
    /// Whether operators can change the datasets that no rule changes. A look-up in those then takes a lock.
    pub editable_datasets: bool,
    /// The names of the categories of `iprep`.
    pub reputation_categories: Option<PathBuf>,
    /// The lists of addresses, categories and scores.
    pub reputation_files: Vec<PathBuf>,
    /// The MaxMind database of `geoip`.
    pub geoip_database: Option<PathBuf>,
    /// Where the lists of `filemd5` and the like are. Without it, they are beside the rule that names them.
    pub hash_list_dir: Option<PathBuf>,
}

impl Default for Lookups {
    fn default() -> Self {
        Lookups {
            datasets: BTreeMap::new(),
            dataset_dir: None,
            dataset_memory: ByteSize::mib(64),
            rules_may_save: true,
            rules_may_save_anywhere: false,
            editable_datasets: false,
            reputation_categories: None,
            reputation_files: Vec::new(),
            geoip_database: None,
            hash_list_dir: None,
        }
    }
}

/// One dataset that the config defines.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DatasetConfig {
    pub r#type: SetKind,
    /// The file that it starts from.
    pub load: Option<PathBuf>,
    /// The file that it is saved in at the end.
    pub save: Option<PathBuf>,
    /// Both in one. The file need not exist yet.
    pub state: Option<PathBuf>,
    /// How much may be added to it.
    pub memcap: Option<ByteSize>,
}

//! What is translated, and the configuration that it becomes.

use crate::args::Args;
use crate::tree::{Key, Tree};
use anyhow::Result;
use std::path::{Path, PathBuf};
use toml::Value;
use weir_engine::Settings;

/// A live capture.
#[derive(Clone, PartialEq)]
pub(crate) struct Live {
    /// The table of the configuration, which is named as the flag is.
    pub(crate) method: &'static str,
    pub(crate) interfaces: Vec<String>,
}

/// What a run reads.
pub(crate) enum Input {
    Files(Vec<PathBuf>),
    Live,
}

/// All that the flags and the configuration say.
pub(crate) struct Setup {
    pub(crate) tree: Tree,
    pub(super) args: Args,
    pub(crate) log_dir: PathBuf,
    pub(crate) live: Option<Live>,
    /// The patterns that match no rule file.
    pub(crate) missing_rules: Vec<String>,
    pub(crate) socket: Option<PathBuf>,
    pub(crate) pid_file: Option<PathBuf>,
    /// The user and the group to become.
    pub(crate) account: Option<(String, Option<String>)>,
    /// Where Weir's own messages go besides the console.
    pub(crate) messages: Option<PathBuf>,
    pub(crate) has_console: bool,
    pub(crate) level: Option<String>,
}

/// Weir's settings under construction.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) settings: Settings,
    /// Whether this is the first translation, which alone gives warnings.
    pub(super) is_first: bool,
    pub(super) interfaces: usize,
}

impl Draft {
    /// An error in the value is blamed on `from`.
    pub(super) fn put(&mut self, key: &str, value: Option<impl Into<Value>>, from: Key<'_>) {
        if let Some(value) = value {
            self.settings.put(key, value, if from.exists() { from.place() } else { key });
        }
    }

    pub(super) fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.settings.put(key, value, key);
    }

    pub(super) fn number(&mut self, key: &str, from: Key<'_>) -> Result<()> {
        from.number().map(|value| self.put(key, value, from))
    }
    pub(super) fn size(&mut self, key: &str, from: Key<'_>) -> Result<()> {
        from.size().map(|value| self.put(key, value, from))
    }
    pub(super) fn flag(&mut self, key: &str, from: Key<'_>) -> Result<()> {
        from.flag().map(|value| self.put(key, value, from))
    }

    pub(super) fn seconds(&mut self, key: &str, from: Key<'_>, unless_said: i64) -> Result<()> {
        from.number().map(|seconds| self.put(key, Some(format!("{}s", seconds.unwrap_or(unless_said))), from))
    }
}

pub(super) fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

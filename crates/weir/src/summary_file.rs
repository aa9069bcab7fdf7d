//! Where `--summary` goes.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Serialize;
use weir_engine::{Config, Rules};

use crate::args::SummaryArgs;
use crate::text;

pub(crate) enum SummaryFile {
    Unwanted,
    StandardOutput,
    File(PathBuf, File),
}

impl SummaryFile {
    /// Call this first, so that a bad path does not cost a whole run. What the file holds stays for now.
    pub(crate) fn create(args: &SummaryArgs, config: &Config) -> anyhow::Result<Self> {
        match &args.summary {
            None => Ok(Self::Unwanted),
            Some(path) if path.as_os_str() == "-" => Ok(Self::StandardOutput),
            Some(path) => {
                config.check_output(path, None)?;
                let file = File::options().write(true).create(true).truncate(false).open(path);
                Ok(Self::File(path.clone(), file.with_context(|| cannot_write(path))?))
            }
        }
    }

    /// Removes an earlier run's summary, once the loaded rules show that the file is none of the lists that they name.
    pub(crate) fn clear(&self, config: &Config, rules: &Rules) -> anyhow::Result<()> {
        if let Self::File(path, file) = self {
            config.check_output(path, Some(rules.set()))?;
            truncate(file).with_context(|| cannot_write(path))?;
        }
        Ok(())
    }

    pub(crate) fn write(self, summary: &impl Serialize) -> anyhow::Result<()> {
        let json = serde_json::to_string_pretty(summary)? + "\n";
        match self {
            Self::Unwanted => Ok(()),
            Self::StandardOutput => text::print(&json).context("cannot write to standard output"),
            Self::File(path, mut file) => {
                let json = text::escape_lines(&json);
                truncate(&file).and_then(|()| file.write_all(json.as_bytes())).with_context(|| cannot_write(&path))
            }
        }
    }
}

/// A pipe or a device has no length to set.
fn truncate(file: &File) -> io::Result<()> {
    if file.metadata()?.is_file() { file.set_len(0) } else { Ok(()) }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

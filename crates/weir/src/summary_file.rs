//! Where `--summary` goes.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use serde::Serialize;

use crate::args::SummaryArgs;
use crate::text;

pub(crate) enum SummaryFile {
    Unwanted,
    StandardOutput,
    File(PathBuf, File),
}

impl SummaryFile {
    /// Call this first, so that a bad path does not cost a whole run.
    pub(crate) fn create(args: &SummaryArgs) -> anyhow::Result<Self> {
        match &args.summary {
            None => Ok(Self::Unwanted),
            Some(path) if path.as_os_str() == "-" => Ok(Self::StandardOutput),
            Some(path) => {
                let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
                Ok(Self::File(path.clone(), file))
            }
        }
    }

    pub(crate) fn write(self, summary: &impl Serialize) -> anyhow::Result<()> {
        let json = serde_json::to_string_pretty(summary)? + "\n";
        match self {
            Self::Unwanted => Ok(()),
            Self::StandardOutput => text::print(&json).context("cannot write to standard output"),
            Self::File(path, mut file) => {
                file.write_all(json.as_bytes()).with_context(|| format!("cannot write {}", path.display()))
            }
        }
    }
}

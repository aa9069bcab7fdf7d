//! Keeps a run's outputs from overwriting its inputs, under whatever name or link they are reached.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use weir_io::{FileSource, LogTarget, Stop};
use weir_rules::RuleSet;

use crate::config::Config;
use crate::error::{Error, Result};

/// A regular file's device and inode.
type FileId = (u64, u64);

/// The files that a run reads.
#[derive(Clone, Default)]
pub(super) struct Inputs(HashMap<FileId, Input>);

#[derive(Clone, Copy)]
enum Input {
    Certain,
    /// It is in a folder of captures, and is read only if it is one.
    IfCapture,
}

impl Config {
    /// Fails if writing to `path` would destroy a file that this config reads or writes.
    ///
    /// Only the `loaded` rules know the files that they include, and their datasets.
    pub fn check_output(&self, path: &Path, loaded: Option<&RuleSet>) -> Result<()> {
        Inputs::of(self, loaded).check_extra_output(self, path)
    }
}

impl Inputs {
    pub(super) fn of(config: &Config, loaded: Option<&RuleSet>) -> Self {
        let mut inputs = Self::default();
        for path in &config.capture.files {
            inputs.add_capture_folder(path);
            inputs.add(if path == Path::new("-") { Path::new("/dev/stdin") } else { path }, Input::Certain);
        }
        let rules = &config.rules;
        let is_rule_file = |file: &PathBuf| file.extension().is_some_and(|end| end == "rules" || end == "config");
        let in_folders: Vec<_> =
            rules.files.iter().flat_map(children).map(|it| it.path()).filter(is_rule_file).collect();
        let named = [&rules.vars, &rules.classification, &rules.threshold, &config.provenance.file];
        let read = loaded.into_iter().flat_map(|set| set.files().iter().chain(set.dataset_files()));
        for path in rules.files.iter().chain(&in_folders).chain(read).chain(named.into_iter().flatten()) {
            inputs.add(path, Input::Certain);
        }
        inputs
    }

    fn add(&mut self, path: &Path, input: Input) {
        let Some(id) = file_id(path) else { return };
        if !matches!(self.0.get(&id), Some(Input::Certain)) {
            self.0.insert(id, input);
        }
    }

    /// Like the file source, it follows no link to a folder.
    fn add_capture_folder(&mut self, folder: &Path) {
        for child in children(folder) {
            if child.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.add_capture_folder(&child.path());
            } else {
                self.add(&child.path(), Input::IfCapture);
            }
        }
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        let is_capture = || {
            let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
            !is_empty
                && !matches!(FileSource::open(&[path], None, &Stop::default()), Err(weir_io::Error::NotCapture(_)))
        };
        match file_id(path).and_then(|id| self.0.get(&id)) {
            Some(Input::Certain) => true,
            Some(Input::IfCapture) => is_capture(),
            None => false,
        }
    }

    /// Checks the files that `config` itself would write.
    pub(super) fn check_outputs(&self, config: &Config) -> Result<()> {
        outputs(config).iter().try_for_each(|path| self.check(path))
    }

    /// Checks a file that the program writes besides those, such as the summary.
    fn check_extra_output(&self, config: &Config, path: &Path) -> Result<()> {
        self.check(path)?;
        let is_same = |output: &PathBuf| match (file_id(output), file_id(path)) {
            (None, None) => !path.exists() && std::path::absolute(output).ok() == std::path::absolute(path).ok(),
            (output, extra) => output == extra,
        };
        if outputs(config).iter().any(is_same) {
            return Err(Error::Refused(format!("{} is another output of this run", path.display())));
        }
        Ok(())
    }

    fn check(&self, path: &Path) -> Result<()> {
        if self.contains(path) {
            return Err(Error::Refused(format!("{} is an input, and would be overwritten", path.display())));
        }
        Ok(())
    }
}

/// Every file that a run of `config` may write to or remove.
fn outputs(config: &Config) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for member in config.members() {
        let sink = member.target.sink();
        files.extend((sink.kind().files_at_risk)(&sink, &member.sink.settings(sink.kind())));
        files.extend(member.process.as_ref().map(|process| process.console()));
    }
    let further = config.eve.outputs.iter().map(|output| output.target.clone()).chain(config.log.stats.clone());
    for target in config.eve_logs().into_iter().chain(config.fast_log()).chain(further).chain(config.shunt_log()) {
        match target {
            LogTarget::File(path) => files.push(path),
            LogTarget::Stdout => files.push("/dev/stdout".into()),
            LogTarget::Unix(_) | LogTarget::Syslog(_) => {}
        }
    }
    files
}

/// Pipes and devices have none, since writing to them destroys nothing.
fn file_id(path: &Path) -> Option<FileId> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()))
}

/// A path that is not a readable folder has none.
fn children(folder: impl AsRef<Path>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

//! The rules of a run, loaded once and shared by everything that uses them.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use weir_rules::{Cause, HeaderRules, LoadOptions, RuleSet, SetChanges};
use weir_sensor::{Detector, Sensor};
use weir_splitter::{Restriction, Stage};

use crate::config::{Checksums, Config, Group, KernelShunt, Target};
use crate::error::{Error, Result};
use crate::host::Host;
use crate::rule_files::RuleFiles;
use crate::summary::RuleCounts;

/// A loaded rule set. Loading is the slow part of a start or a reload, so it is a step of its own.
#[derive(Clone)]
pub struct Rules {
    set: Arc<RuleSet>,
    header: HeaderRules,
    /// Made only for a run that has bundled sensors.
    detector: Option<Arc<Detector>>,
    /// The same with their approximations, for a run that has triage.
    screen_detector: Option<Arc<Detector>>,
    pub(crate) load_time: Duration,
    /// In host mode, the machine that they were fitted to.
    pub(crate) host: Option<Host>,
    pub(crate) files: RuleFiles,
    /// What has been added to datasets, which outlasts a reload.
    changes: SetChanges,
}

/// A stage of one group that rules switch off. It displays as one line, with their sids, the cost and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageOff {
    /// The group's name.
    pub group: String,
    /// Which stage, and why.
    #[serde(flatten)]
    pub restriction: Restriction,
}

impl fmt::Display for StageOff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "group {}: {}", self.group, self.restriction)
    }
}

impl Rules {
    /// Loads the rules that `config` names, and logs those that are refused.
    pub fn load(config: &Config) -> Result<Self> {
        Self::load_after(config, None)
    }

    /// The same for a reload. Datasets keep what has been added to those of the `earlier` rules.
    pub fn load_after(config: &Config, earlier: Option<&Rules>) -> Result<Self> {
        let (mut options, changes) =
            (LoadOptions::default(), earlier.map(|rules| rules.changes.clone()).unwrap_or_default());
        options.lookups = config.lookups.clone();
        options.changes = changes.clone();
        options.keeps_text = config.eve.outputs.iter().any(|output| output.records.alert.rule_text);
        options.prefers_suricata = config.detect.as_suricata;
        let began = Instant::now();
        let host = config.host.enabled.then(|| Host::read(config)).transpose()?;
        let began_at = SystemTime::now();
        let mut set = RuleSet::load_with(
            &host.as_ref().map_or_else(|| config.rules.clone(), |it| it.rules_config(config)),
            options,
        )?;
        let files = RuleFiles::of(&set, Some(began_at));
        if let Some(host) = &host {
            set = host.select_rules(set, config);
        }
        warn_of_each(set.warnings());
        report_refusals(&set, config);
        let mut rules = Self { host, changes, ..Self::with_files(Arc::new(set), files) };
        if config.has_bundled() {
            rules.detector()?;
        }
        if config.has_triage() {
            rules.screen_detector()?;
        }
        rules.load_time = began.elapsed();
        match rules.counts().failed {
            failed @ 1.. if config.rules.strict => {
                Err(Error::Refused(format!("{failed} of the rules cannot be loaded, and strict mode allows none")))
            }
            _ => Ok(rules),
        }
    }

    /// Uses a set that is loaded already, as for many runs with the same rules.
    pub fn new(set: Arc<RuleSet>) -> Self {
        let files = RuleFiles::of(&set, None);
        Self::with_files(set, files)
    }

    fn with_files(set: Arc<RuleSet>, files: RuleFiles) -> Self {
        Self {
            header: HeaderRules::new(&set),
            set,
            detector: None,
            screen_detector: None,
            load_time: Duration::ZERO,
            host: None,
            files,
            changes: SetChanges::default(),
        }
    }

    /// The rules as they were loaded.
    pub fn set(&self) -> &Arc<RuleSet> {
        &self.set
    }

    /// Those of them that the splitter has to reckon with.
    pub fn header_rules(&self) -> &HeaderRules {
        &self.header
    }

    /// The same for the splitter of `group`, after its `filter.ignore_sids` and `balance.steer`.
    pub(crate) fn header_rules_for(&self, group: &Group) -> HeaderRules {
        let rules = match &group.ignored_sids[..] {
            [] => self.header.clone(),
            sids => HeaderRules::ignoring(&self.set, sids),
        };
        if group.steers && separate_sensors(group) > 1 { rules } else { rules.without_affinities() }
    }

    /// The stages that `config` has on and these rules switch off.
    pub(crate) fn stages_off(&self, config: &Config) -> Vec<StageOff> {
        let shunts_in_kernel = config.kernel_shunt != KernelShunt::Off && config.captured_interfaces().next().is_some();
        let of_group = |group: &Group| {
            let mut restrictions = group.stages.restrictions(&self.header_rules_for(group));
            restrictions.retain(|restriction| shunts_in_kernel || restriction.stage != Stage::KernelShunt);
            let name = group.name.clone();
            restrictions.into_iter().map(move |restriction| StageOff { group: name.clone(), restriction })
        };
        config.groups.iter().flat_map(of_group).collect()
    }

    /// Compiles them for bundled sensors now, so that clones made from here on need not.
    pub fn compile(&mut self) -> Result<()> {
        self.detector().map(drop)
    }

    /// A sensor for the calling thread, which runs them with the sensor's tables of `config`.
    pub fn sensor(&self, config: &Config) -> Result<Sensor> {
        let mut sensor = Sensor::with_detector(self.clone().detector()?, Arc::new(config.sensor_logic()));
        sensor.tracker().set_verify_checksums(config.checksums == Checksums::Verify);
        Ok(sensor)
    }

    /// The rules as bundled sensors run them, compiled on first use.
    pub(crate) fn detector(&mut self) -> Result<Arc<Detector>> {
        if let Some(detector) = &self.detector {
            return Ok(detector.clone());
        }
        let detector = compile(self.set.clone())?;
        warn_of_each(detector.refusals());
        Ok(self.detector.insert(Arc::new(detector)).clone())
    }

    /// The rules as triage runs them, compiled on first use.
    pub(crate) fn screen_detector(&mut self) -> Result<Arc<Detector>> {
        if let Some(detector) = &self.screen_detector {
            return Ok(detector.clone());
        }
        let mut detector = compile(self.set.with_approximations(&[]).into())?;
        let failed = Vec::from_iter(detector.refusals().iter().filter_map(|refusal| refusal.sid));
        if !failed.is_empty() {
            detector = compile(self.set.with_approximations(&failed).into())?;
        }
        Ok(self.screen_detector.insert(Arc::new(detector)).clone())
    }

    /// Writes each dataset that has a file to be saved in.
    pub fn save_datasets(&self) -> Result<()> {
        for (set, path) in self.set.datasets().iter().filter_map(|set| Some((set, set.save_to()?))) {
            let unfinished = path.with_file_name(format!(".{}.new", std::process::id()));
            let saved = path
                .parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .and_then(|()| std::fs::write(&unfinished, set.to_text()))
                .and_then(|()| std::fs::rename(&unfinished, path));
            saved.map_err(|error| {
                Error::Failed(format!("cannot save the dataset {} in {}: {error}", set.name(), path.display()))
            })?;
        }
        Ok(())
    }

    /// How many were loaded and refused.
    pub fn counts(&self) -> RuleCounts {
        let unrunnable = self.detector.as_ref().map_or(0, |detector| detector.refusals().len());
        RuleCounts {
            loaded: (self.set.rules().len() - unrunnable) as u64,
            failed: (self.set.refusals().iter().filter(|it| !it.is_skipped()).count() + unrunnable) as u64,
            header_only: self.header.len() as u64,
        }
    }

    /// Logs the counts, the stages that these rules switch off, and each way in which `config` can cost them an alert.
    pub fn report(&self, config: &Config) {
        let RuleCounts { loaded, failed, header_only } = self.counts();
        if config.has_bundled() && loaded == 0 {
            tracing::warn!("the bundled sensor has no rule to run; give some with -S or rules.files");
        }
        if config.has_triage() && loaded + failed == 0 {
            tracing::warn!("triage has no rule to run, so it keeps nearly every flow from the sensors");
        } else if config.has_triage() && failed > 0 {
            tracing::info!("triage judges the {failed} rules that Weir cannot run by their headers and literals");
        }
        if config.groups.is_empty() {
            tracing::info!("rules: {loaded} loaded, {failed} failed");
        } else if !config.rules.files.is_empty() {
            tracing::info!(
                "rules: {loaded} loaded, {failed} failed; {header_only} header-only rules run in the splitter"
            );
        }
        if self.detector.as_ref().is_some_and(|detector| detector.reads_magic() && !weir_sensor::has_magic()) {
            tracing::warn!("libmagic is not installed, so the rules about a file's type match nothing");
        }
        let has = |test: fn(&weir_rules::Extension) -> bool| {
            config.has_bundled() && self.set.rules().iter().filter_map(|rule| rule.extension()).any(test)
        };
        for (keyword, key, is_idle) in [
            ("filestore", "store.files", config.store.files.is_none() && has(|it| it.store.is_some())),
            (
                "tls.store",
                "store.certificates",
                config.store.certificates.is_none() && has(|it| it.stores_certificates),
            ),
        ] {
            if is_idle {
                tracing::warn!("rules with {keyword} alert, but store nothing, because no folder is set ({key})");
            }
        }
        warn_of_each(&self.stages_off(config));
        for group in &config.groups {
            for warning in group.stages.warnings(&self.set, separate_sensors(group)) {
                match config.groups.len() {
                    1 => tracing::warn!("{warning}"),
                    _ => tracing::warn!("group {}: {warning}", group.name),
                }
            }
        }
    }
}

fn compile(set: Arc<RuleSet>) -> Result<Detector> {
    Detector::new(set).map_err(|error| Error::Failed(format!("cannot compile the rules: {error}")))
}

/// How many sensors of `group` keep their own state across flows. Bundled sensors share theirs, so they count as one.
fn separate_sensors(group: &Group) -> usize {
    let (bundled, external): (Vec<_>, Vec<_>) = group.members.iter().partition(|it| it.target == Target::Sensor);
    if group.discover.is_some() { usize::MAX } else { external.len() + bundled.len().min(1) }
}

/// An ordinary installation has hundreds of rules that only Suricata runs. Unless the bundled sensor is to run them,
/// a line for each would bury the warnings that matter.
fn report_refusals(set: &RuleSet, config: &Config) {
    const MAX_LISTED: usize = 10;
    let (unsupported, faulty): (Vec<_>, Vec<_>) = set.refusals().iter().partition(|it| it.cause == Cause::Unsupported);
    if config.has_bundled() || config.rules.strict || unsupported.len() <= MAX_LISTED {
        return warn_of_each(set.refusals());
    }
    warn_of_each(&faulty);
    tracing::info!(
        "{} rules use what the bundled sensor does not support; `weir rules check` lists them",
        unsupported.len()
    );
}

fn warn_of_each(messages: &[impl fmt::Display]) {
    for message in messages {
        tracing::warn!("{message}");
    }
}

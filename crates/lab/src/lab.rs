//! One experiment, from the user's settings to the files of its report.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bytesize::ByteSize;
use toml::Value;
use weir_engine::{Rules, Settings};
use weir_io::{FileSource, Stop};

use crate::changes::Changes;
use crate::config::{self, LabConfig};
use crate::context::Context;
use crate::report::{Missed, Report, Unit};
use crate::trace::Trace;
use crate::{Error, Experiment, Result, With, scratch, synthetic};

/// How much traffic is made up when there is no capture.
const SYNTHETIC_BYTES: u64 = 128 << 20;
/// What in an appliance's config has no meaning for a file, or would act on this machine.
const NOT_FOR_THE_LAB: [&str; 9] =
    ["lab", "inline", "host", "group", "health", "sink.rate", "shunt.log", "sensor.alone", "sensor.cpu_budget"];
/// How many rules a report names among those that lost findings.
const MISSED_RULES: usize = 20;

/// Experiments on the capture, rules and sweeps that some settings name.
pub struct Lab {
    settings: Settings,
    lab: LabConfig,
}

impl Lab {
    /// Checks `settings`, with their `[lab]` table. It opens nothing.
    ///
    /// Every measurement starts from the settings' top-level tables. Their groups play no part.
    pub fn new(mut settings: Settings) -> Result<Self> {
        let lab: LabConfig = settings.section("lab")?;
        if let Some((key, cause)) = lab.fault() {
            return Err(settings.error_at(key, cause).into());
        }
        let mut defaults = Settings::default();
        defaults.put("capture.interfaces", vec!["eth1"], "the lab");
        defaults.only_group(&["null"], 1);
        let fleet = [Value::from(lab.sensors)];
        for (list, key, values) in
            lab.sweeps().into_iter().chain([("lab.sensors", crate::changes::SENSORS, &fleet[..])])
        {
            for value in values {
                let mut trial = defaults.clone();
                trial.put(key, value.clone(), &value.to_string());
                trial.build().map_err(|error| settings.error_at(list, error))?;
            }
        }
        for key in NOT_FOR_THE_LAB {
            settings.forget(key);
        }
        let lab = Self { settings, lab };
        lab.on_files(&["-".into()]).build()?;
        Ok(lab)
    }

    /// Runs `experiment`, and writes `report.html`, `results.json`, `results.csv`, `recommended.toml` and the charts
    /// into `folder`. Returns its conclusions. Progress is logged through `tracing`.
    pub fn run(mut self, experiment: Experiment, folder: &Path, stop: &Stop) -> Result<Vec<String>> {
        let began = Instant::now();
        experiment.check(&self.lab)?;
        let captures: Vec<PathBuf> = self.settings.section("capture.files")?;
        let (limit, staging) = (self.sample_size(experiment), scratch::folder()?);
        let mut source = self.source(&captures, limit, stop)?;
        std::fs::create_dir_all(folder).map_err(Error::cannot("make", folder))?;
        self.choose_rules(folder)?;
        let mut rules = Rules::load(&self.on_files(&["-".into()]).build()?)?;
        self.check_outputs(folder, &captures, &rules)?;
        if rules.counts().loaded == 0 {
            return Err(Error::failed("no rule could be loaded, so there is nothing to measure"));
        }
        if self.lab.with() == With::Weir && experiment != Experiment::Balance {
            rules.compile()?;
        }
        let trace = Trace::sample(&mut source, limit, staging.path(), stop)?;
        if trace.packets == 0 {
            return Err(Error::failed("the capture has no packets, so there is nothing to measure"));
        }
        let (lab, settings) = (&self.lab, self.on_files(&trace.files));
        let cx = Context { lab, with: lab.with(), settings, rules, trace, stop, progress: Default::default() };

        let mut report = experiment.run(&cx)?;
        report.name = experiment.name();
        report.missed = missed_rules(&report, &cx.rules);
        report.config = self.recommended_config(&report.changes)?;
        describe_input(&mut report, &cx, &captures)?;
        report.input("Time taken", format!("{:.0} s", began.elapsed().as_secs_f64()));
        report.write(folder)?;
        Ok(report.conclusions)
    }

    /// Fails if the report in `folder` would replace an input, such as the config that an earlier run recommended.
    fn check_outputs(&self, folder: &Path, captures: &[PathBuf], rules: &Rules) -> Result<()> {
        let synthetic = ["-".into()];
        let config = self.on_files(if captures.is_empty() { &synthetic } else { captures }).build()?;
        Ok(Report::files_at_risk(folder).try_for_each(|path| config.check_output(&path, Some(rules.set())))?)
    }

    fn sample_size(&self, experiment: Experiment) -> u64 {
        match self.lab.sample.unwrap_or(experiment.default_sample(&self.lab.with())) {
            ByteSize(0) => u64::MAX,
            ByteSize(bytes) => bytes,
        }
    }

    fn source(&self, captures: &[PathBuf], limit: u64, stop: &Stop) -> Result<FileSource> {
        let bpf: Option<String> = self.settings.section("capture.bpf")?;
        if !captures.is_empty() {
            return Ok(FileSource::open(captures, bpf.as_deref(), stop)?);
        }
        if bpf.is_some() {
            return Err(self.settings.error_at("capture.bpf", "synthetic traffic is not filtered; give -r").into());
        }
        tracing::info!("no capture was given, so the traffic is synthetic");
        let capture = synthetic::traffic(limit.min(SYNTHETIC_BYTES));
        Ok(FileSource::from_reader("synthetic traffic", Cursor::new(capture))?)
    }

    /// Makes the paths of the rules absolute, so that the recommended config works from any folder.
    fn choose_rules(&mut self, folder: &Path) -> Result<()> {
        let mut files: Vec<PathBuf> = self.settings.section("rules.files")?;
        if files.is_empty() {
            tracing::info!("no rules were given, so they are synthetic");
            files.push(folder.join("synthetic.rules"));
            scratch::write(&files[0], synthetic::rules())?;
        }
        let absolute = |file: &PathBuf| text(&std::path::absolute(file).unwrap_or(file.clone()));
        self.settings.put("rules.files", files.iter().map(absolute).collect::<Vec<_>>(), "-S");
        for key in ["rules.vars", "rules.classification", "rules.threshold"] {
            if let Some(file) = self.settings.section::<Option<PathBuf>>(key)? {
                self.settings.put(key, absolute(&file), key);
            }
        }
        Ok(())
    }

    fn on_files(&self, files: &[PathBuf]) -> Settings {
        let mut settings = self.settings.clone();
        let appliance = ["capture.interfaces", "capture.bpf", "capture.threads", "control", "log", "eve.targets"];
        for key in appliance {
            settings.forget(key);
        }
        settings.put("capture.files", files.iter().map(|file| text(file)).collect::<Vec<_>>(), "the lab");
        settings.only_group(&["null"], self.lab.sensors);
        settings
    }

    /// The user's settings with `changes`, for a live link. Building it proves that it is valid.
    fn recommended_config(&self, changes: &Changes) -> Result<String> {
        let mut settings = self.settings.clone();
        settings.forget("capture.files");
        if settings.section::<Vec<String>>("capture.interfaces")?.is_empty() {
            settings.put("capture.interfaces", vec!["eth1"], "the lab");
        }
        let is_bundled = self.lab.with() == With::Weir;
        settings.only_group(&[if is_bundled { "sensor" } else { "ring:suricata" }], self.lab.sensors);
        settings.put("profile", if is_bundled { "weir" } else { "suricata" }, "the lab");
        if is_bundled && settings.section::<Option<String>>("log.dir")?.is_none() {
            settings.put("log.dir", "/var/log/weir", "the lab");
        }
        changes.apply(&mut settings);
        Ok(format!("# Recommended by `weir lab`. Name your own interface and sinks.\n{}", settings.flatten()?))
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn describe_input(report: &mut Report, cx: &Context<'_>, captures: &[PathBuf]) -> Result<()> {
    let list = |files: &[PathBuf]| files.iter().map(|file| text(file)).collect::<Vec<_>>().join(", ");
    let (trace, count) = (&cx.trace, |number: u64| Unit::Count.show(number as f64));
    let size = ByteSize(trace.bytes).display().si();
    report.input("Capture", if captures.is_empty() { "synthetic".to_owned() } else { list(captures) });
    let (packets, flows, seconds) = (count(trace.packets), count(trace.flows), trace.duration.as_secs_f64());
    report.input("Traffic", format!("{size}, {packets} packets, {flows} flows, over {seconds:.1} s"));
    report.input("Rules", format!("{} from {}", count(cx.rules.counts().loaded), list(&cx.base()?.rules.files)));
    report.input("Sensor", cx.with.to_string());
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    report.input("Machine", format!("{} cores of {}", config::cores(), model.unwrap_or(std::env::consts::ARCH)));
    report.input("Weir", env!("CARGO_PKG_VERSION"));
    if captures.is_empty() {
        report.note("The traffic is synthetic. It shows how the settings behave, but only your own capture (-r) tells what they do on your link.");
    } else if trace.is_cut {
        report.note(format!("Only the first {size} of the capture were used. --sample 0 uses all of it."));
    }
    if trace.wire_bytes > trace.bytes + trace.bytes / 20 {
        report.note("The capture holds only the start of its packets, so the sensor had less to do than on the link.");
    }
    Ok(())
}

fn missed_rules(report: &Report, rules: &Rules) -> Vec<Missed> {
    let rows = report.sections.iter().flat_map(|section| &section.rows);
    let mut missed: Vec<_> =
        rows.flat_map(|row| row.missed.iter().map(move |(&sid, &lost)| (row, sid, lost))).collect();
    missed.sort_by_key(|&(_, sid, lost)| (std::cmp::Reverse(lost), sid));
    let describe = |(row, sid, findings): (&crate::report::Row, u32, u64)| {
        let rule = rules.set().rules().iter().find(|rule| rule.info.sid == sid);
        Missed {
            setting: row.name(),
            sid,
            findings,
            message: rule.map(|rule| rule.info.msg.clone()).unwrap_or_default(),
        }
    };
    missed.into_iter().take(MISSED_RULES).map(describe).collect()
}

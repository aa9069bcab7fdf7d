mod records;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::IgnoredAny;
use weir_engine::{Config, ConfigError, Error, Rules};
use weir_lab::{Link, With};

use crate::args::{ConfigArgs, RuleArgs, SourceArgs, StageArgs, SummaryArgs};
use crate::summary_file::SummaryFile;
use crate::{log, signals, text};

const EXAMPLES: &str = "\
It exits with 1 if any finding is lost. A finding is one rule firing on one conversation.

Examples:
  weir verify -r link.pcap -S rules/ --with suricata --suricata-config suricata.yaml --shunt
  weir verify -r link.pcap -S rules/ --with suricata --triage
  weir verify -r link.pcap -c weir.toml --group ids --with suricata --runs 5";

/// Run a sensor on a capture with and without the splitter, and compare its alerts, logs and CPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("what").args(["rules", "config"]).multiple(true).required(true))]
pub(crate) struct Args {
    /// Read capture files or folders of them; "-" is standard input
    #[arg(short = 'r', long = "read", value_name = "FILE", num_args = 1.., required = true)]
    files: Vec<String>,
    /// Take only the packets that match this tcpdump filter
    #[arg(long, value_name = "FILTER")]
    bpf: Option<String>,
    #[command(flatten)]
    rules: RuleArgs,
    /// The sensor to run
    #[arg(long, value_name = "SENSOR", value_parser = ["suricata", "weir"], default_value = "weir")]
    with: String,
    /// Suricata's config file, whose variables the splitter takes too
    #[arg(long, value_name = "FILE")]
    suricata_config: Option<String>,
    /// The Suricata program [default: suricata]
    #[arg(long, value_name = "PROGRAM")]
    suricata: Option<PathBuf>,
    /// How many sensors to balance over [default: 1, or those of the group]
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u32>,
    /// Which group of the config file to verify [default: the first]
    #[arg(long, value_name = "NAME", requires = "config")]
    group: Option<String>,
    /// Count the cost of sending over this kind of link [default: that of the group, or iface]
    #[arg(long, value_name = "KIND", value_parser = links())]
    link: Option<Link>,
    /// Repeat the runs in turn, and give the median CPU
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    #[command(flatten)]
    stages: StageArgs,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    summary: SummaryArgs,
}

fn links() -> impl TypedValueParser<Value = Link> {
    let find = |name: String| Link::ALL.iter().copied().find(|link| link.name() == name).ok_or("there is no such link");
    PossibleValuesParser::new(Link::ALL.iter().map(|link| link.name())).try_map(find)
}

impl Args {
    /// With `count`, one group of so many sensors takes the place of the config file's.
    fn load(&self, count: Option<u32>) -> Result<Config, ConfigError> {
        self.config.load(|settings| {
            SourceArgs { files: self.files.clone(), interfaces: Vec::new(), bpf: self.bpf.clone() }.apply(settings);
            if self.config.config.is_some() {
                settings.put("capture.threads", 1, "-r");
            }
            if let Some(yaml) = &self.suricata_config {
                settings.put("rules.vars", yaml.as_str(), "--suricata-config");
            }
            self.rules.apply(settings);
            self.stages.apply(settings);
            if let Some(count) = count {
                settings.only_group(&["null"], count);
            }
        })
    }

    /// The config, with the group to verify as its only one.
    fn config(&self) -> anyhow::Result<Config> {
        let mut config = self.load(Some(self.count.unwrap_or(1)))?;
        // A file that names no group is no error here: it may hold only rules and stages.
        let listed: Vec<IgnoredAny> = self.config.settings(|_| {})?.section("group")?;
        let mut groups = if listed.is_empty() { Vec::new() } else { self.load(None)?.groups };
        groups.retain(|group| self.group.as_ref().is_none_or(|name| group.name == *name));
        match (groups.into_iter().next(), &self.group) {
            (Some(mut group), _) => {
                if self.count.is_some() || group.members.is_empty() {
                    group.members = config.groups.remove(0).members;
                }
                config.groups = vec![group];
            }
            (None, Some(name)) => return Err(Error::Refused(format!("the config has no group {name:?}")).into()),
            (None, None) => {}
        }
        Ok(config)
    }

    fn sensor(&self) -> Result<With, Error> {
        let (program, yaml) = (self.suricata.clone(), self.suricata_config.clone().map(PathBuf::from));
        match self.with.as_str() {
            "suricata" => Ok(With::Suricata { program: program.unwrap_or("suricata".into()), yaml }),
            _ if program.is_none() && yaml.is_none() => Ok(With::Weir),
            _ => Err(Error::Refused("--suricata and --suricata-config need --with suricata".into())),
        }
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (sensor, config) = (args.sensor()?, args.config()?);
    let summary = SummaryFile::create(&args.summary, &config)?;
    let stop = signals::stop_on_signal()?;
    let rules = Rules::load(&config)?;
    summary.clear(&config, &rules)?;
    rules.report(&config);
    tracing::info!("running {sensor} with and without the splitter");
    let link = args.link.or(config.groups.first().map(Link::of)).unwrap_or(Link::Iface);
    let outcome = weir_lab::verify_over(link, &sensor, &config, &rules, args.runs.into(), &stop)?;
    if outcome.without.findings.is_empty() {
        tracing::warn!("no rule fires on this capture, so this run proves nothing about alerts");
    }
    let report = report::text(&outcome, &rules);
    if matches!(summary, SummaryFile::StandardOutput) {
        log::write(&report);
    } else {
        text::print(&report)?;
    }
    summary.write(&report::json(&outcome))?;
    Ok(if outcome.blame.is_empty() && outcome.lost_in_triage.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

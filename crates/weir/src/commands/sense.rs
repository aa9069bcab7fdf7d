use std::process::ExitCode;

use weir_engine::{Config, ConfigError, Mode};

use crate::args::{ConfigArgs, EvidenceArgs, ListenArgs, RuleArgs, SourceArgs, SummaryArgs};
use crate::control;

const EXAMPLES: &str = "\
Examples:
  weir sense -r link.pcap -S rules/ -l logs
  weir sense -i eth1 -S rules/ --vars suricata.yaml -l logs --workers 4
  weir sense --host -i eth0 -S rules/ -l logs --cpu-budget 10%
  weir sense -r link.pcap -S rules/ --set eve.targets=- --set eve.payload=true";

/// Run rules over traffic with the bundled sensor
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("input").args(["files", "interfaces", "config"]).multiple(true).required(true))]
#[command(group = clap::ArgGroup::new("what").args(["rules", "config"]).multiple(true).required(true))]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    rules: RuleArgs,
    /// Write eve.json and fast.log here
    #[arg(short, long, value_name = "DIR")]
    log_dir: Option<String>,
    /// How many threads inspect traffic [default: 1]
    #[arg(long, value_name = "N")]
    workers: Option<u32>,
    /// How they share flows [default: conservative]
    #[arg(long, value_name = "MODE", value_parser = ["static", "conservative", "optimistic"])]
    parallel: Option<String>,
    /// Guard this machine: HOME_NET is its addresses, and server rules run only for ports that it listens on
    #[arg(long, conflicts_with = "files")]
    host: bool,
    /// Use at most this share of one core, and shed the rest [default: no limit, or 25% with --host]
    #[arg(long, value_name = "PERCENT")]
    cpu_budget: Option<String>,
    #[command(flatten)]
    evidence: EvidenceArgs,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    summary: SummaryArgs,
    #[command(flatten)]
    listen: ListenArgs,
}

impl Args {
    fn load(&self) -> Result<Config, ConfigError> {
        self.config.load(|settings| {
            self.source.apply(settings);
            self.rules.apply(settings);
            self.listen.apply(settings);
            self.evidence.apply(settings);
            settings.only_sensor();
            if let Some(dir) = &self.log_dir {
                settings.put("log.dir", dir.as_str(), "-l");
            }
            if let Some(workers) = self.workers {
                settings.put("sensor.workers", workers, "--workers");
            }
            if let Some(mode) = &self.parallel {
                settings.put("sensor.parallel", mode.as_str(), "--parallel");
            }
            if self.host {
                settings.put("host.enabled", true, "--host");
            }
            if let Some(share) = &self.cpu_budget {
                settings.put("sensor.cpu_budget", format!("{}%", share.trim_end_matches('%')), "--cpu-budget");
            }
        })
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let summary = args.summary.clone();
    control::run(Mode::Job, &summary, move || args.load())
}

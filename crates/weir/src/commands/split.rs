use std::process::ExitCode;

use weir_engine::{Config, ConfigError, Mode};
use weir_io::SINK_KINDS;

use crate::args::{ConfigArgs, EvidenceArgs, ListenArgs, RuleArgs, SourceArgs, StageArgs, SummaryArgs};
use crate::{control, text};

const AFTER_SINKS: &str = "\
Options follow a sink after commas: iface:eth2,mac=02:00:00:00:00:01,rate=1Gbit,weight=2

Example:
  weir split -r link.pcap -S rules/ -n 4 --to pcap:out";

/// Filter, balance and buffer traffic for a fleet of sensors
#[derive(clap::Args)]
#[command(after_help = after_help())]
#[command(group = clap::ArgGroup::new("input").args(["files", "interfaces", "config"]).multiple(true).required(true))]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Where the traffic goes; see Sinks below
    #[arg(long, value_name = "SINK", num_args = 1.., required_unless_present = "config")]
    to: Vec<String>,
    /// How many sensors a pcap, ring, sensor or null sink has [default: 1]
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u32>,
    #[command(flatten)]
    rules: RuleArgs,
    /// Write the logs of bundled sensors here
    #[arg(short, long, value_name = "DIR")]
    log_dir: Option<String>,
    #[command(flatten)]
    stages: StageArgs,
    #[command(flatten)]
    evidence: EvidenceArgs,
    #[command(flatten)]
    config: ConfigArgs,
    #[command(flatten)]
    summary: SummaryArgs,
    #[command(flatten)]
    listen: ListenArgs,
}

fn after_help() -> String {
    let rows: Vec<_> = SINK_KINDS.iter().map(|kind| vec![String::new(), kind.usage(), kind.help.to_owned()]).collect();
    format!("Sinks:\n{}{AFTER_SINKS}", text::table("<<<", &rows))
}

impl Args {
    fn load(&self) -> Result<Config, ConfigError> {
        self.config.load(|settings| {
            self.source.apply(settings);
            self.rules.apply(settings);
            self.listen.apply(settings);
            self.evidence.apply(settings);
            self.stages.apply(settings);
            if !self.to.is_empty() {
                settings.only_group(&self.to, self.count.unwrap_or(1));
            } else if let Some(count) = self.count {
                settings.put("group.0.count", count, "-n");
            }
            if let Some(dir) = &self.log_dir {
                settings.put("log.dir", dir.as_str(), "-l");
            }
        })
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let summary = args.summary.clone();
    control::run(Mode::Job, &summary, move || args.load())
}

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use weir_lab::{Experiment, Lab};

use crate::args::{ConfigArgs, RuleArgs};
use crate::{signals, text};

const EXAMPLES: &str = "\
Without -r the traffic is synthetic, and without -S the rules are.

Examples:
  weir lab filter -r link.pcap -S rules/ -o report
  weir lab size --gbps 10 -r link.pcap -S rules/ --with suricata -o report
  weir lab locality -c config/lab.toml --set lab.locality.buffers=[8,16] -o report";

/// Measure settings on your own capture and rules, and write a report with a recommended config
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("config", |arg| arg.help("Read settings, and sweeps from their [lab] table, from this TOML file")))]
pub(crate) struct Args {
    /// What to measure
    #[arg(value_parser = experiments())]
    experiment: Experiment,
    /// Write report.html, results.csv, results.json and recommended.toml here
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Read capture files or folders of them; "-" is standard input
    #[arg(short = 'r', long = "read", value_name = "FILE", num_args = 1..)]
    files: Vec<String>,
    #[command(flatten)]
    rules: RuleArgs,
    /// The sensor to measure [default: weir]
    #[arg(long, value_name = "SENSOR", value_parser = ["weir", "suricata"])]
    with: Option<String>,
    /// Run Suricata with this config, and take the rules' variables from it
    #[arg(long, value_name = "FILE")]
    suricata_config: Option<String>,
    /// How often each measurement is made [default: 3]
    #[arg(long, value_name = "N")]
    repeats: Option<u32>,
    /// Use this much of the start of the capture, such as 200MB; 0 is all [default: enough for a few minutes]
    #[arg(long, value_name = "SIZE")]
    sample: Option<String>,
    /// The size of the fleet, where the experiment does not vary it [default: 4]
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u32>,
    /// The rate of the link, for the size experiment
    #[arg(long, value_name = "N")]
    gbps: Option<f64>,
    #[command(flatten)]
    config: ConfigArgs,
}

fn experiments() -> impl TypedValueParser<Value = Experiment> {
    let names =
        Experiment::ALL.iter().map(|experiment| PossibleValue::new(experiment.name()).help(experiment.summary()));
    let find = |name: String| Experiment::ALL.iter().copied().find(|experiment| experiment.name() == name);
    PossibleValuesParser::new(names).try_map(move |name| find(name).ok_or("there is no such experiment"))
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.gbps.is_some() && args.experiment != Experiment::Size {
        return Err(weir_engine::Error::Refused("--gbps is for the size experiment".into()).into());
    }
    let settings = args.config.settings(|settings| {
        if !args.files.is_empty() {
            settings.put("capture.files", args.files.clone(), "-r");
        }
        if let Some(yaml) = &args.suricata_config {
            settings.put("rules.vars", yaml.as_str(), "--suricata-config");
        }
        args.rules.apply(settings);
        let words = [("with", &args.with), ("suricata_config", &args.suricata_config), ("sample", &args.sample)];
        for (key, word) in words.into_iter().filter_map(|(key, word)| Some((key, word.as_deref()?))) {
            settings.put(&format!("lab.{key}"), word, &format!("--{}", key.replace('_', "-")));
        }
        if let Some(repeats) = args.repeats {
            settings.put("lab.repeats", repeats, "--repeats");
        }
        if let Some(count) = args.count {
            settings.put("lab.sensors", count, "-n");
        }
        if let Some(gbps) = args.gbps {
            settings.put("lab.size.gbps", gbps, "--gbps");
        }
    })?;
    let conclusions = Lab::new(settings)?.run(args.experiment, &args.output, &signals::stop_on_signal()?)?;
    let report = format!("The report is {}", args.output.join("report.html").display());
    text::print(&String::from_iter(conclusions.iter().chain([&report]).map(|line| text::printable(line) + "\n")))?;
    Ok(ExitCode::SUCCESS)
}

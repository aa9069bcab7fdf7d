use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use weir_packet::text::Printable;
use weir_rules::{Label, RuleSet, Selection, Service, Verdict};

use super::input::Input;
use crate::text;

/// Write a smaller rule set, and list each rule that was removed and why
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("criteria").required(true).multiple(true),
    after_help = format!("Services: {}.", Vec::from_iter(Service::names()).join(", "))
)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// The rule file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep only rules that can match these services or ports, such as mail,ssh,http:8081,5000/udp
    #[arg(long, visible_alias = "ports", value_name = "LIST", value_delimiter = ',', group = "criteria")]
    services: Vec<Service>,
    /// Also keep the rules for whatever HOME_NET uses as a client
    #[arg(long, requires = "services")]
    keep_clients: bool,
    /// Keep only rules of these categories: a classtype, a file's name, or a message prefix such as MALWARE
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = category, group = "criteria")]
    category: Vec<Label>,
    /// Keep only rules with this metadata, or of a category that is kept
    #[arg(long, value_name = "KEY[=VALUE]", value_delimiter = ',', value_parser = metadata, group = "criteria")]
    metadata: Vec<Label>,
    /// Remove rules of these categories
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = category, group = "criteria")]
    without_category: Vec<Label>,
    /// Remove rules with this metadata
    #[arg(long, value_name = "KEY[=VALUE]", value_delimiter = ',', value_parser = metadata, group = "criteria")]
    without_metadata: Vec<Label>,
}

fn category(text: &str) -> Result<Label, &'static str> {
    if text.is_empty() { Err("the name is empty") } else { Ok(Label::Category(text.into())) }
}

fn metadata(text: &str) -> Result<Label, &'static str> {
    let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value.into())));
    if key.is_empty() { Err("the key is empty") } else { Ok(Label::Metadata { key: key.into(), value }) }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.input.whole_config()?;
    let set = RuleSet::load_with_text(&config.rules)?;
    for refusal in set.refusals() {
        tracing::warn!("{refusal}");
    }
    anyhow::ensure!(!config.rules.strict || set.refusals().is_empty(), "strict mode allows no rule to be refused");
    let is_free = config.check_output(&args.output, Some(&set)).is_ok();
    anyhow::ensure!(is_free, "{} is one of the inputs, or a file that the config names", args.output.display());

    let selection = Selection {
        services: Some(args.services).filter(|services| !services.is_empty()),
        keep_clients: args.keep_clients,
        only: [args.category, args.metadata].concat(),
        without: [args.without_category, args.without_metadata].concat(),
    };
    for label in selection.only.iter().chain(&selection.without) {
        if !set.rules().iter().any(|rule| label.matches(rule)) {
            tracing::warn!("no rule has {label}");
        }
    }
    let verdicts = selection.judge(&set);
    let write = |file| set.write_kept(&verdicts, std::io::BufWriter::new(file));
    std::fs::File::create(&args.output)
        .and_then(write)
        .with_context(|| format!("cannot write {}", args.output.display()))?;

    let mut removed = String::new();
    let mut counts = BTreeMap::<_, u64>::new();
    for (rule, verdict) in set.rules().iter().zip(&verdicts) {
        *counts.entry((!verdict.is_kept(), *verdict != Verdict::Kept, verdict.to_string())).or_default() += 1;
        if !verdict.is_kept() {
            writeln!(removed, "{}:{}\t{verdict}\t{}", rule.info.gid, rule.info.sid, Printable(&rule.info.msg))?;
        }
    }
    text::print(&removed)?;
    for ((is_removed, _, reason), count) in counts {
        tracing::info!("{} {}: {reason}", if is_removed { "removed" } else { "kept" }, text::count(count));
    }
    let kept = text::count(verdicts.iter().filter(|verdict| verdict.is_kept()).count() as u64);
    tracing::info!("wrote {kept} of {} rules to {}", text::count(verdicts.len() as u64), args.output.display());
    Ok(ExitCode::SUCCESS)
}

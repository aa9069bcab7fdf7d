use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};
use weir_packet::text::Printable;
use weir_rules::{HeaderRules, Location, Refusal, RuleSet};
use weir_sensor::Detector;

use super::input::Input;
use crate::text;

/// Load and compile rules, and point at each fault
#[derive(clap::Args)]
#[command(
    mut_arg("strict", |arg| arg.help("Fail on warnings too")),
    after_help = "Exit status: 0 if every rule loads, 1 if not, 2 for bad usage."
)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

struct Report<'a> {
    set: &'a RuleSet,
    loaded: usize,
    refusals: Vec<&'a Refusal>,
    dialects: BTreeMap<String, usize>,
    causes: BTreeMap<&'static str, usize>,
    header_only: usize,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let config = args.input.config()?;
    let set = Arc::new(RuleSet::load(&config)?);
    let detector = Detector::new(set.clone())?;

    let mut refusals: Vec<&Refusal> = set.refusals().iter().chain(detector.refusals()).collect();
    refusals.sort_by_key(|refusal| (&refusal.location.file, refusal.location.line));
    let uncompiled: HashSet<_> =
        detector.refusals().iter().map(|refusal| (&refusal.location.file, refusal.sid)).collect();
    let running = set.rules().iter().filter(|rule| !uncompiled.contains(&(&rule.origin.file, Some(rule.info.sid))));
    let report = Report {
        set: &set,
        loaded: detector.len(),
        dialects: tally(running.map(|rule| rule.origin.dialect.to_string())),
        causes: tally(refusals.iter().map(|refusal| refusal.cause.name())),
        header_only: HeaderRules::new(&set).len(),
        refusals,
    };
    text::print(&if args.json { format!("{:#}\n", report.json()) } else { report.text()? })?;

    let passes = report.refusals.is_empty() && (set.warnings().is_empty() || !config.strict);
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn tally<K: Ord>(keys: impl Iterator<Item = K>) -> BTreeMap<K, usize> {
    let mut counts = BTreeMap::new();
    for key in keys {
        *counts.entry(key).or_default() += 1;
    }
    counts
}

impl Report<'_> {
    fn text(&self) -> Result<String, std::fmt::Error> {
        let mut out = String::new();
        for refusal in &self.refusals {
            writeln!(out, "error: {refusal}")?;
            if let Some((before, after)) = &refusal.excerpt {
                let before = Printable(before).to_string();
                writeln!(out, "    {before}{}\n    {}^", Printable(after), " ".repeat(before.chars().count()))?;
            }
        }
        for warning in self.set.warnings() {
            writeln!(out, "warning: {warning}")?;
        }
        if !out.is_empty() {
            out.push('\n');
        }

        let row = |label: &str, count: usize| vec![label.to_owned(), text::count(count as u64)];
        let mut rows = vec![row("files read", self.set.files().len()), row("rules loaded", self.loaded)];
        rows.extend(self.dialects.iter().map(|(dialect, &count)| row(&format!("  in {dialect} syntax"), count)));
        rows.push(row("rules refused", self.refusals.len()));
        rows.extend(self.causes.iter().map(|(cause, &count)| row(&format!("  {}", cause.replace('_', " ")), count)));
        rows.push(row("warnings", self.set.warnings().len()));
        rows.push(row("header-only rules", self.header_only));
        rows.push(row("rules that count across flows", self.set.across_flows().count()));
        Ok(out + &text::table("<>", &rows))
    }

    fn json(&self) -> Value {
        let entry = |at: &Location, reason: &str| json!({"file": at.file.to_string_lossy(), "line": at.line, "column": at.column, "reason": reason});
        let refusals = self.refusals.iter().map(|refusal| {
            let mut entry = entry(&refusal.location, &refusal.reason);
            entry["sid"] = json!(refusal.sid);
            entry["cause"] = json!(refusal.cause.name());
            entry["suggestion"] = json!(refusal.suggestion);
            entry
        });
        let dialects = self.dialects.iter().map(|(name, count)| (name.to_lowercase().replace(' ', ""), count));
        json!({
            "files": Vec::from_iter(self.set.files().iter().map(|file| file.to_string_lossy())),
            "loaded": self.loaded,
            "failed": self.refusals.len(),
            "dialects": BTreeMap::from_iter(dialects),
            "causes": self.causes,
            "header_only": self.header_only,
            "across_flows": Vec::from_iter(self.set.across_flows().map(|rule| rule.info.sid)),
            "refusals": Vec::from_iter(refusals),
            "warnings": Vec::from_iter(self.set.warnings().iter().map(|warning| entry(&warning.location, &warning.text))),
        })
    }
}

//! The outcome, for people and as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use weir_engine::Rules;
use weir_lab::{Finding, Findings, Link, Stage, Trial, Verification};

use super::records;
use crate::text::{bytes, count, table};

/// How many rules are listed under one heading.
const LISTED_RULES: usize = 10;

fn gained(outcome: &Verification) -> Findings {
    &outcome.with.findings - &outcome.without.findings
}

fn seconds(time: Duration) -> String {
    format!("{:.2} s", time.as_secs_f64())
}

fn row(name: &str, trial: &Trial) -> Vec<String> {
    let findings = count(trial.findings.len() as u64);
    let (cpu, slowest) = (seconds(trial.cpu), seconds(trial.slowest));
    vec![name.into(), trial.sensors.to_string(), count(trial.packets), bytes(trial.bytes), cpu, slowest, findings]
}

fn savings(name: &str, before: &Trial, after: &Trial) -> Vec<String> {
    let figures = |it: &Trial| [it.packets as f64, it.bytes as f64, it.cpu.as_secs_f64(), it.slowest.as_secs_f64()];
    let saved = |(before, after): (f64, f64)| match before > 0.0 {
        true => format!("{:.1}%", 100.0 * (1.0 - after / before)),
        false => "-".into(),
    };
    [name.into(), String::new()].into_iter().chain(figures(before).into_iter().zip(figures(after)).map(saved)).collect()
}

/// The rules with the most of `findings`, each with an example.
fn by_rule(findings: &Findings, outcome: &Verification, rules: &Rules) -> String {
    let mut groups: BTreeMap<u32, (u64, &Finding)> = BTreeMap::new();
    for finding in findings {
        groups.entry(finding.sid).or_insert((0, finding)).0 += 1;
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.0));
    let line = |(findings, example): &(u64, &Finding)| {
        let rule = rules.set().rules().iter().find(|rule| rule.info.sid == example.sid);
        let note = if rule.is_some_and(|rule| rule.counts_across_flows()) { " (counts across flows)" } else { "" };
        let message = outcome.messages.get(&example.sid).map_or("", String::as_str).to_owned() + note;
        vec![String::new(), count(*findings), message, format!("e.g. {example}")]
    };
    let more = groups.len().checked_sub(LISTED_RULES + 1).map(|more| format!("  and of {} more rules\n", more + 1));
    table("<><<", &groups.iter().take(LISTED_RULES).map(line).collect::<Vec<_>>()) + &more.unwrap_or_default()
}

fn advice(stage: Stage) -> &'static str {
    match stage {
        Stage::Balance => "keep balance.steer on, or try balance.key=home-host or ip-pair",
        Stage::Dedup => "try filter.dedup=false",
        Stage::Strip => "try strip.vlan=false and strip.tunnels=false",
        Stage::Filter => "use filter.mode=safe with the sensor's own variables, or else filter.mode=off",
        Stage::Shunt => "shunt less: see shunt.protocols, shunt.after and shunt.bpf",
        Stage::Locality => "use locality.key=service, or else add the port to locality.unbuffered",
    }
}

/// The saving of the whole machine, how sure it is, and what it is made of.
fn net_saving(outcome: &Verification) -> String {
    let Verification { without, with, link, .. } = outcome;
    let Some(saving) = outcome.net_saving() else {
        return "Net saving: unknown, since the capture is too short to time the sensor.\n".into();
    };
    let (size, runs) = (format!("{:.1}%", 100.0 * saving.abs()), with.cpu_by_run.len());
    let direction = if saving < 0.0 { "more" } else { "less" };
    let headline = match (runs, outcome.is_beyond_noise()) {
        (1, _) if saving > 0.0 => format!("{size} of CPU, in one run; --runs 5 shows whether that is noise"),
        (1, _) => format!("none, but {size} more CPU, in one run; --runs 5 shows whether that is noise"),
        (_, false) => format!("none that is clear; {size} {direction} CPU is within the noise of {runs} runs"),
        (_, true) if saving > 0.0 => format!("{size} of CPU, by the medians of {runs} runs"),
        (_, true) => format!("none, but {size} more CPU, by the medians of {runs} runs"),
    };
    let sending = match link {
        Link::None => String::new(),
        link => format!(", of which {} is sending by {}", seconds(with.sending_cpu), link.name()),
    };
    let [before, after, splitter] = [without.cpu, with.cpu, with.splitter_cpu].map(seconds);
    format!(
        "Net saving: {headline}.\nThe sensor alone used {before}. Behind the splitter the sensors used {after}.\nThe splitter itself used {splitter} of CPU{sending}.\n"
    )
}

pub(super) fn text(outcome: &Verification, rules: &Rules) -> String {
    let Verification { without, balanced, with, blame, .. } = outcome;
    let heading = ["", "sensors", "packets", "bytes", "sensor CPU", "slowest", "findings"];
    let mut rows = vec![heading.map(String::from).to_vec(), row("without the splitter", without)];
    rows.extend(balanced.iter().map(|balanced| row("balanced only", balanced)));
    rows.extend([row("with the splitter", with), savings("saved", without, with)]);
    rows.extend(balanced.iter().map(|balanced| savings("saved against balanced only", balanced, with)));
    let mut out = format!("{}\n{}{}", net_saving(outcome), table("<>>>>>>", &rows), records::text(outcome));
    if let Some(triage) = &outcome.triage {
        let rule = |sid| rules.set().rules().iter().find(|rule| rule.info.sid == sid).map(|rule| rule.info.msg.clone());
        out += &format!(
            "\nTriage released {} flows, and the sensors' protocol logs would cover only those.\n{}",
            count(triage.released.values().sum()),
            crate::report::releases(triage, |sid| rule(sid).unwrap_or_default()),
        );
    }
    if !outcome.lost_in_triage.is_empty() {
        let (lost, advice) =
            (&outcome.lost_in_triage, "give Weir the sensor's variables and limits, or else leave triage off");
        out += &format!("\nLost in triage: {}; {advice}.\n{}", count(lost.len() as u64), by_rule(lost, outcome, rules));
    }
    for (stage, lost) in blame {
        out += &format!("\nLost in the {stage} stage: {}; {}.\n", count(lost.len() as u64), advice(*stage));
        out += &by_rule(lost, outcome, rules);
    }
    let gained = gained(outcome);
    if !gained.is_empty() {
        out += &format!("\nGained: {}.\n{}", count(gained.len() as u64), by_rule(&gained, outcome, rules));
    }
    let [total, lost, gained] = [without.findings.len(), (&without.findings - &with.findings).len(), gained.len()];
    out + &format!(
        "\nFindings: {} lost and {} gained, of {}.\n",
        count(lost as u64),
        count(gained as u64),
        count(total as u64)
    )
}

pub(super) fn json(outcome: &Verification) -> Value {
    let trial = |trial: &Trial| {
        json!({
            "sensors": trial.sensors,
            "packets": trial.packets,
            "bytes": trial.bytes,
            "cpu_seconds": trial.cpu.as_secs_f64(),
            "slowest_cpu_seconds": trial.slowest.as_secs_f64(),
            "cpu_seconds_by_run": Vec::from_iter(trial.cpu_by_run.iter().map(Duration::as_secs_f64)),
            "findings": trial.findings.len(),
        })
    };
    let list = |findings: &Findings| findings.iter().map(Finding::to_string).collect::<Vec<_>>();
    let mut blame: BTreeMap<_, _> = outcome.blame.iter().map(|(stage, lost)| (stage.to_string(), lost.len())).collect();
    blame.extend(Some(("triage".into(), outcome.lost_in_triage.len())).filter(|(_, lost)| *lost > 0));
    json!({
        "without": trial(&outcome.without),
        "balanced": outcome.balanced.as_ref().map(trial),
        "with": trial(&outcome.with),
        "splitter_cpu_seconds": outcome.with.splitter_cpu.as_secs_f64(),
        "sending_cpu_seconds": outcome.with.sending_cpu.as_secs_f64(),
        "link": outcome.link.name(),
        "net_saving": outcome.net_saving(),
        "net_saving_beyond_noise": outcome.is_beyond_noise(),
        "records": outcome.records,
        "flows": outcome.flows,
        "blame": blame,
        "triage": outcome.triage,
        "lost": list(&(&outcome.without.findings - &outcome.with.findings)),
        "gained": list(&gained(outcome)),
    })
}

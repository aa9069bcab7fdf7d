//! What each rule costs the bundled sensor, and why.

use std::time::{Duration, Instant};

use serde::Serialize;
use weir_engine::{Config, Rules};
use weir_io::Source;
use weir_packet::{BurstPool, Packet};
use weir_rules::{Buffer, Rule, Step};
use weir_sensor::RuleCost;

use crate::Result;
use crate::report::Unit;
use crate::trace::for_each_batch;

/// A check that takes longer than this is slow in itself.
const SLOW_CHECK: Duration = Duration::from_micros(2);
/// A rule is checked often if that happens for one packet in this many.
const OFTEN: u64 = 1000;
/// A rule gets reasons if it takes this share of all checking.
const COSTLY: f64 = 0.005;

/// The cost of a rule set on some traffic.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RuleProfile {
    /// Packets inspected.
    pub packets: u64,
    /// The wall time that they took.
    pub seconds: f64,
    /// The part of that spent checking single rules.
    pub check_seconds: f64,
    /// Rules in force.
    pub rules_loaded: u64,
    /// Those that were triggered or checked at least once.
    pub rules_active: u64,
    /// Those again, the costliest first.
    pub rules: Vec<ProfiledRule>,
}

/// The cost of one rule.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProfiledRule {
    /// Its generator.
    pub gid: u32,
    /// Its id.
    pub sid: u32,
    /// Its message.
    pub message: String,
    /// Where it is written, as `FILE:LINE`.
    pub place: String,
    /// The time that its checks took.
    pub seconds: f64,
    /// Times that the prefilter picked it.
    pub hits: u64,
    /// Times that its options were run, after its header and state had been tested.
    pub checks: u64,
    /// Alerts that it raised.
    pub alerts: u64,
    /// Why it is costly, if it is.
    pub reasons: Vec<String>,
}

/// Runs `rules` over `source` with the sensor's tables of `config`, calling `progress` after each batch.
pub fn profile_rules(
    config: &Config,
    rules: &Rules,
    source: &mut dyn Source,
    mut progress: impl FnMut(),
) -> Result<RuleProfile> {
    let (mut sensor, pool, overhead) = (rules.sensor(config)?, BurstPool::new(), clock_overhead());
    let began = Instant::now();
    sensor.worker().start_profile(move || began.elapsed());
    let set_up = began.elapsed();
    for_each_batch(source, |frames| {
        let mut burst = pool.take();
        for frame in frames {
            burst.push(&Packet::decode(*frame));
        }
        sensor.handle_burst(burst, &mut |_| {});
        progress();
        Ok(true)
    })?;
    sensor.finish(&mut |_| {});
    let (elapsed, packets) = (began.elapsed() - set_up, sensor.stats().packets);

    let is_active = |cost: &&RuleCost| cost.hits + cost.checks + cost.alerts > 0;
    let mut costs: Vec<_> = sensor.worker().profile().iter().filter(is_active).cloned().collect();
    for cost in &mut costs {
        cost.time = cost.time.saturating_sub(overhead.mul_f64(cost.checks as f64));
    }
    costs.sort_by_key(|cost| std::cmp::Reverse((cost.time, cost.checks, cost.hits)));
    let total: Duration = costs.iter().map(|cost| cost.time).sum();
    let describe = |cost: &RuleCost| {
        let rule = &rules.set().rules()[cost.rule];
        let is_costly = cost.checks > 0 && cost.time >= total.mul_f64(COSTLY);
        ProfiledRule {
            gid: rule.info.gid,
            sid: rule.info.sid,
            message: rule.info.msg.clone(),
            place: format!("{}:{}", rule.origin.file.display(), rule.origin.line),
            seconds: cost.time.as_secs_f64(),
            hits: cost.hits,
            checks: cost.checks,
            alerts: cost.alerts,
            reasons: if is_costly { reasons(rule, cost, packets) } else { Vec::new() },
        }
    };
    Ok(RuleProfile {
        packets,
        seconds: elapsed.as_secs_f64(),
        check_seconds: total.as_secs_f64(),
        rules_loaded: rules.counts().loaded,
        rules_active: costs.len() as u64,
        rules: costs.iter().map(describe).collect(),
    })
}

/// What a check seems to take if it takes no time. It is as long as many a real one.
fn clock_overhead() -> Duration {
    (0..1000).map(|_| Instant::now().elapsed()).min().unwrap_or_default()
}

/// Why it is checked so often, and why each check takes so long. At least one of them is so.
fn reasons(rule: &Rule, cost: &RuleCost, packets: u64) -> Vec<String> {
    let each = cost.time.div_f64(cost.checks as f64);
    let (is_slow, mut reasons) = (each >= SLOW_CHECK, Vec::new());
    if !is_slow || cost.checks * OFTEN >= packets {
        reasons.push(why_often(rule, cost));
    }
    if is_slow {
        reasons.push(format!("each check takes {:.1} µs, {}", each.as_secs_f64() * 1e6, why_slow(rule)));
    }
    reasons
}

fn why_often(rule: &Rule, cost: &RuleCost) -> String {
    let ends = &rule.endpoints;
    let is_broad = rule.apps.is_empty() && ends.source_ports.is_any() && ends.destination_ports.is_any();
    let scope = if is_broad { ", and its header names no port or protocol" } else { "" };
    match &cost.literal {
        _ if 2 * cost.alerts >= cost.checks => "it matches often, so its cost is that of its alerts".to_owned(),
        None if rule.searches.is_empty() => {
            format!("it tests only headers or state, so every packet is checked{scope}")
        }
        None => format!("it has no content that must be present, so everything that it covers is checked{scope}"),
        Some(literal) if cost.literal_is_common => {
            format!("its best content, \"{}\", is too short or plain to rule much out{scope}", spelled(literal))
        }
        Some(literal) => {
            let hits = Unit::Count.show(cost.hits as f64);
            format!("its best content, \"{}\", is in this traffic {hits} times{scope}", spelled(literal))
        }
    }
}

fn why_slow(rule: &Rule) -> &'static str {
    let steps = || rule.searches.iter().flat_map(|search| &search.steps);
    let is_unbounded = |step: &Step| matches!(step, Step::Content(content) if content.span.is_none());
    if steps().any(|step| matches!(step, Step::Pcre { regex, .. } if !regex.anchored)) {
        "and it has a regular expression"
    } else if steps().any(|step| matches!(step, Step::Base64 { .. })) {
        "and it decodes base64"
    } else if rule.searches.iter().any(|search| !search.transforms.is_empty()) {
        "and it transforms its buffer"
    } else if steps().filter(|step| is_unbounded(step)).count() > 1 {
        "and it seeks several contents that no depth or within bounds"
    } else if rule.searches.iter().any(|search| search.buffer == Buffer::Payload) {
        "over a window of the raw stream"
    } else {
        "over a long buffer"
    }
}

/// Bytes as a rule's `content` would spell them.
fn spelled(bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') && !b"\"|;\\".contains(byte);
    let run = |run: &[u8]| match is_plain(&run[0]) {
        true => String::from_utf8_lossy(run).into_owned(),
        false => format!("|{}|", Vec::from_iter(run.iter().map(|byte| format!("{byte:02x}"))).join(" ")),
    };
    bytes.chunk_by(|a, b| is_plain(a) == is_plain(b)).map(run).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_literal_is_spelled_as_in_a_rule() {
        assert_eq!(super::spelled(b"\r\nHost: \"\x00"), "|0d 0a|Host: |22 00|");
    }
}

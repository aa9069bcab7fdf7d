//! Measurements: what was measured, under which settings, and how often.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::changes::Changes;
use crate::{Finding, noise};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Percent,
    Seconds,
    /// A ratio, such as a speed-up.
    Times,
    Megabits,
    Cores,
    Packets,
    Count,
}

impl Unit {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Percent => "%",
            Self::Seconds => "s",
            Self::Times => "×",
            Self::Megabits => "Mbit/s",
            Self::Cores => "cores",
            Self::Packets => "packets",
            Self::Count => "",
        }
    }

    /// `value` alone, to a precision that suits the unit.
    pub(crate) fn number(self, value: f64) -> String {
        let decimals = match self {
            // A little loss must not look like none.
            Self::Percent if value > 0.0 && value < 0.05 => return "<0.1".to_owned(),
            Self::Seconds if value < 0.1 => 3,
            Self::Seconds | Self::Times => 2,
            Self::Cores if value < 10.0 => 2,
            Self::Percent | Self::Cores | Self::Packets => 1,
            Self::Megabits | Self::Count => 0,
        };
        let mut text = format!("{:.decimals$}", value.abs());
        let whole = text.find('.').unwrap_or(text.len());
        for at in (1..whole).rev().filter(|at| (whole - at).is_multiple_of(3)) {
            text.insert(at, ',');
        }
        if value < 0.0 && text.contains(|c| ('1'..='9').contains(&c)) { format!("−{text}") } else { text }
    }

    /// `value` with its unit.
    pub(crate) fn show(self, value: f64) -> String {
        let space = if matches!(self, Self::Percent | Self::Times | Self::Count) { "" } else { " " };
        format!("{}{space}{}", self.number(value), self.symbol())
    }
}

/// Something that is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Metric {
    /// Its name in `results.json` and `results.csv`.
    pub(crate) key: &'static str,
    pub(crate) label: &'static str,
    pub(crate) unit: Unit,
}

impl Metric {
    pub(crate) const fn new(key: &'static str, label: &'static str, unit: Unit) -> Self {
        Self { key, label, unit }
    }
}

/// The middle and the ends of some measurements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Spread {
    pub(crate) median: f64,
    pub(crate) min: f64,
    pub(crate) max: f64,
}

impl Spread {
    pub(crate) fn of(runs: &[f64]) -> Self {
        let mut runs = runs.to_vec();
        runs.sort_by(f64::total_cmp);
        let (Some(&min), Some(&max)) = (runs.first(), runs.last()) else { return Self::default() };
        Self { median: f64::midpoint(runs[(runs.len() - 1) / 2], runs[runs.len() / 2]), min, max }
    }
}

/// One setting, and its measurements.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Row {
    /// The line or colour that it belongs to, if a chart has several.
    pub(crate) series: String,
    /// Its place on a chart's axis.
    pub(crate) label: String,
    #[serde(rename = "settings")]
    pub(crate) changes: Changes,
    #[serde(serialize_with = "serialize_metrics")]
    pub(super) metrics: Vec<(Metric, Vec<f64>)>,
    /// The keys of the metrics whose difference from their baseline the runs cannot tell from noise.
    within_noise: Vec<&'static str>,
    /// The findings that it lost, by sid.
    #[serde(skip)]
    pub(crate) missed: BTreeMap<u32, u64>,
}

impl Row {
    pub(crate) fn new(series: impl Into<String>, label: impl Into<String>, changes: Changes) -> Self {
        Self {
            series: series.into(),
            label: label.into(),
            changes,
            metrics: Vec::new(),
            within_noise: Vec::new(),
            missed: BTreeMap::new(),
        }
    }

    pub(crate) fn name(&self) -> String {
        if self.series.is_empty() { self.label.clone() } else { format!("{}, {}", self.series, self.label) }
    }

    /// Adds one run's value. A ratio of nothing to nothing counts as zero.
    pub(crate) fn record(&mut self, metric: Metric, value: f64) {
        let value = if value.is_finite() { value } else { 0.0 };
        match self.metrics.iter_mut().find(|known| known.0 == metric) {
            Some((_, runs)) => runs.push(value),
            None => self.metrics.push((metric, vec![value])),
        }
    }

    /// Adds the number of findings that one run `lost`, and remembers their rules.
    pub(crate) fn record_lost<'a>(&mut self, metric: Metric, lost: impl Iterator<Item = &'a Finding>) {
        self.missed.clear();
        for finding in lost {
            *self.missed.entry(finding.sid).or_default() += 1;
        }
        self.record(metric, self.missed.values().sum::<u64>() as f64);
    }

    pub(crate) fn runs(&self, metric: Metric) -> &[f64] {
        self.metrics.iter().find(|known| known.0 == metric).map_or(&[], |(_, runs)| runs)
    }

    pub(crate) fn spread(&self, metric: Metric) -> Spread {
        Spread::of(self.runs(metric))
    }

    pub(crate) fn median(&self, metric: Metric) -> f64 {
        self.spread(metric).median
    }

    /// The median, with its unit.
    pub(crate) fn show(&self, metric: Metric) -> String {
        metric.unit.show(self.median(metric))
    }

    /// Whether it is below `other` by more than the noise, and by enough to be worth a change of config.
    pub(crate) fn is_clearly_below(&self, other: &Self, metric: Metric) -> bool {
        noise::differ(self.runs(metric), other.runs(metric)) && self.median(metric) < 0.95 * other.median(metric)
    }

    /// Marks `gain` as noise, unless the runs of `measured`, from which it was worked out, differ from `baseline`.
    pub(crate) fn judge_noise(&mut self, gain: Metric, measured: Metric, baseline: &[f64]) {
        if !noise::differ(self.runs(measured), baseline) {
            self.within_noise.push(gain.key);
        }
    }

    pub(crate) fn is_within_noise(&self, metric: Metric) -> bool {
        self.within_noise.contains(&metric.key)
    }
}

pub(crate) fn percent(part: f64, whole: f64) -> f64 {
    100.0 * part / whole
}

/// The row with the lowest median.
pub(crate) fn lowest<'a>(rows: impl IntoIterator<Item = &'a Row>, metric: Metric) -> Option<&'a Row> {
    rows.into_iter().min_by(|a, b| a.median(metric).total_cmp(&b.median(metric)))
}

fn serialize_metrics<S: Serializer>(metrics: &[(Metric, Vec<f64>)], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Entry<'a> {
        unit: &'static str,
        #[serde(flatten)]
        spread: Spread,
        runs: &'a [f64],
    }
    let mut map = serializer.serialize_map(Some(metrics.len()))?;
    for (metric, runs) in metrics {
        map.serialize_entry(metric.key, &Entry { unit: metric.unit.symbol(), spread: Spread::of(runs), runs })?;
    }
    map.end()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CPU: Metric = Metric::new("cpu", "CPU", Unit::Seconds);

    fn row(runs: &[f64]) -> Row {
        let mut row = Row::new("", "", Changes::default());
        for &run in runs {
            row.record(CPU, run);
        }
        row
    }

    #[test]
    fn a_gain_within_the_spread_is_not_clear() {
        assert_eq!(row(&[9.0, 1.0, 2.0, 4.0]).spread(CPU), Spread { median: 3.0, min: 1.0, max: 9.0 });
        assert!(row(&[1.0, 1.1]).is_clearly_below(&row(&[1.2, 1.3]), CPU));
        assert!(!row(&[1.0, 1.0, 1.25]).is_clearly_below(&row(&[1.2, 1.3]), CPU));
        assert!(!row(&[1.0, 1.0]).is_clearly_below(&row(&[1.01, 1.01]), CPU));
        assert!(!row(&[1.0]).is_clearly_below(&row(&[2.0]), CPU));
    }

    #[test]
    fn numbers_read_well() {
        let shown = [Unit::Count.show(1_234_567.0), Unit::Percent.show(0.001), Unit::Percent.show(-0.01)];
        assert_eq!(shown, ["1,234,567", "<0.1%", "0.0%"]);
        assert_eq!([Unit::Percent.show(-12.34), Unit::Seconds.show(1234.5)], ["−12.3%", "1,234.50 s"]);
    }
}

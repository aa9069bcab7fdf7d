//! What a report says.

use serde::Serialize;

use super::results::{Metric, Row};
use crate::changes::Changes;

#[derive(Default, Serialize)]
pub(crate) struct Report {
    #[serde(rename = "experiment")]
    pub(crate) name: &'static str,
    /// The question that it answers.
    pub(crate) title: String,
    pub(crate) conclusions: Vec<String>,
    /// What the reader must know so as not to be misled.
    pub(crate) notes: Vec<String>,
    #[serde(serialize_with = "serialize_inputs")]
    pub(crate) inputs: Vec<(&'static str, String)>,
    pub(crate) sections: Vec<Section>,
    #[serde(rename = "missed_rules")]
    pub(crate) missed: Vec<Missed>,
    /// What it recommends, and the whole config that results.
    #[serde(rename = "recommended")]
    pub(crate) changes: Changes,
    #[serde(rename = "recommended_config")]
    pub(crate) config: String,
}

/// One sweep: a table, and charts of it.
#[derive(Default, Serialize)]
pub(crate) struct Section {
    pub(crate) id: &'static str,
    pub(crate) title: &'static str,
    #[serde(skip)]
    pub(crate) text: String,
    /// What the rows' labels are.
    pub(crate) axis: &'static str,
    /// The table's columns. The files of results have every metric.
    #[serde(skip)]
    pub(crate) columns: Vec<Metric>,
    #[serde(skip)]
    pub(crate) charts: Vec<Chart>,
    pub(crate) rows: Vec<Row>,
}

#[derive(Clone, Copy)]
pub(crate) enum Chart {
    /// A horizontal bar for each row.
    Bars(Metric),
    /// A line for each series, over the rows' labels.
    Lines(Metric),
    /// A line for each series, over another metric.
    Curve { x: Metric, y: Metric },
}

/// A rule that lost findings under some setting.
#[derive(Serialize)]
pub(crate) struct Missed {
    pub(crate) setting: String,
    pub(crate) sid: u32,
    pub(crate) findings: u64,
    pub(crate) message: String,
}

impl Report {
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    pub(crate) fn conclude(&mut self, sentence: impl Into<String>) {
        self.conclusions.push(sentence.into());
    }

    pub(crate) fn note(&mut self, sentence: impl Into<String>) {
        self.notes.push(sentence.into());
    }

    pub(crate) fn input(&mut self, name: &'static str, value: impl Into<String>) {
        self.inputs.push((name, value.into()));
    }
}

fn serialize_inputs<S: serde::Serializer>(inputs: &[(&str, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(inputs.iter().map(|(name, value)| (name.to_lowercase().replace(' ', "_"), value)))
}

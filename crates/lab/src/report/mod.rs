//! What an experiment found, and the files that tell it.

mod chart;
mod html;
mod results;

use std::fmt::Write;
use std::path::Path;

use serde::Serialize;

pub(crate) use self::chart::Chart;
pub(crate) use self::results::{Metric, Row, Spread, Unit, lowest};
use crate::bench::Changes;
use crate::{Error, Result, scratch};

/// The layout of `results.json`.
const FORMAT: u32 = 1;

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

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        #[derive(Serialize)]
        struct Versioned<'a> {
            version: u32,
            #[serde(flatten)]
            report: &'a Report,
        }
        let json = serde_json::to_string_pretty(&Versioned { version: FORMAT, report: self }).map_err(Error::failed)?;
        scratch::write(&folder.join("results.json"), json + "\n")?;
        scratch::write(&folder.join("results.csv"), self.csv())?;
        scratch::write(&folder.join("recommended.toml"), &self.config)?;
        let (charts_folder, mut drawings) = (folder.join("charts"), Vec::new());
        std::fs::create_dir_all(&charts_folder).map_err(Error::cannot("make", &charts_folder))?;
        for section in &self.sections {
            let draw = |chart: &Chart| {
                let svg = chart.draw(section).map_err(|error| Error::failed(format_args!("cannot draw: {error}")))?;
                let name = format!("{}-{}-{}.svg", self.name, section.id, chart.metric().key.replace('_', "-"));
                scratch::write(&charts_folder.join(name), &svg).map(|()| svg)
            };
            drawings.push(section.charts.iter().map(draw).collect::<Result<Vec<_>>>()?);
        }
        scratch::write(&folder.join("report.html"), html::Page { report: self, drawings: &drawings }.to_string())
    }

    /// One line for each metric of each row.
    fn csv(&self) -> String {
        let mut csv = "experiment,section,series,label,metric,unit,median,min,max,runs\n".to_owned();
        for (section, row) in
            self.sections.iter().flat_map(|section| section.rows.iter().map(move |row| (section, row)))
        {
            for (metric, runs) in &row.metrics {
                let words = [self.name, section.id, &row.series, &row.label, metric.key, metric.unit.symbol()];
                let Spread { median, min, max } = Spread::of(runs);
                let [median, min, max] = [median, min, max].map(|value| (value * 1e6).round() / 1e6);
                let _infallible = writeln!(csv, "{},{median},{min},{max},{}", words.map(field).join(","), runs.len());
            }
        }
        csv
    }
}

/// Quotes a CSV field if need be (RFC 4180).
fn field(text: &str) -> String {
    if text.contains([',', '"', '\r', '\n']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text.to_owned() }
}

fn serialize_inputs<S: serde::Serializer>(inputs: &[(&str, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(inputs.iter().map(|(name, value)| (name.to_lowercase().replace(' ', "_"), value)))
}

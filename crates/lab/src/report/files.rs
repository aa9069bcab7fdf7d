//! The files that a report is written to.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::content::{Chart, Report};
use super::html;
use super::results::Spread;
use crate::{Error, Result, scratch};

/// The layout of `results.json`.
const FORMAT: u32 = 1;

impl Report {
    /// The files that [`Self::write`] may replace.
    pub(crate) fn files_at_risk(folder: &Path) -> impl Iterator<Item = PathBuf> {
        let charts = std::fs::read_dir(folder.join("charts")).into_iter().flatten().flatten().map(|entry| entry.path());
        let names = ["results.json", "results.csv", "recommended.toml", "report.html"];
        names.map(|name| folder.join(name)).into_iter().chain(charts)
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

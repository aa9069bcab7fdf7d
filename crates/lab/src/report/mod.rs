//! What an experiment found, and the files that tell it.

mod chart;
mod content;
mod files;
mod html;
mod results;

pub(crate) use self::content::{Chart, Missed, Report, Section};
pub(crate) use self::results::{Metric, Row, Spread, Unit, lowest, percent};

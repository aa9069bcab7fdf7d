//! Charts of a section's rows, as SVG that also stands alone.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::content::{Chart, Section};
use super::results::{Metric, Row, Spread};

const SIZE: (u32, u32) = (560, 340);
/// Okabe and Ito's colours, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
];
const INK: RGBColor = RGBColor(28, 39, 51);
const FAINT: RGBColor = RGBColor(93, 107, 122);
const GRID: RGBColor = RGBColor(228, 233, 238);
/// A generous width for a character of a label, in pixels.
const CHARACTER: usize = 7;

type Drawn<T> = Result<T, DrawingAreaErrorKind<std::io::Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Plot<'a> = DrawingArea<SVGBackend<'a>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

impl Chart {
    pub(super) fn metric(self) -> Metric {
        match self {
            Self::Bars(metric) | Self::Lines(metric) | Self::Curve { y: metric, .. } => metric,
        }
    }

    pub(super) fn draw(self, section: &Section) -> Drawn<String> {
        let metric = self.metric();
        let rows: Vec<_> = section.rows.iter().filter(|row| !row.runs(metric).is_empty()).collect();
        let height = if let Self::Bars(_) = self { 84 + 30 * rows.len().max(4) as u32 } else { SIZE.1 };
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (SIZE.0, height)).into_drawing_area();
        area.fill(&WHITE)?;
        let bold = FontDesc::new(FontFamily::SansSerif, 18.0, FontStyle::Bold).color(&INK);
        area.draw_text(&caption(metric), &bold.pos(Pos::new(HPos::Left, VPos::Center)), (8, 16))?;
        match self {
            Self::Bars(_) => bars(&area, &rows, metric)?,
            Self::Lines(_) => lines(&area, &rows, section.axis, None, metric)?,
            Self::Curve { x, .. } => lines(&area, &rows, &caption(x), Some(x), metric)?,
        }
        area.present()?;
        drop(area);
        Ok(svg)
    }
}

fn caption(metric: Metric) -> String {
    match metric.unit.symbol() {
        "" => metric.label.to_owned(),
        symbol => format!("{} ({symbol})", metric.label),
    }
}

fn font(colour: &RGBColor, horizontal: HPos) -> TextStyle<'static> {
    ("sans-serif", 15.0).into_font().color(colour).pos(Pos::new(horizontal, VPos::Center))
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    names.fold(Vec::new(), |seen, name| if seen.contains(&name) { seen } else { [seen, vec![name]].concat() })
}

/// From zero to a little past the farthest run, so that a small difference looks small.
fn extent(rows: &[&Row], metric: Metric, margin: f64) -> Range<f64> {
    let runs = || rows.iter().flat_map(|row| row.runs(metric)).copied();
    let (low, high) = (runs().fold(0.0, f64::min), runs().fold(0.0, f64::max));
    if low == high { 0.0..1.0 } else { low * 1.05..high + (high - low) * margin }
}

fn tick(value: &f64) -> String {
    ((value * 1e4).round() / 1e4 + 0.0).to_string()
}

fn bars(area: &Area<'_>, rows: &[&Row], metric: Metric) -> Drawn<()> {
    let names = rows.iter().map(|row| row.name().chars().count()).max().unwrap_or(0);
    let mut builder = ChartBuilder::on(area);
    builder.margin_top(40).margin_right(20).margin_left(20 + (CHARACTER * names).min(260) as u32).x_label_area_size(30);
    let mut chart = builder.build_cartesian_2d(extent(rows, metric, 0.2), rows.len().max(1) as f64..0.0)?;
    let mut mesh = chart.configure_mesh();
    mesh.disable_y_mesh().max_light_lines(0).bold_line_style(GRID).axis_style(GRID).x_labels(6);
    mesh.label_style(font(&FAINT, HPos::Center)).x_label_formatter(&tick).draw()?;
    let (plot, series) = (chart.plotting_area(), distinct(rows.iter().map(|row| &row.series)));
    for (index, row) in rows.iter().enumerate() {
        let (y, Spread { median, min, max }) = (index as f64 + 0.5, row.spread(metric));
        let colour = COLOURS[series.iter().position(|name| **name == row.series).unwrap_or(0) % COLOURS.len()];
        plot.draw(&Rectangle::new([(0.0, y - 0.32), (median, y + 0.32)], colour.mix(0.85).filled()))?;
        if min < max {
            plot.draw(&PathElement::new([(min, y), (max, y)], INK.stroke_width(2)))?;
        }
        let (left, (end, row_y)) = (plot.get_pixel_range().0.start, plot.map_coordinate(&(max.max(0.0), y)));
        area.draw_text(&row.name(), &font(&INK, HPos::Right), (left - 10, row_y))?;
        area.draw_text(&metric.unit.number(median), &font(&INK, HPos::Left), (end + 6, row_y))?;
    }
    Ok(())
}

fn lines(area: &Area<'_>, rows: &[&Row], axis: &str, x: Option<Metric>, y: Metric) -> Drawn<()> {
    let (labels, series) = (distinct(rows.iter().map(|row| &row.label)), distinct(rows.iter().map(|row| &row.series)));
    let slot = |row: &Row| labels.iter().position(|label| **label == row.label).unwrap_or(0) as f64;
    let width = x.map_or(-0.4..labels.len().max(1) as f64 - 0.6, |x| extent(rows, x, 0.05));
    let top = legend(area, &series)?;
    let mut builder = ChartBuilder::on(area);
    builder.margin_top(top).margin_right(20).x_label_area_size(48).y_label_area_size(48);
    let mut chart = builder.build_cartesian_2d(width, extent(rows, y, 0.08))?;
    let x_tick = |value: &f64| if x.is_some() { tick(value) } else { String::new() };
    let mut mesh = chart.configure_mesh();
    mesh.disable_x_mesh().max_light_lines(0).bold_line_style(GRID).axis_style(GRID).y_labels(6);
    mesh.x_labels(if x.is_some() { 7 } else { 0 }).x_label_formatter(&x_tick).y_label_formatter(&tick);
    mesh.label_style(font(&FAINT, HPos::Center)).draw()?;
    let plot = chart.plotting_area();
    let (across, down) = plot.get_pixel_range();
    area.draw_text(axis, &font(&FAINT, HPos::Center), (across.start.midpoint(across.end), down.end + 36))?;
    for (index, label) in labels.iter().enumerate().filter(|_| x.is_none()) {
        area.draw_text(
            label,
            &font(&FAINT, HPos::Center),
            (plot.map_coordinate(&(index as f64, 0.0)).0, down.end + 14),
        )?;
    }
    for (index, name) in series.iter().enumerate() {
        // Side by side, so that no series hides another.
        let nudge = (index as f64 - (series.len() - 1) as f64 / 2.0) * 0.012 * labels.len() as f64;
        let point = |row: &&Row| (x.map_or_else(|| slot(row) + nudge, |x| row.median(x)), row.spread(y));
        let points: Vec<_> = rows.iter().filter(|row| row.series == **name).map(point).collect();
        line(plot, points, COLOURS[index % COLOURS.len()])?;
    }
    Ok(())
}

fn line(plot: &Plot<'_>, mut points: Vec<(f64, Spread)>, colour: RGBColor) -> Drawn<()> {
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    plot.draw(&PathElement::new(Vec::from_iter(points.iter().map(|(x, y)| (*x, y.median))), colour.stroke_width(2)))?;
    points.into_iter().try_for_each(|(x, y)| {
        plot.draw(&PathElement::new([(x, y.min), (x, y.max)], colour))?;
        plot.draw(&Circle::new((x, y.median), 4, colour.filled()))
    })
}

/// Names the series under the caption, and returns where the plot may start.
fn legend(area: &Area<'_>, series: &[&String]) -> Drawn<i32> {
    let (mut x, mut y) = (14, 42);
    for (index, name) in series.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let width = (CHARACTER * name.chars().count()) as i32 + 22;
        if x + width > SIZE.0 as i32 {
            x = 14;
            y += 18;
        }
        area.draw(&Circle::new((x, y), 4, COLOURS[index % COLOURS.len()].filled()))?;
        area.draw_text(name, &font(&INK, HPos::Left), (x + 9, y))?;
        x += width;
    }
    Ok(y + 20)
}

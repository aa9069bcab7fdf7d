//! The screen.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Max};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Paragraph, RenderDirection, Row, Sparkline, Table, TableState};
use weir_engine::{Counts, GroupSummary, SensorState, SensorSummary};

use super::history::History;
use crate::report;
use crate::text::{bytes, count, percent, printable, scaled, whole_seconds};

/// From this width, two panels fit side by side.
const WIDE: u16 = 150;

#[derive(Default)]
pub(super) struct View {
    /// Why the figures are stale.
    pub(super) error: Option<String>,
    pub(super) sensors: TableState,
}

impl View {
    pub(super) fn draw(&mut self, frame: &mut Frame, history: &History) {
        let summary = &history.status.run.summary;
        let head = self.head(history);
        let (stages, sensors) = (stages(history), sensors(history));
        let height = |rows: usize| (rows as u16 + 2).min(frame.area().height / 3);
        let graph_height = if frame.area().height >= 32 { 4 } else { 0 };
        let heights = [head.len() as u16, graph_height, height(stages.0), height(summary.sensors.len())];
        let [head_area, graph_area, stages_area, sensors_area, rest] =
            Layout::vertical(heights.map(Length).into_iter().chain([Fill(1)])).areas(frame.area());
        let halves = [Fill(1), Fill(1)];
        let [flows_area, alerts_area] =
            if rest.width >= WIDE { Layout::horizontal(halves).spacing(3) } else { Layout::vertical(halves) }
                .areas(rest);

        frame.render_widget(Paragraph::new(head), head_area);
        graph(frame, graph_area, history);
        frame.render_widget(stages.1, stages_area);
        frame.render_stateful_widget(sensors, sensors_area, &mut self.sensors);
        frame.render_widget(flows(history), flows_area);
        frame.render_widget(alerts(history), alerts_area);
    }

    fn head(&self, history: &History) -> Vec<Line<'static>> {
        let (status, summary) = (&history.status, &history.status.run.summary);
        let process = format!(
            "  up {}  CPU {:.0}%  memory {}  rules {}",
            whole_seconds(summary.seconds),
            100.0 * history.cores(),
            bytes(status.resident_bytes),
            count(summary.rules.loaded),
        );
        let input = format!(
            "in {}  {}  kernel drops {}  alerts {}",
            scaled(history.rate(|s| s.capture.packets), "pps"),
            scaled(8.0 * history.rate(|s| s.capture.bytes), "bit/s"),
            count(summary.capture.dropped),
            count(summary.alerts),
        );
        let title = vec![format!("weir {}", status.version).bold(), process.into(), "  q quits".dim()];
        let troubles = self.error.iter().chain(&status.problems).chain(&status.reloads.error);
        let mut lines: Vec<Line> = vec![title.into(), input.into()];
        lines.extend(status.run.notes.triage.as_ref().map(|triage| report::triage_line(triage).into()));
        lines.extend(troubles.map(|text| Line::from(printable(text).red().bold())));
        lines.extend(status.run.notes.all_warnings().map(|text| Line::from(printable(&text).yellow())));
        lines
    }
}

fn graph(frame: &mut Frame, area: Rect, history: &History) {
    let shown: Vec<u64> = history.bit_rates.iter().take(area.width.into()).copied().collect();
    let peak = scaled(shown.iter().max().copied().unwrap_or(0) as f64, "bit/s");
    let block = Block::new().title(Line::from(format!("peak {peak}")).dim().right_aligned());
    frame.render_widget(
        Sparkline::default().data(shown).direction(RenderDirection::RightToLeft).cyan().block(block),
        area,
    );
}

/// The first `left` columns and a last one that fills hold text; the others hold numbers.
fn table<'a, const N: usize>(
    left: usize,
    columns: [(&str, Constraint); N],
    rows: impl IntoIterator<Item = ([String; N], Color)>,
) -> Table<'a> {
    let row = |cells: [String; N]| {
        Row::new(cells.iter().enumerate().map(|(i, cell)| match i < left || matches!(columns[i].1, Fill(_)) {
            true => Line::from(printable(cell)),
            false => Line::from(printable(cell)).right_aligned(),
        }))
    };
    let header = row(columns.map(|(title, _)| title.to_owned())).style(Style::new().bold().reversed()).top_margin(1);
    Table::new(rows.into_iter().map(|(cells, colour)| row(cells).fg(colour)), columns.map(|(_, width)| width))
        .header(header)
        .column_spacing(1)
}

/// How many rows it has, and the table: what each stage of each group has saved or lost.
fn stages(history: &History) -> (usize, Table<'static>) {
    let mut rows = Vec::new();
    for GroupSummary { name, counts, .. } in &history.status.run.summary.groups {
        let mut add = |stage: String, read: &dyn Fn(&Counts) -> u64, note: String, colour| {
            let rate = history.rate(|s| s.groups.iter().find(|g| g.name == *name).map_or(0, |g| read(&g.counts)));
            let (total, share) = (count(read(counts)), percent(read(counts), counts.packets_in));
            rows.push(([name.clone(), stage, scaled(rate, "pps"), total, share, note], colour));
        };
        let saved = percent(counts.bytes_in.saturating_sub(counts.bytes_out), counts.bytes_in);
        add("out".into(), &|c| c.packets_out, format!(" {saved} fewer bytes"), Color::Reset);
        for reason in counts.filtered.iter().filter(|(_, n)| **n > 0).map(|(reason, _)| reason) {
            let read = |c: &Counts| c.filtered.get(reason).copied().unwrap_or(0);
            add(reason.clone(), &read, " filtered".into(), Color::Green);
        }
        for reason in counts.dropped.iter().filter(|(_, n)| **n > 0).map(|(reason, _)| reason) {
            let read = |c: &Counts| c.dropped.get(reason).copied().unwrap_or(0);
            add(reason.clone(), &read, " dropped".into(), Color::Red);
        }
    }
    // Losses come first, since a small screen cuts the table short.
    rows.sort_by_key(|(_, colour)| *colour != Color::Red);
    let columns = [
        ("group", Max(12)),
        ("stage", Length(12)),
        ("now", Length(10)),
        ("packets", Length(15)),
        ("share", Length(6)),
        ("", Fill(1)),
    ];
    (rows.len(), table(2, columns, rows))
}

fn sensors(history: &History) -> Table<'static> {
    let all = &history.status.run.summary.sensors;
    let name = |sensor: &SensorSummary| format!("{}/{}", sensor.group, sensor.name);
    let row = |sensor: &SensorSummary| {
        let lost = history.sensor_rate(sensor, |s| s.dropped + s.reported_drops);
        let colour = match sensor.state {
            SensorState::Down => Color::Red,
            SensorState::Up if lost == 0.0 && !sensor.shedding => Color::Reset,
            _ => Color::Yellow,
        };
        let cells = [
            name(sensor),
            scaled(history.sensor_rate(sensor, |s| s.packets), "pps"),
            scaled(8.0 * history.sensor_rate(sensor, |s| s.bytes), "bit/s"),
            count(sensor.live_flows),
            percent(sensor.queue_bytes, sensor.queue_limit),
            scaled(lost, "pps"),
            format!(" {}", report::state(sensor)),
        ];
        (cells, colour)
    };
    let width = all.iter().map(|sensor| name(sensor).len()).max().unwrap_or(0).clamp(6, 40) as u16;
    let columns = [
        ("sensor", Length(width)),
        ("packets", Length(10)),
        ("bits", Length(12)),
        ("flows", Length(9)),
        ("queue", Length(6)),
        ("drops", Length(10)),
        (" state", Fill(1)),
    ];
    table(1, columns, all.iter().map(row))
}

fn flows(history: &History) -> Table<'static> {
    let rows = history.status.largest_flows.iter().map(|flow| {
        let to = if flow.shunted { "shunted" } else { &flow.sensor };
        ([bytes(flow.bytes), format!(" {}  ({to})", flow.flow)], Color::Reset)
    });
    table(0, [("bytes", Length(8)), (" largest flows", Fill(1))], rows)
}

fn alerts(history: &History) -> Table<'static> {
    let rows = history.status.latest_alerts.iter().rev().map(|alert| {
        let time = alert.time.get(11..19).unwrap_or_default().to_owned();
        let text = format!(" {}  {} > {}", alert.message, alert.source, alert.destination);
        ([time, alert.sid.to_string(), text], Color::Reset)
    });
    table(1, [("time", Length(8)), ("sid", Length(8)), (" latest alerts", Fill(1))], rows)
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;
    use weir_engine::Alert;

    use super::*;
    use crate::status::Status;

    fn status(seconds: f64, packets: u64) -> Status {
        let mut status = Status::default();
        status.run.summary.seconds = seconds;
        status.run.summary.sensors.push(SensorSummary {
            group: "ids".into(),
            name: "a".into(),
            packets,
            ..Default::default()
        });
        status.latest_alerts.push(Alert { message: "evil\x1b[2J".into(), ..Alert::default() });
        status
    }

    #[test]
    fn shows_rates_keeps_alert_text_harmless_and_fits_any_size() {
        let mut history = History::new(status(10.0, 1000));
        history.push(status(12.0, 6000));
        let screen = |width, height| {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            terminal.draw(|frame| View::default().draw(frame, &history)).unwrap();
            terminal.backend().buffer().content().iter().map(|cell| cell.symbol()).collect::<String>()
        };
        for text in [screen(80, 24), screen(200, 60)] {
            assert!(text.contains("ids/a") && text.contains("2.5 kpps") && text.contains("evil\\u{1b}[2J"), "{text}");
        }
        assert_eq!(screen(1, 1), "w");
    }
}

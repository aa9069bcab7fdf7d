//! `report.html`: one page that needs no other file, and runs no script.

use std::fmt::{self, Display, Formatter, Write};

use weir_packet::text::is_unprintable;

use super::content::{Report, Section};
use super::results::{Metric, Row, Unit};

const STYLE: &str = include_str!("style.css");
/// Even if some text did get through as markup, it could neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// A longer table starts folded.
const OPEN_ROWS: usize = 12;

pub(super) struct Page<'a> {
    pub(super) report: &'a Report,
    /// Each section's charts, as SVG.
    pub(super) drawings: &'a [Vec<String>],
}

/// Text that stays text, whoever wrote it.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            '\n' => f.write_char(c),
            _ if is_unprintable(c) => write!(f, "{}", c.escape_default()),
            _ => f.write_char(c),
        })
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { name, title, conclusions, notes, inputs, sections, .. } = self.report;
        writeln!(f, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">")?;
        writeln!(f, "<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">")?;
        writeln!(f, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
        writeln!(f, "<title>Weir lab: {name}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>")?;
        writeln!(f, "<header><p>weir lab {name}</p><h1>{}</h1></header>\n<main>", Text(title))?;
        writeln!(f, "<section class=\"overview\"><div><h2>Conclusions</h2>")?;
        list(f, "conclusions", conclusions)?;
        writeln!(f, "</div><div><h2>Measured on</h2><dl>")?;
        inputs.iter().try_for_each(|(name, value)| writeln!(f, "<dt>{name}</dt><dd>{}</dd>", Text(value)))?;
        writeln!(f, "</dl></div></section>")?;
        if !notes.is_empty() {
            writeln!(f, "<section class=\"notes\"><h2>Keep in mind</h2>")?;
            list(f, "plain", notes)?;
            writeln!(f, "</section>")?;
        }
        sections.iter().zip(self.drawings).try_for_each(|(section, drawings)| sweep(f, section, drawings))?;
        missed(f, self.report)?;
        writeln!(f, "<section><h2>Recommended config</h2>")?;
        writeln!(f, "<p>This is also in <code>recommended.toml</code>, which <code>weir check -c</code> accepts.</p>")?;
        writeln!(f, "<pre>{}</pre></section>", Text(&self.report.config))?;
        writeln!(
            f,
            "</main>\n<footer>Each figure is the median of its runs. Whiskers and small ranges span the lowest"
        )?;
        writeln!(f, "to the highest. Every run is in <code>results.json</code>.</footer>\n</body>\n</html>")
    }
}

fn list(f: &mut Formatter<'_>, class: &str, items: &[String]) -> fmt::Result {
    writeln!(f, "<ul class=\"{class}\">")?;
    items.iter().try_for_each(|item| writeln!(f, "<li>{}</li>", Text(item)))?;
    writeln!(f, "</ul>")
}

fn sweep(f: &mut Formatter<'_>, section: &Section, drawings: &[String]) -> fmt::Result {
    let Section { id, title, text, axis, columns, rows, .. } = section;
    writeln!(f, "<section id=\"{id}\"><h2>{title}</h2><p>{}</p>\n<div class=\"charts\">", Text(text))?;
    drawings.iter().try_for_each(|svg| writeln!(f, "<figure>{svg}</figure>"))?;
    let runs = rows.iter().flat_map(|row| &row.metrics).map(|(_, runs)| runs.len()).max().unwrap_or(0);
    let open = if rows.len() <= OPEN_ROWS || drawings.is_empty() { " open" } else { "" };
    let plural = if runs == 1 { "" } else { "s" };
    writeln!(f, "</div>\n<details{open}><summary>Table: {runs} run{plural} of each setting</summary>")?;
    let has_series = rows.iter().any(|row| !row.series.is_empty());
    write!(
        f,
        "<div class=\"wide\"><table><tr>{}<th class=\"name\">{axis}</th>",
        if has_series { "<th></th>" } else { "" }
    )?;
    columns.iter().try_for_each(|metric| write!(f, "<th>{}</th>", metric.label))?;
    for row in rows {
        write!(f, "</tr>\n<tr>")?;
        let mut names = has_series.then_some(&row.series).into_iter().chain([&row.label]);
        names.try_for_each(|name| write!(f, "<td class=\"name\">{}</td>", Text(name)))?;
        columns.iter().try_for_each(|&metric| cell(f, row, metric))?;
    }
    writeln!(f, "</tr></table></div></details></section>")
}

fn cell(f: &mut Formatter<'_>, row: &Row, metric: Metric) -> fmt::Result {
    if row.runs(metric).is_empty() {
        return write!(f, "<td>–</td>");
    }
    let spread = row.spread(metric);
    let [min, max] = [spread.min, spread.max].map(|value| metric.unit.number(value));
    let range = if min == max { String::new() } else { format!("<small>{} to {}</small>", Text(&min), Text(&max)) };
    let noise = if row.is_within_noise(metric) { "<small>within noise</small>" } else { "" };
    write!(f, "<td>{}{range}{noise}</td>", Text(&row.show(metric)))
}

fn missed(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    if report.missed.is_empty() {
        return Ok(());
    }
    writeln!(f, "<section><h2>Rules that lost the most findings</h2><div class=\"wide\"><table>")?;
    writeln!(f, "<tr><th class=\"name\">Setting</th><th>Lost</th><th>sid</th><th class=\"name\">Message</th></tr>")?;
    for missed in &report.missed {
        let (setting, lost) = (Text(&missed.setting), Unit::Count.show(missed.findings as f64));
        write!(f, "<tr><td class=\"name\">{setting}</td><td>{lost}</td><td>{}</td>", missed.sid)?;
        writeln!(f, "<td class=\"message\">{}</td></tr>", Text(&missed.message))?;
    }
    writeln!(f, "</table></div></section>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_controls_become_text() {
        let hostile = "<a href='x'>\"&\x1b\u{202e}";
        assert_eq!(Text(hostile).to_string(), "&lt;a href=&#39;x&#39;&gt;&quot;&amp;\\u{1b}\\u{202e}");
    }
}

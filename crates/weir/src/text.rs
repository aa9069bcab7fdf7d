//! Numbers and tables for people to read.

use std::io::{self, Write};
use std::time::Duration;

use weir_packet::text::{Printable, is_unprintable};

/// Escapes what is unprintable, so that text from packets, rules and files cannot drive a terminal or forge a line.
pub(crate) fn printable(text: &str) -> String {
    Printable(text).to_string()
}

/// Escapes what is unprintable, but for line ends and tabs, in the way of JSON. So JSON keeps its meaning, and serde_json
/// itself leaves U+202E and its kind as they are.
pub(crate) fn escape_lines(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) && !matches!(character, '\n' | '\t') {
            out.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            out.push(character);
        }
    }
    out
}

/// Writes lines of text or JSON to standard output, escaped. A reader that has left, as `head` does, is no error.
pub(crate) fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(escape_lines(text).as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// `1234567` as `1,234,567`.
pub(crate) fn count(number: u64) -> String {
    let digits = number.to_string();
    let mut out = String::new();
    for (i, digit) in digits.chars().enumerate() {
        if i > 0 && (digits.len() - i).is_multiple_of(3) {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

pub(crate) fn bytes(number: u64) -> String {
    scaled(number as f64, "B")
}

/// `1234.5` and `bit/s` as `1.2 kbit/s`.
pub(crate) fn scaled(mut number: f64, unit: &str) -> String {
    let mut prefixes = ["k", "M", "G", "T", "P", "E"].iter();
    let mut prefix = "";
    while let Some(next) = prefixes.next().filter(|_| number >= 999.5) {
        number /= 1000.0;
        prefix = next;
    }
    format!("{number:.*} {prefix}{unit}", usize::from(!prefix.is_empty()))
}

/// A share above zero never shows as `0.0%`.
pub(crate) fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        share if part > 0 && share < 0.05 => "<0.1%".to_owned(),
        share => format!("{share:.1}%"),
    }
}

pub(crate) fn whole_seconds(seconds: f64) -> String {
    humantime::format_duration(Duration::from_secs(seconds as u64)).to_string()
}

/// Lines up `rows`. `align` has one character per column: `<` for left and `>` for right.
pub(crate) fn table(align: &str, rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(|c: &String| c.chars().count()).max();
    let widths: Vec<usize> = (0..align.len()).map(|column| width(column).unwrap_or(0)).collect();
    let mut out = String::new();
    for row in &rows {
        let cells = row.iter().zip(&widths).zip(align.chars()).map(|((cell, width), align)| match align {
            '<' => format!("{cell:<width$}"),
            _ => format!("{cell:>width$}"),
        });
        out += cells.collect::<Vec<_>>().join("  ").trim_end();
        out.push('\n');
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!([count(0), count(999), count(1_234_567)], ["0", "999", "1,234,567"]);
        assert_eq!([bytes(999), bytes(1500), bytes(999_999)], ["999 B", "1.5 kB", "1.0 MB"]);
        assert_eq!([percent(0, 0), percent(1, 1_000_000), percent(1, 4)], ["0.0%", "<0.1%", "25.0%"]);
    }

    #[test]
    fn escaped_json_means_the_same() {
        let text = "a\u{202e}\u{2028}\u{9b}\u{e0041}\\\u{7f}é";
        let escaped = escape_lines(&serde_json::to_string(text).unwrap());
        assert!(!escaped.chars().any(is_unprintable), "{escaped}");
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), text);
    }

    #[test]
    fn a_table_escapes_and_aligns() {
        let rows = [vec!["a\x1b".to_owned(), "1".to_owned()], vec!["b".to_owned(), "22".to_owned()]];
        assert_eq!(table("<>", &rows), "a\\u{1b}   1\nb        22\n");
    }
}

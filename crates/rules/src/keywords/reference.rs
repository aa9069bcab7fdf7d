//! The keyword reference, made from the tables that the parser uses.

use super::{FAMILIES, Keyword, Kind, UNSUPPORTED};
use crate::Dialect;
use crate::model::{EVENTS, FRAMES, PACKET_EVENTS, UNRAISED_EVENTS};
use std::fmt::Write;

const INTRODUCTION: &str = "\
# Rule keywords

<!-- Generated: `weir rules keywords > docs/keywords.md`. -->

A rule with any keyword that is not in these tables is refused. [rules.md](rules.md) describes rule files and dialects.

A *buffer* selects where the matches that follow it look. A *modifier* moves the `content` before it into a buffer; in
a Snort 3 rule it is a buffer. A *transform* follows a buffer and changes its bytes. A *comparison* is `5`, `!5`, `<5`,
`<=5`, `>5`, `>=5`, `3<>9` (without its ends) or `3<=>9` (with them), and its numbers
may end in `kb`, `mb` or `gb`. Where a message has several numbers, `,all` or an index such as `,0` or `,-1` may follow.
";

/// The reference of all keywords, in Markdown.
pub fn keyword_table() -> String {
    let mut page = String::from(INTRODUCTION);
    for family in FAMILIES {
        let _ = write!(page, "\n## {}\n\n| Keyword | Form | Meaning |\n|---|---|---|\n", family.title);
        page.extend(family.keywords.iter().map(row));
    }
    let names =
        UNSUPPORTED.split(' ').map(|name| format!("`{name}{}`", if name.ends_with(['.', '_']) { "*" } else { "" }));
    for (title, names) in [
        ("Events of the decoder, of streams and of recognition", PACKET_EVENTS),
        ("Events of parsers", EVENTS),
        ("Events that rules may name, and that are never raised", UNRAISED_EVENTS),
        ("Frames", FRAMES),
    ] {
        let _ = write!(page, "\n## {title}\n\n");
        for family in names.chunk_by(|a, b| a.split('.').next() == b.split('.').next()) {
            let _ = writeln!(page, "- `{}`", family.join("`, `"));
        }
    }
    page.push_str("\n## Refused as unsupported\n\n");
    for line in names.collect::<Vec<_>>().chunks(6) {
        let _ = writeln!(page, "{}", line.join(" "));
    }
    page
}

/// Each spelling of each keyword that a Suricata rule can have, with what it does.
pub fn keyword_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    let keywords = super::all().filter(|keyword| keyword.dialects.contains(&Dialect::Suricata));
    keywords.flat_map(|keyword| keyword.names.iter().map(|&name| (name, keyword.summary)))
}

fn row(keyword: &Keyword) -> String {
    let names: Vec<String> = keyword.names.iter().map(|name| format!("`{name}`")).collect();
    let form = match keyword.kind {
        Kind::Flag(_) => "flag",
        Kind::Value(_) => "value",
        Kind::Optional(_) => "optional value",
        Kind::Sticky(_) | Kind::Named(..) => "buffer",
        Kind::Modifier(_) => "modifier",
        Kind::Number(_) | Kind::Numbers(..) | Kind::Field(..) => "comparison",
        Kind::Transform(_) => "transform",
    };
    format!("| {} | {form} | {} |\n", names.join(", "), keyword.summary.replace('|', "\\|"))
}

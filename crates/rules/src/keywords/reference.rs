//! The keyword reference, made from the tables that the parser uses.

use super::{FAMILIES, Keyword, Kind, UNSUPPORTED};
use std::fmt::Write;

const INTRODUCTION: &str = "\
# Rule keywords

<!-- Generated: `weir rules keywords > docs/keywords.md`. -->

A rule with any keyword that is not in these tables is refused. [rules.md](rules.md) describes rule files and dialects.

A *buffer* selects where the matches that follow it look. A *modifier* moves the `content` before it into a buffer; in
a Snort 3 rule it is a buffer. A *transform* follows a buffer and changes its bytes. A *comparison* is `5`, `!5`, `<5`,
`<=5`, `>5`, `>=5`, `3<>9` (without its ends) or `3<=>9` (with them).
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
    page.push_str("\n## Events\n\n`app-layer-event` takes these, and refuses any other.\n\n");
    page.extend(crate::EVENTS.iter().map(|event| format!("- `{event}`\n")));
    page.push_str("\n## Refused as unsupported\n\n");
    for line in names.collect::<Vec<_>>().chunks(6) {
        let _ = writeln!(page, "{}", line.join(" "));
    }
    page
}

fn row(keyword: &Keyword) -> String {
    let names: Vec<String> = keyword.names.iter().map(|name| format!("`{name}`")).collect();
    let form = match keyword.kind {
        Kind::Flag(_) => "flag",
        Kind::Value(_) => "value",
        Kind::Optional(_) => "optional value",
        Kind::Sticky(_) | Kind::Named(..) => "buffer",
        Kind::Modifier(_) => "modifier",
        Kind::Number(_) | Kind::Field(..) => "comparison",
        Kind::Transform(_) => "transform",
    };
    format!("| {} | {form} | {} |\n", names.join(", "), keyword.summary.replace('|', "\\|"))
}

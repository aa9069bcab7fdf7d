//! The flags that print something and end.

use anyhow::{Context, Result};

use crate::args::Args;
use crate::tree::Tree;

/// Tools take the first number in the line for Suricata's version, and choose rules by it.
pub(crate) const VERSION: &str =
    concat!("8.0.9 compatible (Weir ", env!("CARGO_PKG_VERSION"), ", not Suricata itself)");

pub(crate) fn answer(args: &Args) -> Result<Option<String>> {
    let lines = |title: &str, lines: &mut dyn Iterator<Item = String>| {
        lines.fold(title.to_owned(), |text, line| text + &line + "\n")
    };
    Ok(Some(match &args.list_keywords {
        _ if args.version => format!("This is Weir, standing in for Suricata version {VERSION}\n"),
        _ if args.build_info => build_info(),
        _ if args.dump_config => lines(
            "",
            &mut Tree::read(args)?
                .all()
                .into_iter()
                .map(|(key, node)| format!("{key} = {}", node.value().unwrap_or("(null)"))),
        ),
        _ if args.list_app_layer_protos => lines(
            "=========Supported App Layer Protocols=========\n",
            &mut weir_sensor::protocol_names().map(String::from),
        ),
        Some(None) => lines(
            "=====Supported keywords=====\n",
            &mut weir_rules::keyword_names().map(|(name, _)| format!("- {name}")),
        ),
        Some(Some(all)) if all == "all" => weir_rules::keyword_table(),
        Some(Some(name)) => {
            let table = weir_rules::keyword_table();
            let row = table
                .lines()
                .find(|row| row.split('|').nth(1).is_some_and(|names| names.contains(&format!("`{name}`"))));
            row.with_context(|| format!("there is no keyword `{name}`"))?.to_owned() + "\n"
        }
        None => return Ok(None),
    }))
}

/// `suricata-update` reads the second line, the features and the four paths.
fn build_info() -> String {
    let magic = if weir_sensor::has_magic() { " MAGIC" } else { "" };
    let paths = [("prefix", "/usr"), ("sysconfdir", "/etc"), ("localstatedir", "/var"), ("datarootdir", "/usr/share")];
    let paths = paths.map(|(name, path)| format!("  --{name:<38} {path}\n")).concat();
    format!(
        "This is Weir.\nThis is Suricata version {VERSION}\nFeatures: AF_PACKET PCRE_JIT HAVE_NSS HAVE_JA3 HAVE_JA4 RUST{magic}\n\n{paths}"
    )
}

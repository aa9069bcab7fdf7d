//! Lookups in large lists that are read from files.

use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::Suricata;
use crate::draft::Draft;
use crate::file;
use crate::syntax::value::{Arguments, choice, first_word, hex, name, none_of};
use crate::syntax::{Fault, Result};
use crate::{Buffer, Cause, Dataset, Step};
use base64::Engine;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Datasets", apps: &[], keywords: &[
    keyword(&["dataset"], Value(dataset), "`isset|isnotset, name, type string|md5|sha256|ipv4|ip, load FILE`: \
        the whole buffer is, or is not, in the list.").only(&[Suricata]),
    keyword(&["ip.src"], Sticky(Buffer::IpSource), "The source address, as 4 or 16 bytes."),
    keyword(&["ip.dst"], Sticky(Buffer::IpDestination), "The destination address."),
]};

/// Turns a line of the file into the bytes that a buffer would hold, and says what a line should be.
type Format = (fn(&str) -> Option<Vec<u8>>, &'static str);

const FORMATS: &[(&str, Format)] = &[
    ("string", (|line| base64::engine::general_purpose::STANDARD.decode(line).ok(), "base64")),
    ("md5", (|line| hex(line).ok().filter(|hash| hash.len() == 16), "32 hex digits")),
    ("sha256", (|line| hex(line).ok().filter(|hash| hash.len() == 32), "64 hex digits")),
    ("ipv4", (|line| address(line).filter(|bytes| bytes.len() == 4), "an IPv4 address")),
    ("ip", (address, "an IP address")),
    ("ipv6", (address, "an IP address")),
];

fn address(line: &str) -> Option<Vec<u8>> {
    Some(match line.parse::<IpAddr>().ok()?.to_canonical() {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    })
}

fn dataset(draft: &mut Draft, text: &str) -> Result {
    let unsupported =
        |word: &str| Fault::new(Cause::Unsupported, word, format!("`{word}` is not supported: sets are read-only"));
    let mut arguments = Arguments::new(text);
    let negated = match arguments.require("`isset` or `isnotset`")? {
        word @ ("set" | "unset") => return Err(unsupported(word)),
        word => choice(word, &[("isset", false), ("isnotset", true)])?,
    };
    let set_name = name(arguments.require("a name")?)?;
    let (mut format, mut path) = (None, None);
    for argument in arguments {
        match first_word(argument) {
            ("type", word) => format = Some(choice(word, FORMATS)?),
            ("load", file) => path = Some(file),
            // These size Suricata's table. Ours is as large as the file needs.
            ("memcap" | "hashsize", _) => {}
            (word @ ("save" | "state"), _) => return Err(unsupported(word)),
            _ => return Err(none_of(argument, &["type X", "load FILE", "memcap N", "hashsize N"])),
        }
    }
    if draft.selected().is_none() {
        return Err(draft.conflict("needs a sticky buffer before it"));
    }
    let set = match (draft.context.datasets.get(set_name), format.zip(path)) {
        (Some(set), _) => set.clone(),
        (None, Some((format, path))) => {
            let file = draft.rule.origin.file.with_file_name("").join(path);
            draft.context.dataset_files.push(file.clone());
            let set = Arc::new(read(&file, format).map_err(|reason| Fault::new(Cause::File, path, reason))?);
            draft.context.datasets.insert(set_name.into(), set.clone());
            set
        }
        (None, None) => return Err(Fault::new(Cause::BadValue, set_name, "a set's first use needs `type` and `load`")),
    };
    draft.push(Step::InSet { set, negated });
    Ok(())
}

/// The file is never quoted in a message, since a rule can name any file.
fn read(path: &Path, (decode, expected): Format) -> std::result::Result<Dataset, String> {
    let bytes = file::require_regular(path).and_then(|()| file::read(path)).map_err(|error| error.to_string())?;
    let mut set = Dataset::default();
    for (line, number) in String::from_utf8_lossy(&bytes).lines().map(str::trim).zip(1u64..) {
        if !line.is_empty() && !line.starts_with('#') {
            set.insert(&decode(line).ok_or_else(|| format!("{}:{number}: expected {expected}", path.display()))?);
        }
    }
    Ok(set)
}

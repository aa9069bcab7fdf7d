//! Look-ups in large lists, which are read from files or filled by rules.

use std::path::{Component, Path, PathBuf};

use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::Suricata;
use crate::context::JsonLayout;
use crate::draft::Draft;
use crate::syntax::value::{Arguments, choice, compare, first_word, name, none_of, number, size};
use crate::syntax::{Fault, Result};
use crate::{Buffer, Cause, Check, DatasetConfig, NamedSet, SetCommand, SetKind};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Datasets", apps: &[], keywords: &[
    keyword(&["dataset"], Value(dataset), "`isset|isnotset|set|unset, name`, then `type string|md5|sha256|ipv4|ip`, \
        `load FILE`, `save FILE`, `state FILE`, `memcap N`, and for JSON `format json|ndjson`, `value_key K`, \
        `array_key K`, `context_key K`, `remove_key`.").only(&[Suricata]),
    keyword(&["datarep"], Value(datarep), "`name, operator, N`, then `type X` and `load FILE`: the buffer is in the \
        list, with such a reputation.").only(&[Suricata]),
    keyword(&["ip.src"], Sticky(Buffer::IpSource), "The source address, as 4 or 16 bytes."),
    keyword(&["ip.dst"], Sticky(Buffer::IpDestination), "The destination address."),
]};

const COMMANDS: &[(&str, SetCommand)] = &[
    ("isset", SetCommand::IsSet),
    ("isnotset", SetCommand::IsNotSet),
    ("set", SetCommand::Add),
    ("unset", SetCommand::Remove),
];

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "type", "load", "save", "state", "memcap", "hashsize", "format", "value_key", "array_key", "context_key", "remove_key",
];

fn dataset(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let command = choice(arguments.require("a command")?, COMMANDS)?;
    let (set, context_key) = find_set(draft, name(arguments.require("a name")?)?, arguments)?;
    draft.check(Check::Dataset { set, command, context_key: context_key.map(Into::into) });
    Ok(())
}

fn datarep(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let set_name = name(arguments.require("a name")?)?;
    let test = compare(arguments.require("an operator")?, number::<u16>(arguments.require("a reputation")?)?.into())?;
    let (set, _) = find_set(draft, set_name, arguments)?;
    draft.check(Check::Reputation { set, test });
    Ok(())
}

/// The set of this name, which its first use defines, and the `context_key` if one is given.
fn find_set<'a>(
    draft: &mut Draft,
    set_name: &str,
    arguments: Arguments<'a>,
) -> Result<(std::sync::Arc<NamedSet>, Option<&'a str>)> {
    let mut config = DatasetConfig { r#type: SetKind::String, load: None, save: None, state: None, memcap: None };
    let (mut kind, mut is_json, mut layout, mut context_key, mut place) =
        (None, false, JsonLayout::default(), None, set_name);
    for argument in arguments {
        match first_word(argument) {
            ("type", word) => kind = Some(choice(word, SetKind::NAMES)?),
            ("load", file) => {
                config.load = Some(file_to_load(draft, file));
                place = file;
            }
            ("save", file) => config.save = Some(file_to_save(draft, file)?),
            ("state", file) => config.state = Some(file_to_save(draft, file)?),
            ("memcap", value) => config.memcap = Some(bytesize::ByteSize(size(value)?)),
            // It sizes Suricata's table. Ours grows as needed.
            ("hashsize", _) => {}
            ("format", word) => {
                (is_json, layout.is_lines) =
                    choice(word, &[("csv", (false, false)), ("json", (true, false)), ("ndjson", (true, true))])?;
            }
            ("value_key", key) => layout.value_key = key,
            ("array_key", key) => layout.array_key = Some(key),
            ("context_key", key) => context_key = Some(name(key)?),
            ("remove_key", "") => layout.removes_key = true,
            (word, _) => return Err(none_of(word, WORDS)),
        }
    }
    if draft.selected().is_none() {
        return Err(draft.conflict("needs a sticky buffer before it"));
    }
    if is_json && layout.value_key.is_empty() {
        return Err(draft.conflict("a set in JSON needs `value_key`"));
    }
    let context = &mut *draft.context;
    let set = match (context.datasets.by_name.get(set_name), kind) {
        (Some(set), Some(kind)) if set.kind() != kind => {
            return Err(Fault::new(Cause::Conflict, set_name, "this set already has another type"));
        }
        (Some(set), _) => set.clone(),
        (None, Some(kind)) => {
            let config = DatasetConfig { r#type: kind, ..config };
            let set = context.datasets.define(set_name, &config, is_json.then_some(layout), &context.lookups);
            set.map_err(|reason| Fault::new(Cause::File, place, reason))?
        }
        (None, None) => return Err(Fault::new(Cause::BadValue, set_name, "a set's first use needs `type`")),
    };
    Ok((set, context_key))
}

/// A file beside the rule, or else in the folder of datasets.
fn file_to_load(draft: &Draft, file: &str) -> PathBuf {
    let beside = draft.beside_rule(file);
    let in_dir = draft.context.lookups.dataset_dir.as_ref().map(|dir| dir.join(file));
    in_dir.filter(|path| !beside.exists() && path.exists()).unwrap_or(beside)
}

/// Rules come from other people, so they must not choose where Weir writes.
fn file_to_save(draft: &Draft, file: &str) -> Result<PathBuf> {
    let lookups = &draft.context.lookups;
    let stays_inside =
        Path::new(file).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if !lookups.rules_may_save {
        Err(Fault::new(Cause::File, file, "the config does not let rules save datasets"))
    } else if file.is_empty() || !stays_inside && !lookups.rules_may_save_anywhere {
        Err(Fault::new(Cause::File, file, "a rule can save a dataset only under a relative name without `..`"))
    } else {
        Ok(if lookups.dataset_dir.is_some() { file.into() } else { draft.beside_rule(file) })
    }
}

//! Every rule option: one file for each family, and one line in its table for each keyword.

mod entropy;
mod keyword;
mod reference;
mod requires;

pub(crate) use http::check_contents;
pub(crate) use keyword::{Keyword, Kind};
pub(crate) use pcre::names_buffer as pcre_names_buffer;
pub use reference::{keyword_names, keyword_table};
pub(crate) use threshold::ThresholdParts;

use crate::Dialect::{Snort3, Suricata};
use crate::draft::{Draft, KeywordTable};
use crate::syntax::names::NAMED_APPS;
use crate::syntax::value::{Ends, choice, comparison, end_of, first_word, negation, number, unquoted};
use crate::syntax::{Fault, Result, shorten};
use crate::vocabulary::Names;
use crate::{AppProto, Buffer, Cause, Check, Direction, HeaderField, HeaderTest, NumberTest, Quantifier, Step};
use keyword::Family;
use std::sync::LazyLock;

/// Declares each module, which has a `FAMILY`.
macro_rules! table {
    ($($module:ident,)*) => {
        $(mod $module;)*

        const FAMILIES: &[Family] = &[$($module::FAMILY,)*];
    };
}

// In the order of the keyword reference.
table! {
    meta,
    content,
    pcre,
    bytes,
    probes,
    dataset,
    hosts,
    transforms,
    header,
    flow,
    events,
    state,
    threshold,
    http,
    http2,
    files,
    tls,
    fingerprints,
    quic,
    dns,
    ssh,
    smtp,
    ftp,
    smb,
    dcerpc,
    sip,
    sdp,
    snmp,
    kerberos,
    ldap,
    ike,
    nfs,
    mqtt,
    websocket,
    services,
    modbus,
    dnp3,
    enip,
}

/// Keywords of Suricata and Snort that the sensor does not have. A name that ends in `.` or `_` is a prefix.
const UNSUPPORTED: &str = "\
    app-layer-state appids cip_ config cvs enable file_meta file_type flow.elephant gtp_ http_num_cookies http_num_headers \
    http_num_trailers http_param http_raw_body http_trailer http_true_ip http_version_match iec104_ js_data logto lua \
    luajit luaxform md5 modbus_ nfq_set_mark protected_content react replace resp s7commplus_ sd_pattern session \
    sha256 sha512 so soid stream_reassemble template2 vba_data";

/// Adds an option to the rule.
pub(crate) fn apply<'a>(keyword: &Keyword, draft: &mut Draft<'a>, value: Option<&'a str>) -> Result {
    let given = value.unwrap_or(end_of(draft.option));
    match (&keyword.kind, given) {
        (Kind::Optional(read), _) => read(draft, given),
        (Kind::Value(_) | Kind::Number(_) | Kind::Numbers(..) | Kind::Field(..), "") => {
            Err(Fault::expected("a value", given))
        }
        (Kind::Value(read), _) => read(draft, given),
        (&Kind::Number(buffer), _) => {
            draft.test(buffer, Step::Number(vec![comparison(given, u64::MAX, Ends::Excluded)?]))
        }
        (&Kind::Field(field, max), _) => {
            let ends =
                if field == HeaderField::Ttl && draft.dialect() != Suricata { Ends::Included } else { Ends::Excluded };
            draft.rule.header_tests.push(HeaderTest::Field(field, comparison(given, max.into(), ends)?));
            Ok(())
        }
        (&Kind::Modifier(buffer), _) if draft.dialect() == Snort3 => http::select_part(draft, buffer, given),
        (&Kind::Modifier(buffer), "") => draft.move_content(buffer),
        (Kind::Flag(read), "") => read(draft),
        (&Kind::Sticky(buffer), "") => draft.select(buffer),
        (&Kind::Sticky(buffer), _) if leading_direction(given).0.is_some() => {
            draft.select(buffer).and(direct(draft, given))
        }
        (&Kind::Named(protocol, direction), _) => {
            let selected = draft.select_named(keyword.names[0]).and(require(draft, protocol));
            selected.and(direction.map_or(Ok(()), |direction| draft.direct(direction))).and(direct(draft, given))
        }
        (&Kind::Numbers(protocol, direction, names), _) => {
            numbers(draft, keyword.names[0], given, names)?;
            if let (Some(direction), Some(search)) = (direction, draft.last_search()) {
                search.direction = Some(direction);
                draft.require_direction(direction)?;
            }
            require(draft, protocol)
        }
        (Kind::Transform(transform), "") => draft.transform(transform.clone()),
        _ => Err(Fault::expected("no value", given)),
    }
}

fn require(draft: &mut Draft, protocol: &'static str) -> Result {
    if protocol.is_empty() { Ok(()) } else { draft.require_protocol(protocol) }
}

/// The `to_server` or `to_client` that a value may start with, and the rest.
fn leading_direction(text: &str) -> (Option<Direction>, &str) {
    match text.split_once(',').unwrap_or((text, end_of(text))) {
        ("to_server", rest) => (Some(Direction::ToServer), rest.trim_ascii()),
        ("to_client", rest) => (Some(Direction::ToClient), rest.trim_ascii()),
        _ => (None, text),
    }
}

/// Reads the value of a sticky buffer, which can only be a direction.
fn direct(draft: &mut Draft, text: &str) -> Result {
    match leading_direction(text) {
        (direction, "") => direction.map_or(Ok(()), |direction| draft.direct(direction)),
        _ => Err(Fault::expected("no value", text)),
    }
}

/// `any`, `all` or an index, if the comparison in `text` has one after it.
fn quantified(text: &str) -> Result<(&str, Quantifier)> {
    let Some((test, word)) = text.split_once(',') else { return Ok((text, Quantifier::Any)) };
    let quantifier = match word.trim_ascii() {
        "any" => Quantifier::Any,
        "all" => Quantifier::All,
        index => Quantifier::At(number(index)?),
    };
    Ok((test.trim_ascii(), quantifier))
}

/// Adds a test of the numbers in a named buffer: a comparison, a name, or bits as in `&0x30=0x10`.
fn numbers(draft: &mut Draft, buffer: &'static str, text: &str, names: Names) -> Result {
    let (text, quantifier) = quantified(unquoted(text))?;
    let (negated, word) = negation(text);
    let search = if let Some((mask, value)) = text.strip_prefix('&').and_then(|bits| bits.split_once('=')) {
        let check = Check::Bits {
            mask: number(mask.trim_end_matches('!').trim_ascii())?,
            value: number(value.trim_ascii())?,
            negated: mask.ends_with('!'),
        };
        let search = draft.test_named(buffer, Vec::new());
        search.checks.push(check);
        search
    } else if !names.is_empty() && word.starts_with(|c: char| c.is_ascii_alphabetic()) {
        draft.test_named(
            buffer,
            vec![Step::Number(vec![NumberTest { negated, ..NumberTest::equal(choice(word, names)?) }])],
        )
    } else {
        draft.test_named(buffer, vec![Step::Number(vec![comparison(text, u64::MAX, Ends::Excluded)?])])
    };
    search.quantifier = quantifier;
    Ok(())
}

fn all() -> impl Iterator<Item = &'static Keyword> {
    FAMILIES.iter().flat_map(|family| family.keywords)
}

pub(crate) fn find(name: &str) -> Option<&'static Keyword> {
    static INDEX: LazyLock<hashbrown::HashMap<&str, &Keyword, ahash::RandomState>> =
        LazyLock::new(|| all().flat_map(|keyword| keyword.names.iter().map(move |&name| (name, keyword))).collect());
    INDEX.get(name).or_else(|| INDEX.get(name.to_ascii_lowercase().as_str())).copied()
}

/// The fault for a name that [`find`] does not know.
pub(crate) fn unknown(draft: &mut Draft, name: &str) -> Box<Fault> {
    let covers = |entry: &str| entry == name || (entry.ends_with(['.', '_']) && name.starts_with(entry));
    if UNSUPPORTED.split(' ').any(covers) {
        return Fault::new(Cause::Unsupported, name, format!("the keyword `{}` is not supported", shorten(name)));
    }
    let (word, rest) = first_word(name);
    if !rest.is_empty() && find(word).is_some() {
        return Fault::new(Cause::Syntax, rest, format!("`:` or `;` is missing after `{word}`"));
    }
    let fault = Fault::new(Cause::UnknownKeyword, name, format!("unknown keyword `{}`", shorten(name)));
    if draft.context.may_suggest() {
        fault.suggest(name, all().flat_map(|keyword| keyword.names).copied())
    } else {
        fault
    }
}

/// All the families as one table.
pub(crate) struct Table;

impl KeywordTable for Table {
    fn has(&self, name: &str) -> bool {
        find(name).is_some()
    }

    /// A buffer belongs to the protocols of the family whose table names it.
    fn apps_with(&self, buffer: Buffer) -> &'static [AppProto] {
        static APPS: LazyLock<Vec<&[AppProto]>> = LazyLock::new(|| {
            let family =
                |buffer| FAMILIES.iter().find(|family| family.keywords.iter().any(|k| k.buffer() == Some(buffer)));
            Buffer::ALL.iter().map(|&buffer| family(buffer).map_or(&[][..], |family| family.apps)).collect()
        });
        APPS[buffer as usize]
    }

    fn named_protocol(&self, name: &str) -> Option<&'static str> {
        let of_keywords = all().filter_map(|keyword| match keyword.kind {
            Kind::Named(protocol, _) | Kind::Numbers(protocol, ..) => Some(protocol),
            _ => None,
        });
        NAMED_APPS.iter().copied().chain(of_keywords).find(|protocol| protocol.eq_ignore_ascii_case(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_has_one_meaning() {
        let mut names: Vec<&str> =
            all().flat_map(|keyword| keyword.names).copied().chain(UNSUPPORTED.split(' ')).collect();
        names.sort_unstable();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}

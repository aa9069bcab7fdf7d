//! Every rule option: one file for each family, and one line in its table for each keyword.

mod keyword;
mod reference;
mod requires;

pub(crate) use http::check_contents;
pub(crate) use keyword::{Keyword, Kind};
pub(crate) use pcre::names_buffer as pcre_names_buffer;
pub use reference::keyword_table;
pub(crate) use threshold::ThresholdParts;

use crate::Dialect::{Snort3, Suricata};
use crate::draft::{Draft, KeywordTable};
use crate::syntax::value::{Ends, comparison, end_of, first_word};
use crate::syntax::{Fault, Result, shorten};
use crate::{AppProto, Buffer, Cause, HeaderField, HeaderTest, Step};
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
    transforms,
    header,
    flow,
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
    snmp,
    kerberos,
    ldap,
    ike,
    nfs,
    mqtt,
}

/// Keywords of Suricata and Snort that the sensor does not have. A name that ends in `.` or `_` is a prefix.
const UNSUPPORTED: &str = "\
    appids bypass cip_ config cvs datarep decode-event dhcp. dnp3. dnp3_ enable engine-event enip. enip_ entropy \
    file.magic file_meta file_type filemagic filemd5 filesha1 filesha256 filesize filestore flowvar frame geoip gtp_ \
    http2.size_update http_num_cookies http_num_headers http_num_trailers http_param http_raw_body http_trailer \
    http_true_ip http_version_match iec104_ iprep js_data ldap. logto lua luajit md5 modbus modbus_ nfq_set_mark \
    pgsql. pktvar protected_content react replace resp rfb. rpc s7commplus_ sd_pattern session sha256 sha512 so soid \
    stream-event stream_reassemble tls.store tls_cert_expired tls_cert_valid vba_data websocket.";

/// Adds an option to the rule.
pub(crate) fn apply<'a>(keyword: &Keyword, draft: &mut Draft<'a>, value: Option<&'a str>) -> Result {
    let given = value.unwrap_or(end_of(draft.option));
    match (&keyword.kind, given) {
        (Kind::Optional(read), _) => read(draft, given),
        (Kind::Value(_) | Kind::Number(_) | Kind::Field(..), "") => Err(Fault::expected("a value", given)),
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
        (&Kind::Named(protocol, direction), "") => {
            let selected = draft.select_named(keyword.names[0]);
            selected.and(draft.require_protocol(protocol)).and(draft.require_direction(direction))
        }
        (Kind::Transform(transform), "") => draft.transform(transform.clone()),
        _ => Err(Fault::expected("no value", given)),
    }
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
        all().find_map(|keyword| match keyword.kind {
            Kind::Named(protocol, _) => Some(protocol).filter(|protocol| protocol.eq_ignore_ascii_case(name)),
            _ => None,
        })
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

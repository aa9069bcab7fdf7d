//! Every rule option: one file for each family, and one line in its table for each keyword.

mod bytes;
mod content;
mod dataset;
mod files;
mod flow;
mod header;
mod http;
mod meta;
mod mqtt;
mod pcre;
mod probes;
mod requires;
mod rpc;
mod services;
mod state;
mod table;
mod threshold;
mod tls;
mod transforms;

pub(crate) use files::FILE_CARRIERS;
pub(crate) use http::check_contents;
pub(crate) use pcre::names_buffer as pcre_names_buffer;
pub use table::keyword_table;
pub(crate) use threshold::ThresholdParts;

use crate::Dialect::{self, Snort2, Snort3, Suricata};
use crate::parse::value::{Ends, comparison, end_of};
use crate::parse::{Draft, Fault, Result, shorten};
use crate::{AppProto, Buffer, Cause, HeaderField, HeaderTest, Step, Transform};
use std::sync::LazyLock;

/// Keywords that belong together.
struct Family {
    title: &'static str,
    /// The protocols that have the family's buffers; none if that is any.
    apps: &'static [AppProto],
    keywords: &'static [Keyword],
}

const FAMILIES: &[Family] = &[
    meta::FAMILY,
    content::FAMILY,
    pcre::FAMILY,
    bytes::FAMILY,
    probes::FAMILY,
    dataset::FAMILY,
    transforms::FAMILY,
    header::FAMILY,
    flow::FAMILY,
    state::FAMILY,
    threshold::FAMILY,
    http::FAMILY,
    http::HTTP2,
    files::FAMILY,
    tls::FAMILY,
    tls::FINGERPRINTS,
    tls::QUIC,
    services::DNS,
    services::SSH,
    services::FTP,
    rpc::SMB,
    rpc::DCERPC,
    services::SIP,
    services::SNMP,
    services::KERBEROS,
    services::IKE,
    services::NFS,
    mqtt::FAMILY,
];

/// Keywords of Suricata and Snort that the sensor does not have. A name that ends in `.` or `_` is a prefix.
const UNSUPPORTED: &str = "\
    appids bypass cip_ config cvs datarep decode-event dhcp. dnp3. dnp3_ enable engine-event enip. enip_ entropy \
    file.magic file_meta file_type filemagic filemd5 filesha1 filesha256 filesize filestore flowvar frame geoip gtp_ \
    http2.size_update http_num_cookies http_num_headers http_num_trailers http_param http_raw_body http_trailer \
    http_true_ip http_version_match iec104_ iprep js_data ldap. logto lua luajit md5 modbus modbus_ nfq_set_mark \
    pgsql. pktvar protected_content react replace resp rfb. rpc s7commplus_ sd_pattern session sha256 sha512 so soid \
    stream-event stream_reassemble tls.store tls_cert_expired tls_cert_valid vba_data websocket.";

pub(crate) struct Keyword {
    /// Its spellings, the preferred one first. Only Suricata has those with a dot.
    pub(crate) names: &'static [&'static str],
    pub(crate) kind: Kind,
    pub(crate) dialects: &'static [Dialect],
    summary: &'static str,
}

pub(crate) enum Kind {
    /// It takes no value.
    Flag(fn(&mut Draft) -> Result),
    Value(for<'a> fn(&mut Draft<'a>, &'a str) -> Result),
    /// A missing value is passed as an empty one.
    Optional(for<'a> fn(&mut Draft<'a>, &'a str) -> Result),
    /// Selects the buffer of the matches that follow.
    Sticky(Buffer),
    /// Moves the content before it into the buffer. In Snort 3 it is sticky.
    Modifier(Buffer),
    /// Compares a buffer that holds a number.
    Number(Buffer),
    /// Compares a header field whose largest value is given.
    Field(HeaderField, u32),
    Transform(Transform),
}

const fn keyword(names: &'static [&'static str], kind: Kind, summary: &'static str) -> Keyword {
    Keyword { names, kind, dialects: &[Suricata, Snort2, Snort3], summary }
}

impl Keyword {
    const fn only(mut self, dialects: &'static [Dialect]) -> Keyword {
        self.dialects = dialects;
        self
    }

    const fn not_snort3(self) -> Keyword {
        self.only(&[Suricata, Snort2])
    }

    pub(crate) fn apply<'a>(&self, draft: &mut Draft<'a>, value: Option<&'a str>) -> Result {
        let given = value.unwrap_or(end_of(draft.option));
        match (&self.kind, given) {
            (Kind::Optional(read), _) => read(draft, given),
            (Kind::Value(_) | Kind::Number(_) | Kind::Field(..), "") => Err(Fault::expected("a value", given)),
            (Kind::Value(read), _) => read(draft, given),
            (&Kind::Number(buffer), _) => {
                draft.test(buffer, Step::Number(vec![comparison(given, u64::MAX, Ends::Excluded)?]))
            }
            (&Kind::Field(field, max), _) => {
                let ends = if field == HeaderField::Ttl && draft.dialect() != Suricata {
                    Ends::Included
                } else {
                    Ends::Excluded
                };
                draft.rule.header_tests.push(HeaderTest::Field(field, comparison(given, max.into(), ends)?));
                Ok(())
            }
            (&Kind::Modifier(buffer), _) if draft.dialect() == Snort3 => http::select_part(draft, buffer, given),
            (&Kind::Modifier(buffer), "") => draft.move_content(buffer),
            (Kind::Flag(read), "") => read(draft),
            (&Kind::Sticky(buffer), "") => draft.select(buffer),
            (Kind::Transform(transform), "") => draft.transform(transform.clone()),
            _ => Err(Fault::expected("no value", given)),
        }
    }

    fn buffer(&self) -> Option<Buffer> {
        match self.kind {
            Kind::Sticky(buffer) | Kind::Modifier(buffer) | Kind::Number(buffer) => Some(buffer),
            _ => None,
        }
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
pub(crate) fn unknown(name: &str) -> Box<Fault> {
    let covers = |entry: &str| entry == name || (entry.ends_with(['.', '_']) && name.starts_with(entry));
    if UNSUPPORTED.split(' ').any(covers) {
        return Fault::new(Cause::Unsupported, name, format!("the keyword `{}` is not supported", shorten(name)));
    }
    let (word, rest) = crate::parse::value::first_word(name);
    if !rest.is_empty() && find(word).is_some() {
        return Fault::new(Cause::Syntax, rest, format!("`:` or `;` is missing after `{word}`"));
    }
    let fault = Fault::new(Cause::UnknownKeyword, name, format!("unknown keyword `{}`", shorten(name)));
    fault.suggest(name, all().flat_map(|keyword| keyword.names).copied())
}

/// The protocols that have `buffer`: those of the family whose table names it. None means any.
pub(crate) fn apps_with(buffer: Buffer) -> &'static [AppProto] {
    static APPS: LazyLock<Vec<&[AppProto]>> = LazyLock::new(|| {
        let family = |buffer| FAMILIES.iter().find(|family| family.keywords.iter().any(|k| k.buffer() == Some(buffer)));
        Buffer::ALL.iter().map(|&buffer| family(buffer).map_or(&[][..], |family| family.apps)).collect()
    });
    APPS[buffer as usize]
}

/// Whether one message can have several values of `buffer`, so that two searches may match in different ones.
pub(crate) fn has_several_values(buffer: Buffer) -> bool {
    use Buffer::*;
    matches!(buffer, DnsQuery | FileData | FileName | TlsCertificate | KerberosClientName | KerberosServerName)
        || matches!(buffer, HttpRequestHeader | HttpResponseHeader | Http2HeaderName)
        || matches!(buffer, MqttSubscribeTopic | MqttUnsubscribeTopic | MqttReasonCode | IkeVendor | IkeChosenAttribute)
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

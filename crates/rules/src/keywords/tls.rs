//! The keywords of TLS.

use super::content::{literal, one_of};
use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Tls;
use crate::Buffer::{self, *};
use crate::draft::Draft;
use crate::syntax::value::{Arguments, Ends, choice, negation, none_of, number, range, relation, unquoted};
use crate::syntax::{Fault, Result};
use crate::{Check, Content, Direction, NumberTest, Step};
use std::time::UNIX_EPOCH;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "TLS", apps: &[Tls], keywords: &[
    keyword(&["tls.sni", "tls_sni"], Sticky(TlsSni), "The server name that the client asks for."),
    keyword(&["tls.version", "ssl_version"], Value(version),
        "A list of `[!]1.2` or `[!]tls1.2`, `sslv2`, `sslv3` and so on."),
    keyword(&["ssl_state"], Value(state), "A list of `[!]client_hello`, `server_hello`, `client_keyx`, `server_keyx`."),
    keyword(&["tls.random"], Sticky(TlsRandom), "A hello's 32 random bytes."),
    keyword(&["tls.random_time"], Sticky(TlsRandomTime), "The first 4 of them."),
    keyword(&["tls.random_bytes"], Sticky(TlsRandomBytes), "The other 28."),
    keyword(&["tls.certs"], Sticky(TlsCertificate), "Each certificate of the chain, in DER."),
    keyword(&["tls.cert_chain_len"], Number(TlsChainLength), "How many there are."),
    keyword(&["tls.cert_subject", "tls_cert_subject"], Sticky(TlsSubject), "The first certificate's subject."),
    keyword(&["tls.cert_issuer", "tls_cert_issuer"], Sticky(TlsIssuer), "Its issuer."),
    keyword(&["tls.cert_serial", "tls_cert_serial"], Sticky(TlsSerial), "Its serial number, in hex with colons."),
    keyword(&["tls.cert_fingerprint", "tls_cert_fingerprint"], Sticky(TlsFingerprint),
        "Its SHA-1, in hex with colons."),
    keyword(&["tls.subject"], Value(|d, text| has(d, text, TlsSubject)), "`[!]\"text\"`: the subject has this text."),
    keyword(&["tls.issuerdn"], Value(|d, text| has(d, text, TlsIssuer)), "The same for the issuer."),
    keyword(&["tls.fingerprint"], Value(|d, text| has(d, text, TlsFingerprint)),
        "The same for the SHA-1, in any case."),
    keyword(&["tls_cert_notbefore"], Value(|d, text| validity(d, text, TlsNotBefore)),
        "A comparison with a date, such as \
        `>2024` or `<2024-06-01T12:00`, or with seconds since 1970."),
    keyword(&["tls_cert_notafter"], Value(|d, text| validity(d, text, TlsNotAfter)),
        "The same for the end of validity."),
    keyword(&["tls_cert_expired"], Flag(|d| has_passed(d, TlsNotAfter, true)), "The first certificate had expired when it was sent."),
    keyword(&["tls_cert_valid"], Flag(|d| has_passed(d, TlsNotBefore, true).and(has_passed(d, TlsNotAfter, false))), "It was valid then."),
    keyword(&["tls.subjectaltname"], Named("tls", Some(Direction::ToClient)), "Each of its alternative names."),
    keyword(&["tls.alpn"], Named("tls", None), "Each application protocol that a hello names."),
    keyword(&["tls.store", "tls_store"], Flag(store), "Keeps the chain of certificates."),
]};

#[rustfmt::skip]
const VERSIONS: &[(&str, u64)] = &[
    ("sslv2", 0x200), ("sslv3", 0x300), ("tls1.0", 0x301), ("tls1.1", 0x302), ("tls1.2", 0x303), ("tls1.3", 0x304),
    ("1.0", 0x301), ("1.1", 0x302), ("1.2", 0x303), ("1.3", 0x304),
];

const STATES: &[&str] = &["client_hello", "server_hello", "client_keyx", "server_keyx", "unknown"];

/// The version is one of those listed, or with `!` none of them.
fn version(draft: &mut Draft, text: &str) -> Result {
    let (mut wanted, mut steps) = (Vec::new(), Vec::new());
    for argument in Arguments::new(unquoted(text)) {
        let (negated, word) = negation(argument);
        // As in Suricata, a list that starts with a negation has only those.
        let negated = negated || !steps.is_empty() && wanted.is_empty();
        let value = if word.starts_with("0x") { number::<u16>(word)?.into() } else { choice(word, VERSIONS)? };
        match negated {
            true => steps.push(Step::Number(vec![NumberTest { negated, ..NumberTest::equal(value) }])),
            false => wanted.push(NumberTest::equal(value)),
        }
    }
    steps.extend((!wanted.is_empty()).then_some(Step::Number(wanted)));
    draft.require_apps(FAMILY.apps)?;
    draft.test_apart(TlsVersion, steps)
}

fn state(draft: &mut Draft, text: &str) -> Result {
    let mut lists = [Vec::new(), Vec::new()];
    for (negated, word) in text.split([',', '|']).map(|item| negation(item.trim_ascii())) {
        lists[usize::from(negated)]
            .push(*STATES.iter().find(|&&state| state == word).ok_or_else(|| none_of(word, STATES))?);
    }
    let steps = lists.iter().zip([false, true]).filter(|(words, _)| !words.is_empty());
    draft.require_apps(FAMILY.apps)?;
    draft.test_apart(TlsState, steps.map(|(words, negated)| one_of(words, negated)).collect())
}

fn has(draft: &mut Draft, text: &str, buffer: Buffer) -> Result {
    let content = Content { nocase: buffer == TlsFingerprint, ..literal(draft, text)? };
    draft.test(buffer, Step::Content(content))
}

fn validity(draft: &mut Draft, text: &str, buffer: Buffer) -> Result {
    let test = match text.split_once("<>") {
        Some((from, to)) => range(text, date(from.trim_ascii())?, date(to.trim_ascii())?, Ends::Included)?,
        None => relation(text, date)?,
    };
    draft.require_apps(FAMILY.apps)?;
    draft.test(buffer, Step::Number(vec![test]))
}

/// Seconds since 1970, from a number of them or from any leading part of a UTC date and time.
fn date(text: &str) -> Result<u64> {
    if text.len() > 4 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return number(text);
    }
    let whole = format!("{text}{}", "1970-01-01T00:00:00".get(text.len().max(4)..).unwrap_or_default());
    let since = humantime::parse_rfc3339_weak(&whole).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since.map(|since| since.as_secs()).ok_or_else(|| Fault::expected("a date from 1970 on", text))
}

fn has_passed(draft: &mut Draft, buffer: Buffer, wanted: bool) -> Result {
    draft.require_apps(FAMILY.apps)?;
    draft.test_apart(buffer, Vec::new())?;
    if let Some(search) = draft.last_search() {
        search.checks.push(Check::HasPassed(wanted));
    }
    Ok(())
}

fn store(draft: &mut Draft) -> Result {
    draft.extension.stores_certificates = true;
    draft.test_apart(TlsChainLength, Vec::new())
}

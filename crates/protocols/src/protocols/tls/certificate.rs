//! X.509 certificates (RFC 5280): the few fields that rules test, read in place and without validation.

use std::borrow::Cow;
use std::net::IpAddr;

use sha1::{Digest, Sha1};
use weir_rules::Direction::ToClient;
use weir_rules::{Buffer, Direction};

use crate::Transaction;
use crate::formats::der::{self, Der};
use crate::formats::reader::Reader;
use crate::formats::text::{self, push_hex};
use crate::log::Members;

/// The names of attributes, by their encoded object identifiers.
const ATTRIBUTES: &[(&[u8], &str)] = &[
    (b"\x55\x04\x03", "CN"),
    (b"\x55\x04\x04", "surname"),
    (b"\x55\x04\x05", "serialNumber"),
    (b"\x55\x04\x06", "C"),
    (b"\x55\x04\x07", "L"),
    (b"\x55\x04\x08", "ST"),
    (b"\x55\x04\x09", "streetAddress"),
    (b"\x55\x04\x0a", "O"),
    (b"\x55\x04\x0b", "OU"),
    (b"\x55\x04\x0c", "title"),
    (b"\x55\x04\x0d", "description"),
    (b"\x55\x04\x0f", "businessCategory"),
    (b"\x55\x04\x10", "postalAddress"),
    (b"\x55\x04\x11", "postalCode"),
    (b"\x55\x04\x29", "name"),
    (b"\x55\x04\x2a", "givenName"),
    (b"\x55\x04\x2b", "initials"),
    (b"\x55\x04\x2c", "generationQualifier"),
    (b"\x55\x04\x2d", "uniqueIdentifier"),
    (b"\x55\x04\x2e", "dnQualifier"),
    (b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x01", "Email"),
    (b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x02", "unstructuredName"),
    (b"\x09\x92\x26\x89\x93\xf2\x2c\x64\x01\x01", "uid"),
    (b"\x09\x92\x26\x89\x93\xf2\x2c\x64\x01\x19", "DC"),
    (b"\x2b\x06\x01\x04\x01\x82\x37\x3c\x02\x01\x01", "msJurisdictionLocality"),
    (b"\x2b\x06\x01\x04\x01\x82\x37\x3c\x02\x01\x02", "msJurisdictionStateOrProvince"),
    (b"\x2b\x06\x01\x04\x01\x82\x37\x3c\x02\x01\x03", "msJurisdictionCountry"),
];

const UTC_TIME: u8 = 0x17;
/// UTF8String, NumericString, PrintableString, TeletexString, IA5String and the like.
const TEXT_TAGS: [u8; 9] = [0x0c, 0x12, 0x13, 0x14, 0x15, 0x16, 0x19, 0x1a, 0x1b];

/// The notes that keep the chain of each side.
const NOTES: [&str; 2] = ["client certificate", "server certificate"];

struct Certificate<'a> {
    serial: &'a [u8],
    issuer: Der<'a>,
    subject: Der<'a>,
    /// Not before, and not after.
    validity: [Option<Time>; 2],
    /// The fields after the subject.
    rest: Der<'a>,
}

/// The object identifier of the alternative names.
const ALTERNATIVE_NAMES: &[u8] = b"\x55\x1d\x11";
/// Further names of one certificate are left out.
const MAX_NAMES: usize = 4096;

impl<'a> Certificate<'a> {
    /// A fault is given as its event.
    fn parse(encoded: &'a [u8]) -> Result<Self, &'static str> {
        let mut fields =
            Der(encoded).expect(der::SEQUENCE).and_then(|mut it| it.expect(der::SEQUENCE)).ok_or(match encoded {
                [der::SEQUENCE, 0..0x80, der::SEQUENCE, 0x80..=0xff, ..] | [der::SEQUENCE, 0x80..=0xff, ..] => {
                    "tls.certificate_invalid_length"
                }
                _ => "tls.certificate_invalid_der",
            })?;
        if fields.expect(0xa0).is_some_and(|mut version| version.integer().is_none()) {
            return Err("tls.certificate_invalid_version");
        }
        let serial = fields.expect(der::INTEGER).ok_or("tls.certificate_invalid_serial")?.0;
        fields.expect(der::SEQUENCE).ok_or("tls.certificate_invalid_algorithmidentifier")?;
        let issuer = fields.expect(der::SEQUENCE).ok_or("tls.certificate_invalid_issuer")?;
        let mut validity =
            fields.expect(der::SEQUENCE).into_iter().flatten().map(|(tag, time)| Time::parse(tag, time.0));
        let validity = validity.next().zip(validity.next()).ok_or("tls.certificate_invalid_validity")?.into();
        let subject = fields.expect(der::SEQUENCE).ok_or("tls.certificate_invalid_subject")?;
        Ok(Certificate { serial, issuer, subject, validity, rest: fields })
    }

    /// Its mail addresses, host names, URIs and addresses (section 4.2.1.6).
    fn alternative_names(&self) -> impl Iterator<Item = Cow<'a, [u8]>> + use<'a> {
        let extensions = { self.rest }.find(|field| field.0 == 0xa3).and_then(|(_, mut it)| it.expect(der::SEQUENCE));
        let names = extensions.into_iter().flatten().find_map(|(_, mut extension)| {
            extension.expect(der::OID).filter(|kind| kind.0 == ALTERNATIVE_NAMES)?;
            extension.last()?.1.expect(der::SEQUENCE)
        });
        names.into_iter().flatten().filter_map(|(tag, name)| match tag {
            0x81 | 0x82 | 0x86 => Some(name.0.into()),
            0x87 => {
                let address =
                    <[u8; 4]>::try_from(name.0).map(IpAddr::from).or(<[u8; 16]>::try_from(name.0).map(IpAddr::from));
                Some(address.ok()?.to_string().into_bytes().into())
            }
            _ => None,
        })
    }
}

impl Transaction {
    /// The certificates that one side of a TLS handshake sent, in DER, its own first.
    pub fn certificates(&self, direction: Direction) -> impl Iterator<Item = &[u8]> {
        let mut reader = Reader(self.noted(NOTES[direction as usize]).unwrap_or_default());
        std::iter::from_fn(move || reader.prefixed(3))
    }
}

pub(super) fn is_present(transaction: &Transaction) -> bool {
    transaction.certificates(ToClient).next().and_then(serial).is_some()
}

/// The serial number of a certificate.
pub(in crate::protocols) fn serial(encoded: &[u8]) -> Option<&[u8]> {
    Some(Certificate::parse(encoded).ok()?.serial)
}

/// Adds the buffers of a Certificate message. Names, numbers and dates are those of the first one of the chain.
pub(super) fn add_chain(transaction: &mut Transaction, direction: Direction, mut message: Reader) -> Option<()> {
    let all = message.prefixed(3);
    transaction.event_if(!all.is_some_and(|all| Reader(all).is_list(3)), direction, "tls.certificate_invalid_length");

    let all = all?;
    let mut chain = Reader(all);
    let Some(first) = chain.prefixed(3) else {
        return all.is_empty().then_some(());
    };
    let span = transaction.store(all);
    transaction.note_span(NOTES[direction as usize], span);
    transaction.add_span(Buffer::TlsCertificate, direction, span.locate(all, first));
    let mut length = 1u64;
    while let Some(other) = chain.prefixed(3) {
        transaction.add_span(Buffer::TlsCertificate, direction, span.locate(all, other));
        length += 1;
    }
    transaction.add(Buffer::TlsChainLength, direction, &length.to_be_bytes());
    transaction.add_with(Buffer::TlsFingerprint, direction, |out| push_fingerprint(out, first));
    let certificate = Certificate::parse(first).inspect_err(|event| transaction.event(direction, event)).ok()?;
    transaction.event_if(certificate.validity.iter().any(Option::is_none), direction, "tls.certificate_invalid_date");
    if transaction.wants_named || transaction.wants(Buffer::Event) {
        for (index, name) in certificate.alternative_names().take(MAX_NAMES + 1).enumerate() {
            transaction.named("tls.subjectaltname", direction, &name);
            transaction.event_if(index == MAX_NAMES, direction, "tls.too_many_subject_alternative_names");
        }
    }
    transaction.add_with(Buffer::TlsSubject, direction, |out| push_name(out, certificate.subject));
    transaction.add_with(Buffer::TlsIssuer, direction, |out| push_name(out, certificate.issuer));
    transaction.add_with(Buffer::TlsSerial, direction, |out| push_serial(out, certificate.serial));
    for (buffer, time) in [Buffer::TlsNotBefore, Buffer::TlsNotAfter].into_iter().zip(certificate.validity) {
        if let Some(time) = time {
            transaction.add(buffer, direction, &time.seconds().to_be_bytes());
        }
    }
    Some(())
}

/// Adds those members of one side's first certificate that it `wants`, by their names in `custom`.
pub(super) fn describe(m: &mut Members, transaction: &Transaction, direction: Direction, wants: &dyn Fn(&str) -> bool) {
    let Some(encoded) = transaction.certificates(direction).next() else { return };
    let Ok(certificate) = Certificate::parse(encoded) else { return };
    let mut written = |option, name, write: &dyn Fn(&mut Vec<u8>)| {
        if wants(option) {
            m.written(name, write)
        }
    };
    written("subject", "subject", &|out| push_name(out, certificate.subject));
    written("issuer", "issuerdn", &|out| push_name(out, certificate.issuer));
    written("serial", "serial", &|out| push_serial(out, certificate.serial));
    written("fingerprint", "fingerprint", &|out| push_fingerprint(out, encoded));
    if direction == ToClient && wants("subjectaltname") {
        m.texts("subjectaltname", certificate.alternative_names().take(MAX_NAMES));
    }
    for ((option, name), time) in
        [("not_before", "notbefore"), ("not_after", "notafter")].into_iter().zip(certificate.validity)
    {
        if let Some(Time([year, month, day, hour, minute, second])) = time.filter(|_| wants(option)) {
            m.display(name, format_args!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}"));
        }
    }
    if wants("certificate") {
        m.base64("certificate", encoded);
    }
    if wants("chain") {
        m.list("chain", transaction.certificates(direction), |m, encoded| m.base64("", encoded));
    }
}

fn push_fingerprint(out: &mut Vec<u8>, encoded: &[u8]) {
    push_hex(out, &Sha1::digest(encoded), b":");
}

fn push_upper_hex(out: &mut Vec<u8>, bytes: &[u8], separator: &[u8]) {
    let start = out.len();
    push_hex(out, bytes, separator);
    out[start..].make_ascii_uppercase();
}

fn push_serial(out: &mut Vec<u8>, serial: &[u8]) {
    push_upper_hex(out, serial, b":");
}

/// Appends a name such as `C=US, O=Example, CN=example.com`.
fn push_name(out: &mut Vec<u8>, name: Der) {
    for (index, (_, set)) in name.take_while(|&(tag, _)| tag == der::SET).enumerate() {
        for (member, (_, mut attribute)) in set.enumerate() {
            let (Some(kind), Some((tag, value))) = (attribute.expect(der::OID), attribute.next()) else { return };
            out.extend_from_slice(match (index, member) {
                (0, 0) => b"",
                (_, 0) => b", ",
                _ => b" + ",
            });
            match ATTRIBUTES.iter().find(|(known, _)| *known == kind.0) {
                Some((_, name)) => out.extend_from_slice(name.as_bytes()),
                None => {
                    out.extend_from_slice(b"OID(");
                    der::push_identifier(out, kind.0);
                    out.push(b')');
                }
            }
            out.push(b'=');
            if TEXT_TAGS.contains(&tag) { out.extend_from_slice(value.0) } else { push_upper_hex(out, value.0, b"") }
        }
    }
}

/// Year, month, day, hour, minute and second, in UTC.
#[derive(Clone, Copy)]
struct Time([u64; 6]);

impl Time {
    fn parse(tag: u8, digits: &[u8]) -> Option<Time> {
        let mut pairs = digits.chunks(2).map(|pair| text::number(pair, 10));
        let mut next = || pairs.next().flatten();
        let year = match (tag, next()?) {
            (UTC_TIME, year @ 50..) => 1900 + year,
            (UTC_TIME, year) => 2000 + year,
            (_, century) => century * 100 + next()?,
        };
        Some(Time([year, next()?, next()?, next()?, next()?, next().unwrap_or(0)]))
    }

    /// Seconds since 1970, or 0 for an earlier time.
    fn seconds(self) -> u64 {
        let [year, month, day, hour, minute, second] = self.0.map(|part| part as i64);
        // Counting from March puts the leap day last.
        let (year, month) = if month <= 2 { (year - 1, month + 9) } else { (year, month - 3) };
        let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469;
        (days * 86_400 + hour * 3600 + minute * 60 + second).max(0) as u64
    }
}

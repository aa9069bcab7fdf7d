//! X.509 certificates (RFC 5280): the few fields that rules test, read in place and without validation.

use sha1::{Digest, Sha1};
use weir_rules::Direction::ToClient;
use weir_rules::{Buffer, Direction};

use crate::Transaction;
use crate::formats::der::{self, Der};
use crate::formats::reader::Reader;
use crate::formats::text::{self, push_decimal, push_hex};
use crate::log::{Text, records};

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

const SET: u8 = 0x31;
const UTC_TIME: u8 = 0x17;
/// UTF8String, NumericString, PrintableString, TeletexString, IA5String and the like.
const TEXT_TAGS: [u8; 9] = [0x0c, 0x12, 0x13, 0x14, 0x15, 0x16, 0x19, 0x1a, 0x1b];

/// The notes that keep the first certificate of each side.
const NOTES: [&str; 2] = ["client certificate", "server certificate"];

struct Certificate<'a> {
    serial: &'a [u8],
    issuer: Der<'a>,
    subject: Der<'a>,
    /// Not before, and not after.
    validity: [Option<Time>; 2],
}

impl<'a> Certificate<'a> {
    fn parse(encoded: &'a [u8]) -> Option<Self> {
        let mut fields = Der(encoded).expect(der::SEQUENCE)?.expect(der::SEQUENCE)?;
        let _version = fields.expect(0xa0);
        let serial = fields.expect(der::INTEGER)?.0;
        let _signature = fields.expect(der::SEQUENCE)?;
        let issuer = fields.expect(der::SEQUENCE)?;
        let mut validity = fields.expect(der::SEQUENCE)?.map(|(tag, time)| Time::parse(tag, time.0));
        let validity = [validity.next()?, validity.next()?];
        Some(Certificate { serial, issuer, subject: fields.expect(der::SEQUENCE)?, validity })
    }
}

/// Adds the buffers of a Certificate message. Names, numbers and dates are those of the first one of the chain.
pub(super) fn add_chain(transaction: &mut Transaction, direction: Direction, mut message: Reader) -> Option<()> {
    let mut chain = Reader(message.prefixed(3)?);
    let Some(first) = chain.prefixed(3) else { return Some(()) };
    let span = transaction.store(first);
    transaction.note_span(NOTES[direction as usize], span);
    transaction.add_span(Buffer::TlsCertificate, direction, span);
    let mut length = 1u64;
    while let Some(other) = chain.prefixed(3) {
        transaction.add(Buffer::TlsCertificate, direction, other);
        length += 1;
    }
    transaction.add(Buffer::TlsChainLength, direction, &length.to_be_bytes());
    transaction.add_with(Buffer::TlsFingerprint, direction, |out| push_fingerprint(out, first));
    let certificate = Certificate::parse(first)?;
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

records! {
    pub(super) struct CertificateRecord {
        subject: Text<'static>,
        issuerdn: Text<'static>,
        serial: Text<'static>,
        fingerprint: Text<'static>,
        notbefore: Option<String>,
        notafter: Option<String>,
    }
}

impl CertificateRecord {
    /// The first certificate of the server's chain.
    pub(super) fn of_server(transaction: &Transaction) -> Option<CertificateRecord> {
        let encoded = transaction.noted(NOTES[ToClient as usize])?;
        let certificate = Certificate::parse(encoded)?;
        let iso = |Time([year, month, day, hour, minute, second])| {
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
        };
        let [notbefore, notafter] = certificate.validity.map(|time| time.map(iso));
        Some(CertificateRecord {
            subject: Text::written(|out| push_name(out, certificate.subject)),
            issuerdn: Text::written(|out| push_name(out, certificate.issuer)),
            serial: Text::written(|out| push_serial(out, certificate.serial)),
            fingerprint: Text::written(|out| push_fingerprint(out, encoded)),
            notbefore,
            notafter,
        })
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
    for (index, (_, set)) in name.take_while(|&(tag, _)| tag == SET).enumerate() {
        for (member, (_, mut attribute)) in set.enumerate() {
            let (Some(kind), Some((tag, value))) = (attribute.expect(der::OID), attribute.next()) else { return };
            out.extend_from_slice(match (index, member) {
                (0, 0) => b"",
                (_, 0) => b", ",
                _ => b" + ",
            });
            match ATTRIBUTES.iter().find(|(known, _)| *known == kind.0) {
                Some((_, name)) => out.extend_from_slice(name.as_bytes()),
                None => push_identifier(out, kind.0),
            }
            out.push(b'=');
            if TEXT_TAGS.contains(&tag) { out.extend_from_slice(value.0) } else { push_upper_hex(out, value.0, b"") }
        }
    }
}

/// Appends an object identifier such as `OID(2.5.4.97)` (X.690, section 8.19).
fn push_identifier(out: &mut Vec<u8>, encoded: &[u8]) {
    out.extend_from_slice(b"OID(");
    for (index, arc) in encoded.split_inclusive(|&byte| byte < 0x80).enumerate() {
        let mut arc = arc.iter().fold(0, |arc, &byte| arc << 7 | u64::from(byte & 0x7f));
        if index == 0 {
            let root = (arc / 40).min(2);
            push_decimal(out, root);
            arc -= root * 40;
        }
        out.push(b'.');
        push_decimal(out, arc);
    }
    out.push(b')');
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

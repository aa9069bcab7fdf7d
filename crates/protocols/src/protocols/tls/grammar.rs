//! The strict grammar of TLS's handshake (RFC 5246 and RFC 8446) and of certificates (RFC 5280, section 4.1).
//!
//! What is outside it counts as an [ambiguity](crate::Context::count_ambiguities).

use weir_rules::Direction::{self, ToClient, ToServer};

use super::codes::*;
use super::hello::*;
use crate::formats::asn1::Type::{self, Any, Choice, ListOf, Optional, Primitive, Sequence};
use crate::formats::asn1::{BOOLEAN, INTEGER, OCTETS};
use crate::formats::der::{self, SEQUENCE, SET};
use crate::formats::reader::Reader;
use crate::formats::text;

/// Whether a record of this kind may have this minor version and this length.
pub(super) fn allows_record(kind: u8, minor: u8, length: u64) -> bool {
    minor <= 4 && length <= MAX_RECORD && (kind != CHANGE_CIPHER_SPEC || length == 1) && (kind != ALERT || length >= 2)
}

/// Whether a handshake message of this kind may travel in the clear in this direction.
pub(super) fn allows_message(kind: u8, direction: Direction) -> bool {
    match kind {
        CERTIFICATE => true,
        CLIENT_HELLO | CERTIFICATE_VERIFY | CLIENT_KEY_EXCHANGE => direction == ToServer,
        HELLO_REQUEST | SERVER_HELLO | NEW_SESSION_TICKET => direction == ToClient,
        SERVER_KEY_EXCHANGE | CERTIFICATE_REQUEST | SERVER_HELLO_DONE | CERTIFICATE_STATUS => direction == ToClient,
        _ => false,
    }
}

/// Whether a hello's version exists, and every length is that of what follows it, as far as parsers read its extensions.
pub(super) fn allows_hello(hello: &Hello) -> bool {
    let is_whole = |(kind, data): (u16, &[u8])| match (kind, hello.is_client) {
        (SERVER_NAME, true) => inside(data, 2).and_then(|name| inside(name.strip_prefix(&[0])?, 2)).is_some(),
        (SERVER_NAME, false) => data.is_empty(),
        (SUPPORTED_GROUPS | SIGNATURE_ALGORITHMS, _) => inside(data, 2).is_some_and(is_codes),
        (SUPPORTED_VERSIONS, true) => inside(data, 1).is_some_and(is_codes),
        (SUPPORTED_VERSIONS, false) => data.len() == 2,
        (POINT_FORMATS, _) => inside(data, 1).is_some(),
        (ALPN, _) => inside(data, 2).is_some_and(|names| Reader(names).is_list(1)),
        _ => true,
    };
    hello.is_sound()
        // TLS 1.3 names itself only in an extension.
        && hello.version != 0x0304
        && hello.fills_message
        && hello.session.len() <= 32
        && is_codes(hello.ciphers)
        && hello.extensions().all(is_whole)
}

/// What follows a length of `width` bytes, if it has that length.
fn inside(data: &[u8], width: usize) -> Option<&[u8]> {
    Reader(data).prefixed(width).filter(|inner| width + inner.len() == data.len())
}

fn is_codes(list: &[u8]) -> bool {
    !list.is_empty() && list.len().is_multiple_of(2)
}

/// Whether the body of a Certificate message is a chain, and starts with a certificate. Sensors read no other.
pub(super) fn allows_chain(body: &[u8]) -> bool {
    inside(body, 3)
        .map(Reader)
        .is_some_and(|mut chain| chain.is_list(3) && chain.prefixed(3).is_none_or(|first| X509.allows(first)))
}

const X509: Type = Sequence(SEQUENCE, &[SIGNED_PART, ALGORITHM, BITS]);
const SIGNED_PART: Type = Sequence(
    SEQUENCE,
    &[
        Optional(&Sequence(0xa0, &[Primitive(der::INTEGER, |version| matches!(version, [0..=2]))])),
        INTEGER,
        ALGORITHM,
        NAME,
        Sequence(SEQUENCE, &[TIME, TIME]),
        NAME,
        Sequence(SEQUENCE, &[ALGORITHM, BITS]),
        Optional(&Type::octets(0x81)),
        Optional(&Type::octets(0x82)),
        Optional(&Sequence(0xa3, &[ListOf(SEQUENCE, &Sequence(SEQUENCE, &[OID, Optional(&BOOLEAN), OCTETS]))])),
    ],
);
const ALGORITHM: Type = Sequence(SEQUENCE, &[OID, Optional(&Any)]);
const OID: Type = Primitive(der::OID, |arcs| matches!(arcs, [.., ..0x80]));
/// Keys and signatures are whole bytes.
const BITS: Type = Primitive(0x03, |bits| matches!(bits, [0, ..]));
const NAME: Type = ListOf(SEQUENCE, &ListOf(SET, &Sequence(SEQUENCE, &[OID, NAME_TEXT])));
/// UTF8String, PrintableString, TeletexString and IA5String.
const NAME_TEXT: Type = Choice(&[
    Primitive(0x0c, text::is_printable_utf8),
    Primitive(0x13, is_plain),
    Primitive(0x14, is_plain),
    Primitive(0x16, is_plain),
]);
/// UTCTime and GeneralizedTime.
const TIME: Type = Choice(&[Primitive(0x17, |time| is_time(time, 2)), Primitive(0x18, |time| is_time(time, 4))]);

fn is_plain(name: &[u8]) -> bool {
    name.is_ascii() && text::is_printable(name)
}

fn is_time(time: &[u8], year_digits: usize) -> bool {
    let Some((year, rest)) = time.strip_suffix(b"Z").and_then(|it| it.split_at_checked(year_digits)) else {
        return false;
    };
    let is_within = |(digits, range): (&[u8], std::ops::Range<u64>)| {
        text::number(digits, 10).is_some_and(|number| range.contains(&number))
    };
    year.iter().all(u8::is_ascii_digit)
        && rest.len() == 10
        && rest.chunks(2).zip([1..13, 1..32, 0..24, 0..60, 0..60]).all(is_within)
}

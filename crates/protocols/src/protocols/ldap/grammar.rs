//! The strict grammar of LDAP (RFC 4511, appendix B). What is outside it counts as an
//! [ambiguity](crate::Context::count_ambiguities).

use crate::formats::asn1::Type::{self, Any, Choice, ListOf, Optional, Primitive, Sequence};
use crate::formats::asn1::{BOOLEAN, OCTETS};
use crate::formats::der::{self, SEQUENCE, SET};

/// The messages toward the server, and toward the client.
pub(super) static MESSAGES: [Type; 2] = [
    Sequence(SEQUENCE, &[NUMBER, Choice(&REQUESTS), CONTROLS]),
    Sequence(SEQUENCE, &[NUMBER, Choice(&RESPONSES), CONTROLS]),
];

/// Bind, unbind, search, modify, add, delete, rename, compare, abandon and extended.
static REQUESTS: [Type; 10] = [
    Sequence(0x60, &[NUMBER, TEXT, Choice(&[Type::octets(0x80), Sequence(0xa3, &[TEXT, Optional(&OCTETS)])])]),
    Primitive(0x42, <[u8]>::is_empty),
    Sequence(0x63, &[TEXT, CODE, CODE, NUMBER, NUMBER, BOOLEAN, Choice(&FILTERS), ListOf(SEQUENCE, &TEXT)]),
    Sequence(0x66, &[TEXT, ListOf(SEQUENCE, &Sequence(SEQUENCE, &[CODE, ATTRIBUTE]))]),
    Sequence(0x68, &[TEXT, ListOf(SEQUENCE, &ATTRIBUTE)]),
    Type::text(0x4a),
    Sequence(0x6c, &[TEXT, TEXT, BOOLEAN, Optional(&Type::text(0x80))]),
    Sequence(0x6e, &[TEXT, Sequence(SEQUENCE, ASSERTION)]),
    Primitive(0x50, is_number),
    Sequence(0x77, &[Type::text(0x80), Optional(&Type::octets(0x81))]),
];

/// An entry, a reference, an intermediate response, and the result of each request.
static RESPONSES: [Type; 11] = [
    Sequence(0x64, &[TEXT, ListOf(SEQUENCE, &ATTRIBUTE)]),
    ListOf(0x73, &TEXT),
    Sequence(0x79, &[Optional(&Type::text(0x80)), Optional(&Type::octets(0x81))]),
    Sequence(0x61, &[CODE, TEXT, TEXT, REFERRAL, Optional(&Type::octets(0x87))]),
    Sequence(0x65, RESULT),
    Sequence(0x67, RESULT),
    Sequence(0x69, RESULT),
    Sequence(0x6b, RESULT),
    Sequence(0x6d, RESULT),
    Sequence(0x6f, RESULT),
    Sequence(0x78, &[CODE, TEXT, TEXT, REFERRAL, Optional(&Type::text(0x8a)), Optional(&Type::octets(0x8b))]),
];

/// And, or, not, equal, substrings, greater, less, present, approximate and extensible.
static FILTERS: [Type; 10] = [
    ListOf(0xa0, &Choice(&FILTERS)),
    ListOf(0xa1, &Choice(&FILTERS)),
    Sequence(0xa2, &[Choice(&FILTERS)]),
    Sequence(0xa3, ASSERTION),
    Sequence(0xa4, &[TEXT, ListOf(SEQUENCE, &Choice(&[Type::octets(0x80), Type::octets(0x81), Type::octets(0x82)]))]),
    Sequence(0xa5, ASSERTION),
    Sequence(0xa6, ASSERTION),
    Type::text(0x87),
    Sequence(0xa8, ASSERTION),
    ListOf(0xa9, &Any),
];

const TEXT: Type = Type::text(der::OCTET_STRING);
const NUMBER: Type = Primitive(der::INTEGER, is_number);
const CODE: Type = Primitive(0x0a, is_number);
const ASSERTION: &[Type] = &[TEXT, OCTETS];
const ATTRIBUTE: Type = Sequence(SEQUENCE, &[TEXT, ListOf(SET, &OCTETS)]);
const REFERRAL: Type = Optional(&ListOf(0xa3, &TEXT));
const RESULT: &[Type] = &[CODE, TEXT, TEXT, REFERRAL];
const CONTROLS: Type = Optional(&ListOf(0xa0, &Sequence(SEQUENCE, &[TEXT, Optional(&BOOLEAN), Optional(&OCTETS)])));

/// From 0 to 2^31 - 1.
fn is_number(digits: &[u8]) -> bool {
    matches!(digits, [..0x80, rest @ ..] if rest.len() < 4)
}

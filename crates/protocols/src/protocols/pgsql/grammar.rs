//! The strict grammar of the messages that open a connection, by which sensors recognise it. What is outside it counts
//! as an [ambiguity](crate::Context::count_ambiguities).

use super::codes::{CANCEL_REQUEST, GSS_REQUEST, SSL_REQUEST};
use crate::formats::text;
use crate::parser::prelude::*;

const MECHANISMS: [&[u8]; 3] = [b"SCRAM-SHA-256", b"SCRAM-SHA-256-PLUS", b"OAUTHBEARER"];

/// Whether a message of this kind may have this body. A client's first messages are of kind 0.
pub(super) fn allows(direction: Direction, kind: u8, body: &[u8]) -> bool {
    match (direction, kind, body) {
        (ToServer, 0, [0, 3, 0, _, parameters @ ..]) => strings(parameters)
            .is_some_and(|all| all.clone().count().is_multiple_of(2) && all.step_by(2).any(|name| name == b"user")),
        (ToServer, 0, _) => {
            body == SSL_REQUEST || body == GSS_REQUEST || body.len() == 12 && body[..4] == CANCEL_REQUEST
        }
        // Authentication: SASL, a salt for MD5, the steps of an exchange, and those that have no data.
        (ToClient, b'R', [0, 0, 0, 10, names @ ..]) => {
            strings(names).is_some_and(|mut names| names.all(|name| MECHANISMS.contains(&name)))
        }
        (ToClient, b'R', [0, 0, 0, 5, _, _, _, _] | [0, 0, 0, 8 | 11 | 12, ..] | [0, 0, 0, 0 | 2 | 3 | 7 | 9]) => true,
        (ToClient, b'R' | 0, _) => false,
        _ => true,
    }
}

/// The strings of a list, if each is printable and ends in a zero, and a further zero ends the list.
fn strings(list: &[u8]) -> Option<impl Iterator<Item = &[u8]> + Clone> {
    let all = list.strip_suffix(b"\0\0")?.split(|&byte| byte == 0);
    all.clone().all(text::is_printable_utf8).then_some(all)
}

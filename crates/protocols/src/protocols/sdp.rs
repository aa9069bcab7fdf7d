//! Session descriptions (RFC 8866), which SIP carries.

use crate::formats::text::chomp;
use crate::parser::prelude::*;

/// Each kind of line about the whole session: its letter, its buffer, and its name in logs if there is only one.
#[rustfmt::skip]
const SESSION: [(u8, &str, &str); 13] = [
    (b'o', "sdp.origin", "origin"), (b's', "sdp.session_name", "session_name"), (b'i', "sdp.session_info", "session_info"),
    (b'u', "sdp.uri", "uri"), (b'e', "sdp.email", "email"), (b'p', "sdp.phone_number", "phone_number"),
    (b'c', "sdp.connection_data", "connection_data"), (b'z', "sdp.timezone", "timezone"),
    (b'k', "sdp.encryption_key", "encryption_key"), (b'b', "sdp.bandwidth", ""), (b't', "sdp.time", ""),
    (b'r', "sdp.repeat_time", ""), (b'a', "sdp.attribute", ""),
];

/// The same for the lines about one medium.
#[rustfmt::skip]
const MEDIA: [(u8, &str, &str); 6] = [
    (b'm', "sdp.media.media", "media"), (b'i', "sdp.media.media_info", "media_info"),
    (b'c', "sdp.media.connection_data", "connection_data"), (b'k', "sdp.media.encryption_key", "encryption_key"),
    (b'b', "sdp.bandwidth", ""), (b'a', "sdp.attribute", ""),
];

pub(super) fn is_description(body: &[u8]) -> bool {
    body.starts_with(b"v=0")
}

fn lines(body: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let lines = body.split(|&byte| byte == b'\n').take_while(move |_| is_description(body));
    lines.filter_map(|line| if let [letter, b'=', value @ ..] = chomp(line) { Some((*letter, value)) } else { None })
}

pub(super) fn add(transaction: &mut Transaction, direction: Direction, body: &[u8]) {
    let mut table = &SESSION[..];
    for (letter, value) in lines(body) {
        if letter == b'm' {
            table = &MEDIA;
        }
        if let Some(entry) = table.iter().find(|entry| entry.0 == letter) {
            transaction.named(entry.1, direction, value);
        }
    }
}

pub(super) fn describe(members: &mut Members, body: &[u8]) {
    let lines: Vec<_> = lines(body).collect();
    let mut parts = lines.chunk_by(|_, next| next.0 != b'm');
    let Some(session) = parts.next() else { return };
    let part = |m: &mut Members, lines: &[(u8, &[u8])], table: &[(u8, &str, &'static str)]| {
        let values = |letter| lines.iter().filter(move |line| line.0 == letter).map(|line| line.1);
        for &(letter, _, name) in table.iter().filter(|entry| !entry.2.is_empty()) {
            m.maybe(name, values(letter).next());
        }
        m.texts("bandwidths", values(b'b'));
        m.texts("attributes", values(b'a'));
    };
    members.object("sdp", |m| {
        part(m, session, &SESSION);
        m.objects(
            "time_descriptions",
            session.chunk_by(|_, next| next.0 == b'r').filter(|lines| lines[0].0 == b't'),
            |m, lines| {
                m.text("time", lines[0].1);
                m.maybe("repeat_time", lines.get(1).map(|line| line.1));
            },
        );
        m.objects("media_descriptions", parts, |m, lines| part(m, lines, &MEDIA));
    });
}

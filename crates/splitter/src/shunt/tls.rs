//! What TLS must look like (RFC 5246 §6.2 and §7.4, RFC 8446 §4.1 and §5.1).

use super::stream::Phase;

pub(super) const HEADER_LEN: usize = 5;
const MAX_RECORD: u16 = (1 << 14) + 2048;

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;

/// Checks that a direction's first segment starts with a well-formed hello, and gives the length of that record.
pub(super) fn hello(payload: &[u8], client: bool) -> Option<(Phase, u32)> {
    let [HANDSHAKE, 3, 0..=4, high, low, kind, 0, message_high, message_low, 3, 0..=4, ..] = *payload else {
        return None;
    };
    let record_len = u16::from_be_bytes([high, low]);
    let message_len = usize::from(u16::from_be_bytes([message_high, message_low]));
    if kind != if client { 1 } else { 2 } || record_len > MAX_RECORD || message_len + 4 > record_len.into() {
        return None;
    }
    let body = &payload[HEADER_LEN + 4..];
    let byte = |at: usize| body.get(at).copied().map(usize::from);
    let word = |at: usize| Some(byte(at)? << 8 | byte(at + 1)?);
    // The version and the random value, then the session id.
    let mut at = 35 + byte(34).filter(|len| *len <= 32)?;
    if client {
        at += 2 + word(at).filter(|len| *len > 0 && len % 2 == 0)?;
        at += 1 + byte(at).filter(|len| *len > 0)?;
    } else {
        at += 3;
    }
    // Extensions are optional, and fill the message if they are there.
    (at == message_len || at + 2 + word(at)? == message_len)
        .then_some((Phase::Hello, u32::from(record_len) + HEADER_LEN as u32))
}

/// The phase after the record with this header, and the length of its body. A heartbeat counts as malformed: sensors
/// inspect those even when encrypted.
pub(super) fn record(header: &[u8], phase: Phase) -> Option<(Phase, u32)> {
    let [kind, 3, 0..=4, high, low, ..] = *header else { return None };
    let len = Some(u16::from_be_bytes([high, low])).filter(|len| *len <= MAX_RECORD)?;
    let next = match kind {
        CHANGE_CIPHER_SPEC => Phase::Changed,
        HANDSHAKE if phase == Phase::Changed => Phase::Finished,
        HANDSHAKE | ALERT => phase,
        APPLICATION_DATA => Phase::Data,
        _ => return None,
    };
    Some((next.max(phase), len.into()))
}

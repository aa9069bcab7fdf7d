//! When a TLS connection has nothing left to show but ciphertext (RFC 5246 §6.2 and §7.4, RFC 8446 §4.1 and §5.1).

/// The length of a record's header.
pub const HEADER_LEN: usize = 5;
const MAX_RECORD: u16 = (1 << 14) + 2048;
const ALERT_LEN: u16 = 2;

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;

/// How far one direction's handshake has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Nothing has been read.
    #[default]
    Start,
    /// Its hello has begun.
    Hello,
    /// It has announced its keys.
    Changed,
    /// It has sent a handshake record under them.
    Finished,
    /// It has sent application data.
    Data,
}

impl Phase {
    /// The phase after the record with this header, and the length of that record's body.
    ///
    /// Gives nothing for a record after which the connection must stay in sight: one that is malformed, data before a
    /// hello, or a heartbeat, which sensors inspect even when it is encrypted.
    #[inline]
    pub fn after_record(self, header: &[u8]) -> Option<(Phase, u32)> {
        let [kind, 3, 0..=4, high, low, ..] = *header else { return None };
        let len = Some(u16::from_be_bytes([high, low])).filter(|len| *len <= MAX_RECORD)?;
        let next = match (kind, self) {
            (HANDSHAKE, Phase::Changed) => Phase::Finished,
            (HANDSHAKE, _) => Phase::Hello,
            (ALERT, _) if len >= ALERT_LEN => self,
            (_, Phase::Start) => return None,
            (CHANGE_CIPHER_SPEC, _) => Phase::Changed,
            (APPLICATION_DATA, _) => Phase::Data,
            _ => return None,
        };
        Some((next.max(self), len.into()))
    }
}

/// Whether all that follows is ciphertext.
///
/// A client's data alone does not show that: it may be early data, with the server's hello still to come.
#[inline]
pub fn is_opaque(client: Phase, server: Phase) -> bool {
    client >= Phase::Hello && server == Phase::Data || client == Phase::Data && server >= Phase::Finished
}

/// The length of the record at the start of `payload`, header included, if it holds a well-formed hello.
pub fn hello_len(payload: &[u8], from_client: bool) -> Option<u32> {
    let [HANDSHAKE, 3, 0..=4, high, low, kind, 0, message_high, message_low, 3, 0..=4, ..] = *payload else {
        return None;
    };
    let record_len = u16::from_be_bytes([high, low]);
    let message_len = usize::from(u16::from_be_bytes([message_high, message_low]));
    if kind != if from_client { 1 } else { 2 } || record_len > MAX_RECORD || message_len + 4 > record_len.into() {
        return None;
    }
    let body = &payload[HEADER_LEN + 4..];
    let byte = |at: usize| body.get(at).copied().map(usize::from);
    let word = |at: usize| Some(byte(at)? << 8 | byte(at + 1)?);
    // The version and the random value, then the session id.
    let mut at = 35 + byte(34).filter(|len| *len <= 32)?;
    if from_client {
        at += 2 + word(at).filter(|len| *len > 0 && len % 2 == 0)?;
        at += 1 + byte(at).filter(|len| *len > 0)?;
    } else {
        at += 3;
    }
    // Extensions are optional, and fill the message if they are there.
    (at == message_len || at + 2 + word(at)? == message_len).then_some(u32::from(record_len) + HEADER_LEN as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phase(kinds: &[u8]) -> Option<Phase> {
        kinds.iter().try_fold(Phase::Start, |phase, &kind| Some(phase.after_record(&[kind, 3, 3, 0, 32])?.0))
    }

    #[test]
    fn a_connection_is_opaque_only_after_both_hellos() {
        let cases: [(&[u8], &[u8], bool); 6] = [
            (&[22], &[22, 20, 23], true),
            (&[22, 22, 20, 22, 23], &[22, 22, 20, 22], true),
            (&[22, 22, 20, 22], &[22, 22, 20, 22], false),
            (&[22, 23], &[], false),
            (&[22, 23], &[22, 22], false),
            (&[], &[22, 23], false),
        ];
        for (client, server, opaque) in cases {
            assert_eq!(is_opaque(phase(client).unwrap(), phase(server).unwrap()), opaque, "{client:?} {server:?}");
        }
    }

    #[test]
    fn heartbeats_and_data_without_a_hello_stay_in_sight() {
        assert_eq!((phase(&[22, 24]), phase(&[23])), (None, None));
    }
}

//! What SSH must look like (RFC 4253).

/// The packet length, the padding length and the message number.
pub(super) const HEADER_LEN: usize = 6;
const MAX_BANNER: usize = 255; // §4.2
const MAX_PACKET: u32 = 35_000; // §6.1

const KEXINIT: u8 = 20;
const NEWKEYS: u8 = 21;

/// How far one direction's key exchange has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Start,
    /// The banner has been read.
    Greeted,
    /// The key exchange offer has been read.
    Offered,
    /// Only ciphertext follows.
    Data,
}

/// Checks that a direction's first segment starts with a whole version 2 banner, and gives its length.
pub(super) fn banner(payload: &[u8]) -> Option<(Phase, u32)> {
    let end = payload.iter().take(MAX_BANNER).position(|byte| *byte == b'\n')?;
    (payload.starts_with(b"SSH-2.0-") || payload.starts_with(b"SSH-1.99-")).then_some((Phase::Greeted, end as u32 + 1))
}

/// The phase after the packet with this header, and the length of the rest of it (§6).
pub(super) fn record(header: &[u8], phase: Phase) -> Option<(Phase, u32)> {
    let [a, b, c, d, padding, message] = *header else { return None };
    let len = u32::from_be_bytes([a, b, c, d]);
    if len > MAX_PACKET || len % 8 != 4 || padding < 4 || u32::from(padding) + 2 > len {
        return None;
    }
    let next = match (phase, message) {
        (Phase::Greeted, KEXINIT) => Phase::Offered,
        (Phase::Offered, NEWKEYS) => Phase::Data,
        // The key exchange's own messages, and those that may come at any time (§7.1).
        (Phase::Offered, 30..=49) | (_, 1..=4) => phase,
        _ => return None,
    };
    Some((next, len - 2))
}

//! The few TCP payloads that change how their flow must be handled. Sensors find protocols on any port, so these have
//! to be found there too.

/// A command or reply is no longer than this.
const MAX_LINE: usize = 256;

/// What else must hold of a payload that starts like a cue.
type Check = fn(&[u8]) -> bool;
const ANY: Check = |_| true;
const ONE_LINE: Check = |payload| payload.len() <= MAX_LINE && payload.ends_with(b"\r\n");

/// Each cue, by its first bytes, of which there are at least two.
const CUES: &[(&[u8], Check, Cue)] = &[
    (&[22, 3], |payload| matches!(payload.get(5), Some(1 | 2)), Cue::Hello),
    (b"HTTP", |payload| payload.get(8..12) == Some(b" 101"), Cue::Upgrade),
    (b"CONNECT ", ANY, Cue::Upgrade),
    (b"USER", ANY, Cue::Login),
    (b"AUTH", ANY, Cue::Login),
    (b"PASV", ANY, Cue::DataChannel),
    (b"EPSV", ANY, Cue::DataChannel),
    (b"PORT", ANY, Cue::DataChannel),
    (b"EPRT", ANY, Cue::DataChannel),
    (b"227 ", ANY, Cue::DataChannel),
    (b"229 ", ANY, Cue::DataChannel),
    (b"pasv", ONE_LINE, Cue::DataChannel),
    (b"epsv", ONE_LINE, Cue::DataChannel),
    (b"port", ONE_LINE, Cue::DataChannel),
    (b"eprt", ONE_LINE, Cue::DataChannel),
];

/// The slots of their first two bytes. One branch on this is predicted far better than one for each byte.
static MAY_BE_CUE: [bool; 1 << 10] = {
    let (mut slots, mut cues) = ([false; _], CUES);
    while let [(start, ..), rest @ ..] = cues {
        slots[slot(start)] = true;
        cues = rest;
    }
    slots
};

#[inline]
const fn slot(start: &[u8]) -> usize {
    (u16::from_le_bytes([start[0], start[1]]).wrapping_mul(0x9e37) >> 6) as usize
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cue {
    /// It may begin an FTP session (RFC 959 §4.1.1, RFC 4217 §4).
    Login,
    /// It asks for or names an FTP data channel (RFC 959 §4.1.2, RFC 2428).
    DataChannel,
    /// It asks for or grants a change of protocol (RFC 9110 §7.8 and §9.3.6).
    Upgrade,
    /// It is a TLS hello, which is a change of protocol unless the stream begins with it.
    Hello,
}

impl Cue {
    #[inline]
    pub(crate) fn of(payload: &[u8]) -> Option<Cue> {
        if MAY_BE_CUE[slot(payload.get(..2)?)] { Cue::look_up(payload) } else { None }
    }

    #[inline(never)]
    fn look_up(payload: &[u8]) -> Option<Cue> {
        CUES.iter().find(|(start, holds, _)| payload.starts_with(start) && holds(payload)).map(|&(.., cue)| cue)
    }
}

/// The port that a [`Cue::DataChannel`] names, if it names one.
pub(crate) fn data_port(payload: &[u8]) -> Option<u16> {
    let line = payload[..payload.len().min(MAX_LINE)].split(|&byte| byte == b'\n').next()?.get(4..)?;
    let numbers = line.rsplit(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let mut numbers = numbers.map(|digits| str::from_utf8(digits).ok()?.parse::<u16>().ok());
    let last = numbers.next()??;
    let is_extended = payload[..4].eq_ignore_ascii_case(b"EPRT") || payload.starts_with(b"229");
    if is_extended {
        return Some(last);
    }
    Some(u16::from_be_bytes([u8::try_from(numbers.next()??).ok()?, u8::try_from(last).ok()?]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_announcement_gives_its_port() {
        let cases = [
            ("227 Entering Passive Mode (198,18,0,1,195,80).\r\n", Some(50_000)),
            ("229 Entering Extended Passive Mode (|||50001|)\r\n", Some(50_001)),
            ("PORT 10,128,0,1,4,1\r\nRETR 7\r\n", Some(1025)),
            ("eprt |2|2001:2::1|5282|\r\n", Some(5282)),
            ("PORT 10,128,0,1,400,1\r\n", None),
            ("PASV\r\n", None),
        ];
        for (line, port) in cases {
            assert!(Cue::of(line.as_bytes()) == Some(Cue::DataChannel));
            assert_eq!(data_port(line.as_bytes()), port, "{line}");
        }
    }
}

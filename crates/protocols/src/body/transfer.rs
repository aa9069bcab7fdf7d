//! MIME transfer encodings (RFC 2045, section 6), undone line by line and as leniently as mail readers do.

use crate::formats::text::{chomp, contains, hex_byte};

/// Longer lines are taken in pieces of this size.
pub(crate) const MAX_LINE: usize = 8192;

/// The value of each base64 digit, and 64 for every other byte.
const SEXTETS: [u8; 256] = {
    let mut table = [64; 256];
    let mut value = 0;
    while value < 64 {
        table[b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"[value] as usize] = value as u8;
        value += 1;
    }
    table
};

#[derive(Default)]
pub(super) enum Transfer {
    #[default]
    Identity,
    Base64 {
        bits: u32,
        count: u32,
    },
    QuotedPrintable,
}

impl Transfer {
    pub(super) fn named(name: &[u8]) -> Transfer {
        if contains(name, b"base64") {
            Transfer::Base64 { bits: 0, count: 0 }
        } else if contains(name, b"quoted-printable") {
            Transfer::QuotedPrintable
        } else {
            Transfer::Identity
        }
    }

    /// Whether a line has nothing that one decoder might skip and another stop at.
    pub(super) fn is_well_formed(&self, line: &[u8]) -> bool {
        let text = chomp(line);
        match self {
            Transfer::Identity => true,
            Transfer::QuotedPrintable => memchr::memchr_iter(b'=', line).all(|at| match line[at + 1..] {
                [b'\r', b'\n'] => true,
                [high, low, ..] => hex_byte(high, low).is_some(),
                _ => false,
            }),
            Transfer::Base64 { .. } => {
                let digits = text.strip_suffix(b"==").or(text.strip_suffix(b"=")).unwrap_or(text);
                digits.iter().all(|&byte| SEXTETS[usize::from(byte)] < 64)
            }
        }
    }

    /// Appends a line's content to `out`, and returns its line end if that is content too.
    pub(super) fn decode(&mut self, line: &[u8], out: &mut Vec<u8>) -> &'static [u8] {
        let end: &[u8] = match line {
            [.., b'\r', b'\n'] => b"\r\n",
            [.., b'\n'] => b"\n",
            _ => b"",
        };
        match self {
            Transfer::Identity => out.extend_from_slice(&line[..line.len() - end.len()]),
            Transfer::Base64 { bits, count } => {
                for &byte in line {
                    match SEXTETS[usize::from(byte)] {
                        64 if byte == b'=' => *count = 0,
                        64 => {}
                        sextet => {
                            *bits = *bits << 6 | u32::from(sextet);
                            *count += 6;
                        }
                    }
                    if *count >= 8 {
                        *count -= 8;
                        out.push((*bits >> *count) as u8);
                    }
                }
                return b"";
            }
            Transfer::QuotedPrintable => {
                let mut rest = chomp(line);
                while let [byte, tail @ ..] = rest {
                    rest = tail;
                    match (byte, tail) {
                        (b'=', []) => return b"",
                        (b'=', [high, low, tail @ ..]) => match hex_byte(*high, *low) {
                            Some(decoded) => {
                                out.push(decoded);
                                rest = tail;
                            }
                            None => out.push(b'='),
                        },
                        _ => out.push(*byte),
                    }
                }
            }
        }
        end
    }
}

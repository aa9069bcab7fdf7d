//! The transforms that decode a buffer, or take a part of a name.

use std::io::Read;

use flate2::read::{GzDecoder, ZlibDecoder};
use weir_rules::{Base64Mode, Decoding};

use super::run::{decode_base64, is_base64};

/// Appends what `input` decodes to.
pub(super) fn decode(decoding: Decoding, input: &[u8], out: &mut Vec<u8>) {
    match decoding {
        Decoding::Base64 { offset, length, mode } => {
            let text = input.get(offset as usize..).unwrap_or_default();
            let text = if length == 0 { text } else { &text[..text.len().min(length as usize)] };
            match mode {
                Base64Mode::Skip => {
                    out.extend(decode_base64(&text.iter().copied().filter(|&byte| is_base64(byte)).collect::<Vec<_>>()))
                }
                Base64Mode::Fail if !text.iter().all(|&byte| is_base64(byte) || byte == b'=') => {}
                _ => out.extend(decode_base64(text)),
            }
        }
        // What comes before an error is searched all the same.
        Decoding::Gzip(limit) => _ = GzDecoder::new(input).take(limit.into()).read_to_end(out),
        Decoding::Zlib(limit) => _ = ZlibDecoder::new(input).take(limit.into()).read_to_end(out),
        Decoding::Domain => out.extend(psl::domain(input).map_or(&[][..], |domain| domain.as_bytes())),
        _ => out.extend(psl::suffix(input).map_or(&[][..], |suffix| suffix.as_bytes())),
    }
}

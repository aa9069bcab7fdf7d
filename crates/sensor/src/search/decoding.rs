//! Base64, and the transforms that decode a buffer or take a part of a name.

use std::io::Read;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use flate2::read::{GzDecoder, ZlibDecoder};
use weir_rules::{Base64Mode, Decoding};

/// Rules cut base64 text at any length, so a last group may be partial.
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Appends what `input` decodes to.
pub(super) fn decode(decoding: Decoding, input: &[u8], out: &mut Vec<u8>) {
    match decoding {
        Decoding::Base64 { offset, length, mode } => {
            let text = input.get(offset as usize..).unwrap_or_default();
            let text = if length == 0 { text } else { &text[..text.len().min(length as usize)] };
            let belongs = |byte: &u8| is_base64(*byte) || *byte == b'=';
            let decoded = match mode {
                Base64Mode::Skip => decode_base64(&Vec::from_iter(text.iter().copied().filter(belongs))),
                Base64Mode::Fail if !text.iter().all(belongs) => Vec::new(),
                _ => decode_base64(text),
            };
            // As in Suricata, a buffer that does not decode stays as it is.
            out.extend_from_slice(if decoded.is_empty() { input } else { &decoded });
        }
        // What comes before an error is searched all the same.
        Decoding::Gzip(limit) => _ = GzDecoder::new(input).take(limit.into()).read_to_end(out),
        Decoding::Zlib(limit) => _ = ZlibDecoder::new(input).take(limit.into()).read_to_end(out),
        Decoding::Domain => out.extend(psl::domain(input).map_or(&[][..], |domain| domain.as_bytes())),
        // A name that is all suffix has none.
        _ => out.extend(psl::domain(input).and(psl::suffix(input)).map_or(&[][..], |suffix| suffix.as_bytes())),
    }
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

/// Decodes up to the first byte that is not base64 (RFC 4648 section 3.3). The text may go on after padding.
pub(super) fn decode_base64(mut text: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::new();
    loop {
        let len = text.iter().take_while(|&&byte| is_base64(byte)).count();
        _ = LENIENT_BASE64.decode_vec(&text[..len - usize::from(len % 4 == 1)], &mut decoded);
        text = match (len % 4, &text[len..]) {
            (2, [b'=', b'=', rest @ ..]) | (3, [b'=', rest @ ..]) => rest,
            _ => return decoded,
        };
    }
}

//! Passing over frames (RFC 9000).

use crate::parser::prelude::*;

/// Section 16.
pub(super) fn varint(reader: &mut Reader) -> Option<usize> {
    let length = 1 << (reader.0.first()? >> 6);
    usize::try_from(big_endian(reader.take(length)?) & u64::MAX >> (66 - 8 * length)).ok()
}

/// Section 19.3.
pub(super) fn skip_acknowledgement(frames: &mut Reader, has_counts: bool) -> Option<()> {
    let [_largest, _delay, ranges] = [(); 3].map(|()| varint(frames));
    let rest = ranges?.checked_mul(2)?.checked_add(if has_counts { 4 } else { 1 })?;
    (0..rest).try_for_each(|_| varint(frames).map(drop))
}

/// Passes over frames that are in the clear, up to one of an unknown type. It fails, with the event, if one is longer
/// than its packet.
pub(super) fn check_clear(frames: &[u8]) -> Result<(), &'static str> {
    let mut frames = Reader(frames);
    while let Some(kind) = frames.u8() {
        let is_whole = match kind {
            0 | 1 => Some(()),
            2 | 3 => skip_acknowledgement(&mut frames, kind == 3),
            // CRYPTO, as the IETF and as Google number it.
            6 | 8 => crypto(&mut frames).map(drop),
            0x80.. => skip_google_stream(&mut frames, kind),
            _ => break,
        };
        is_whole.ok_or("quic.error_on_data")?;
    }
    Ok(())
}

/// The offset and the data of a CRYPTO frame (section 19.6).
pub(super) fn crypto<'a>(frames: &mut Reader<'a>) -> Option<(usize, &'a [u8])> {
    let (offset, length) = (varint(frames)?, varint(frames)?);
    Some((offset, frames.take(length)?))
}

/// The type's bits are `1fdoooss`: whether there is a length, and the sizes of the offset and of the stream's id.
fn skip_google_stream(frames: &mut Reader, kind: u8) -> Option<()> {
    let offset = usize::from(kind >> 2 & 7);
    frames.take(usize::from(kind & 3) + 1 + offset + usize::from(offset > 0))?;
    if kind & 0x20 == 0 { frames.take(frames.0.len()) } else { frames.prefixed(2) }.map(drop)
}

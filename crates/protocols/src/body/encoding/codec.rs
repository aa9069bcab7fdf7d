//! What the decompressors have in common.

use crate::Context;

/// How much of a body without a signature is tried in its claimed encoding before it is taken as plain.
pub(super) const TRIAL: usize = 64;

/// Takes decoded bytes, and returns whether it wants more.
pub(crate) type Consumer<'a> = dyn FnMut(&mut Context, &[u8]) -> bool + 'a;

/// What a body's first bytes say of its claimed encoding.
pub(super) enum Start<T> {
    /// It has it. The decompressor takes over after this many bytes.
    Encoded(T, usize),
    Plain,
    TooShort,
}

/// How a decompressor stands after a call.
#[derive(PartialEq)]
pub(super) enum Progress {
    Going,
    Ended,
    Failed,
}

/// The most that is decompressed at a time. An inflater is quickest while all that it refers back to is in one chunk.
const CHUNK: usize = 128 << 10;

/// Passes `data` through `decompress`, which returns how much it read and wrote, for a consumer that has `room` for so
/// many bytes. Returns whether more is of use.
pub(super) fn pump(
    cx: &mut Context,
    mut data: &[u8],
    mut room: usize,
    consumer: &mut Consumer,
    mut decompress: impl FnMut(&[u8], &mut [u8]) -> (usize, usize, Progress),
) -> bool {
    let mut chunk = cx.chunks.take().unwrap_or_else(|| vec![0; CHUNK]);
    let wants_more = loop {
        let length = room.clamp(1, CHUNK);
        let (read, written, progress) = decompress(data, &mut chunk[..length]);
        room = room.saturating_sub(written);
        data = &data[read..];
        // A fault past the last byte that is wanted would be met or not by how the body was cut, so it does not count.
        if written > 0 && !consumer(cx, &chunk[..written]) {
            break false;
        }
        cx.stats.decompression_failed += u64::from(progress == Progress::Failed);
        if progress != Progress::Going {
            break false;
        }
        if written < length && (data.is_empty() || read == 0) {
            break true;
        }
    };
    cx.chunks.give(chunk);
    wants_more
}

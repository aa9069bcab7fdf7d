//! Zstandard (RFC 8878).
//!
//! The decompressor gives nothing out before its window, often of megabytes, is full or the frame has ended. So the
//! compressed blocks are held instead, and decoded at once when the frame ends or enough of them have come.

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::codec::{Consumer, Start};
use crate::Context;
use crate::formats::reader::Reader;
use crate::parser::{Input, Pending};

const MAGIC: u32 = 0xfd2f_b528;
/// With any last digit (section 3.1.2).
const SKIPPABLE_MAGIC: u32 = 0x184d_2a50;
const MAX_BLOCK: usize = 128 << 10;
const REPEATED_BYTE: u32 = 1;
/// An empty last block and a checksum, which end a frame early.
const FRAME_END: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];

#[derive(Default)]
pub(super) struct Zstd {
    pending: Pending,
    frame: Frame,
}

#[derive(Default)]
struct Frame {
    /// The header and the whole blocks so far.
    held: Vec<u8>,
    /// How many more decoded bytes are wanted.
    room: usize,
}

/// Gives a decompressor of which only the first `limit` bytes are wanted.
pub(super) fn start(start: &[u8], is_last: bool, limit: usize) -> Start<Zstd> {
    match Reader(start).le32() {
        Some(magic) if magic == MAGIC || magic & !15 == SKIPPABLE_MAGIC => {
            Start::Encoded(Zstd { pending: Pending::default(), frame: Frame { held: Vec::new(), room: limit } }, 0)
        }
        None if !is_last => Start::TooShort,
        _ => Start::Plain,
    }
}

impl Zstd {
    /// Returns whether more bytes are of use.
    pub(super) fn feed(&mut self, cx: &mut Context, data: &[u8], is_last: bool, consumer: &mut Consumer) -> bool {
        let mut input = self.pending.feed(data);
        while let Some(goes_on) = self.frame.step(cx, &mut input, consumer) {
            if !goes_on {
                return false;
            }
        }
        self.pending.shrink();
        if is_last && !self.frame.held.is_empty() {
            self.frame.decode(cx, consumer);
        }
        !is_last
    }

    pub(super) fn memory(&self) -> usize {
        self.pending.memory() + self.frame.held.capacity()
    }
}

impl Frame {
    /// Takes a header or a block, and returns whether more are of use.
    fn step(&mut self, cx: &mut Context, input: &mut Input, consumer: &mut Consumer) -> Option<bool> {
        if self.held.is_empty() {
            return self.header(cx, input);
        }
        let [low, middle, high] = input.peek()?;
        let header = u32::from_le_bytes([low, middle, high, 0]);
        let length = if header >> 1 & 3 == REPEATED_BYTE { 1 } else { (header >> 3) as usize };
        if length > MAX_BLOCK {
            cx.stats.decompression_failed += 1;
            self.decode(cx, consumer);
            return Some(false);
        }
        let block = input.take(3 + length)?;
        // Empty blocks could otherwise pad a frame until it is no longer awaited.
        if header != 0 {
            self.held.extend_from_slice(block);
        }
        if header & 1 == 1 {
            let has_checksum = self.held[4] & 4 != 0;
            input.skip(if has_checksum { 4 } else { 0 });
            return Some(self.decode(cx, consumer));
        }
        // With its header, a block of one byte takes four.
        if self.held.len() / 4 > self.room || self.held.len() > self.room + MAX_BLOCK {
            cx.stats.oversized += u64::from(self.decode(cx, consumer));
            return Some(false);
        }
        Some(true)
    }

    /// Section 3.1.1.1.
    fn header(&mut self, cx: &mut Context, input: &mut Input) -> Option<bool> {
        match u32::from_le_bytes(input.peek()?) {
            MAGIC => {
                let [.., flags] = input.peek::<5>()?;
                let is_single_segment = usize::from(flags >> 5 & 1);
                let dictionary = [0, 1, 2, 4][usize::from(flags & 3)];
                let content_size = [is_single_segment, 2, 4, 8][usize::from(flags >> 6)];
                self.held.extend_from_slice(input.take(6 - is_single_segment + dictionary + content_size)?);
            }
            magic if magic & !15 == SKIPPABLE_MAGIC => {
                let length = u64::from_le_bytes(input.peek()?) >> 32;
                input.skip(8 + length);
            }
            _ => {
                cx.stats.decompression_failed += 1;
                return Some(false);
            }
        }
        Some(true)
    }

    /// Decodes the held blocks as one whole frame, and returns whether more frames are of use.
    fn decode(&mut self, cx: &mut Context, consumer: &mut Consumer) -> bool {
        let mut held = std::mem::take(&mut self.held);
        held.extend(FRAME_END);
        let (mut source, mut decoder) = (&held[..], FrameDecoder::new());
        // The window grows with the output, whatever size the header names.
        decoder.set_max_window_size(u64::MAX);
        let is_sound = decoder.init(&mut source).is_ok()
            && decoder.decode_blocks(&mut source, BlockDecodingStrategy::UptoBytes(self.room)).is_ok();
        cx.stats.decompression_failed += u64::from(!is_sound);
        if !decoder.is_finished() {
            _ = decoder.decode_blocks(&FRAME_END[..], BlockDecodingStrategy::All);
        }
        let decoded = decoder.collect().unwrap_or_default();
        self.room = self.room.saturating_sub(decoded.len());
        (decoded.is_empty() || consumer(cx, &decoded)) && is_sound
    }
}

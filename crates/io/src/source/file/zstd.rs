//! Zstandard files (RFC 8878): any number of frames, the last of which may be cut off.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// An empty last block (§3.1.1.2), and a checksum in case the frame announced one.
const FRAME_END: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];
/// Bounds the memory that a file can make us allocate. The `zstd` tool has the same default.
const MAX_WINDOW: u64 = 128 << 20;

pub(super) struct ZstdDecoder<R> {
    input: R,
    frame: FrameDecoder,
    /// Reported once everything decoded before it has been handed out.
    failure: Option<io::Error>,
}

impl<R: BufRead> ZstdDecoder<R> {
    pub(super) fn new(input: R) -> Self {
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(MAX_WINDOW);
        Self { input, frame, failure: None }
    }

    fn step(&mut self) -> Result<(), FrameDecoderError> {
        if !self.frame.is_finished() {
            let result = self.frame.decode_blocks(&mut self.input, BlockDecodingStrategy::UptoBlocks(1));
            if result.is_err() && !self.frame.is_finished() {
                // The decoder keeps a window's worth of output until its frame ends, so end it.
                self.frame.decode_blocks(&FRAME_END[..], BlockDecodingStrategy::All).ok();
            }
            return result.map(drop);
        }
        match self.frame.reset(&mut self.input) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                self.failure = io::copy(&mut self.input.by_ref().take(length.into()), &mut io::sink()).err();
                Ok(())
            }
            other => other,
        }
    }
}

impl<R: BufRead> Read for ZstdDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if let Some(failure) = self.failure.take() {
                return Err(failure);
            }
            if self.frame.is_finished() && self.input.fill_buf()?.is_empty() {
                return Ok(0);
            }
            if let Err(error) = self.step() {
                let cut_off = self.input.fill_buf()?.is_empty();
                let kind = if cut_off { io::ErrorKind::UnexpectedEof } else { io::ErrorKind::InvalidData };
                self.failure = Some(io::Error::new(kind, format!("bad zstd data: {error}")));
            }
        }
        self.frame.read(buffer)
    }
}

//! One capture, read through a sliding buffer.

use std::io;
use std::time::Duration;

use weir_packet::Frame;

use super::format::Format;
use super::input::{CHUNK, Input};
use super::record::{Magic, ParseError};
use crate::error::{Context, Error, Result};

/// The kernel copies a file a tenth faster to the start of a cache line.
const ALIGNMENT: usize = 64;

/// The outcome of [`Reader::fill`].
pub(super) enum Filled {
    Ready,
    Stalled,
    Ended,
}

pub(super) struct Reader {
    name: String,
    input: Input,
    format: Option<Format>,
    buffer: Vec<u8>,
    /// The part of `buffer` that has been read but not parsed.
    start: usize,
    end: usize,
    /// How long that part must be for parsing to get anywhere.
    needed: usize,
    /// Where `start` is in the capture.
    offset: u64,
}

impl Reader {
    pub(super) fn new(name: String, input: io::Result<Input>) -> Result<Self> {
        let (input, needed) = (input.context(format_args!("cannot open {name}"))?, size_of::<Magic>());
        Ok(Self { name, input, format: None, buffer: Vec::new(), start: 0, end: 0, needed, offset: 0 })
    }

    /// Reads until there is something to parse.
    pub(super) fn fill(&mut self, timeout: Duration) -> Result<Filled> {
        while self.end - self.start < self.needed {
            self.make_room();
            match self.input.read(&mut self.buffer[self.end..][..CHUNK], timeout) {
                Ok(0) => return self.end_of_input(false),
                Ok(length) => self.end += length,
                Err(error) => match error.kind() {
                    io::ErrorKind::UnexpectedEof => return self.end_of_input(true),
                    io::ErrorKind::TimedOut | io::ErrorKind::Interrupted if self.input.is_stream() => {
                        return Ok(Filled::Stalled);
                    }
                    _ => return Err(error).context(format_args!("cannot read {}", self.name)),
                },
            }
        }
        if self.format.is_none() {
            let format = self.buffer[self.start..].first_chunk().copied().and_then(Format::recognise);
            self.format = Some(format.ok_or_else(|| Error::NotCapture(self.name.clone()))?);
        }
        Ok(Filled::Ready)
    }

    /// Moves what has not been parsed to the front, so that a chunk fits behind it and begins a cache line.
    fn make_room(&mut self) {
        let unparsed = self.end - self.start;
        self.buffer.resize(self.buffer.len().max(unparsed + ALIGNMENT + CHUNK), 0);
        let start = (self.buffer.as_ptr().addr() + unparsed).wrapping_neg() % ALIGNMENT;
        // A long record that comes in many pieces is not moved for each.
        if self.start >= ALIGNMENT || unparsed == 0 {
            self.buffer.copy_within(self.start..self.end, start);
            self.start = start;
            self.end = start + unparsed;
        }
    }

    fn end_of_input(&self, compression_cut: bool) -> Result<Filled> {
        if compression_cut || (self.format.is_some() && self.start < self.end) {
            tracing::warn!("{}: cut off after byte {}; the packets before the cut were read", self.name, self.offset);
        } else if self.format.is_none() {
            return Err(Error::NotCapture(self.name.clone()));
        }
        Ok(Filled::Ended)
    }

    /// Adds a batch of frames from the buffer.
    pub(super) fn parse<'a>(&'a mut self, frames: &mut Vec<Frame<'a>>) -> Result<()> {
        let Some(format) = &mut self.format else { return Ok(()) };
        let mut rest = &self.buffer[self.start..self.end];
        let halt = format.parse(&mut rest, frames).err();
        let used = self.end - self.start - rest.len();
        self.start += used;
        self.offset += used as u64;
        self.needed = match halt {
            Some(ParseError::Needs(length)) => length,
            // With frames in hand, they are lent first, and the next call meets the damage again.
            Some(ParseError::Damaged(reason)) if frames.is_empty() => {
                return Err(Error::Damaged { file: self.name.clone(), offset: self.offset, reason });
            }
            _ => 1,
        };
        Ok(())
    }
}

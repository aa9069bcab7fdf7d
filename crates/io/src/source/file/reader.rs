//! One capture, read through a sliding buffer.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use weir_packet::{Chunk, Frame, Reread};

use super::format::Format;
use super::input::{CHUNK, Input};
use super::record::{Magic, ParseError};
use super::reread::Rereads;
use crate::error::{Context, Error, Result};

/// The kernel copies a file a tenth faster to the start of a cache line.
const ALIGNMENT: usize = 64;
/// Room for the start of a record, so that a buffer seldom has to grow.
const USUAL_RECORD: usize = 2 << 10;
/// The most earlier buffers that are kept, to be used again once no burst shares them.
const MAX_EARLIER: usize = 96;

const UNSHARED: &str = "a buffer that a burst shares has been replaced";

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
    buffer: Arc<Chunk>,
    earlier: Vec<Arc<Chunk>>,
    capture: Option<Arc<dyn Reread>>,
    /// The part of `buffer` that has been read but not parsed.
    start: usize,
    end: usize,
    /// How long that part must be for parsing to get anywhere.
    needed: usize,
    /// Where `start` is in the capture.
    offset: u64,
}

impl Reader {
    pub(super) fn new(name: String, input: io::Result<Input>, rereads: &Rereads) -> Result<Self> {
        let (input, needed) = (input.context(format_args!("cannot open {name}"))?, size_of::<Magic>());
        let capture = input.file().and_then(|file| rereads.offer(&name, file));
        Ok(Self {
            name,
            input,
            format: None,
            buffer: Arc::default(),
            earlier: Vec::new(),
            capture,
            start: 0,
            end: 0,
            needed,
            offset: 0,
        })
    }

    /// Reads until there is something to parse.
    pub(super) fn fill(&mut self, timeout: Duration) -> Result<Filled> {
        while self.end - self.start < self.needed {
            self.make_room();
            let buffer = Arc::get_mut(&mut self.buffer).expect(UNSHARED);
            match self.input.read(&mut buffer.bytes[self.end..][..CHUNK], timeout) {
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
            let format = self.buffer.bytes[self.start..].first_chunk().copied().and_then(Format::recognise);
            self.format = Some(format.ok_or_else(|| Error::NotCapture(self.name.clone()))?);
        }
        Ok(Filled::Ready)
    }

    /// Moves what has not been parsed to the front, so that a chunk fits behind it and begins a cache line.
    fn make_room(&mut self) {
        let (unparsed, shared) = (self.end - self.start, self.replace_if_shared());
        let Chunk { bytes, place, .. } = Arc::get_mut(&mut self.buffer).expect(UNSHARED);
        let needed = unparsed.max(USUAL_RECORD) + ALIGNMENT + CHUNK;
        bytes.reserve_exact(needed.saturating_sub(bytes.len()));
        bytes.resize(bytes.len().max(needed), 0);
        let start = (bytes.as_ptr().addr() + unparsed).wrapping_neg() % ALIGNMENT;
        if let Some(shared) = shared {
            bytes[start..][..unparsed].copy_from_slice(&shared.bytes[self.start..self.end]);
            self.start = start;
            self.earlier.push(shared);
        } else if self.start >= ALIGNMENT || unparsed == 0 {
            // A long record that comes in many pieces is not moved for each.
            bytes.copy_within(self.start..self.end, start);
            self.start = start;
        }
        self.end = self.start + unparsed;
        *place = self.capture.clone().map(|capture| (capture, self.offset.wrapping_sub(self.start as u64)));
    }

    /// Takes the buffer out if a burst shares it. In its place goes the free one that is likeliest to be in cache.
    fn replace_if_shared(&mut self) -> Option<Arc<Chunk>> {
        if Arc::get_mut(&mut self.buffer).is_some() {
            return None;
        }
        let free = self.earlier.iter_mut().rposition(|chunk| Arc::get_mut(chunk).is_some());
        let next = free.map(|index| self.earlier.remove(index)).unwrap_or_default();
        self.earlier.drain(..usize::from(self.earlier.len() == MAX_EARLIER));
        Some(std::mem::replace(&mut self.buffer, next))
    }

    fn end_of_input(&self, compression_cut: bool) -> Result<Filled> {
        if compression_cut || (self.format.is_some() && self.start < self.end) {
            tracing::warn!("{}: cut off after byte {}; the packets before the cut were read", self.name, self.offset);
        } else if self.format.is_none() {
            return Err(Error::NotCapture(self.name.clone()));
        }
        Ok(Filled::Ended)
    }

    /// Adds a batch of frames from the buffer, and returns that.
    pub(super) fn parse<'a>(&'a mut self, frames: &mut Vec<Frame<'a>>) -> Result<&'a Arc<Chunk>> {
        let Some(format) = &mut self.format else { return Ok(&self.buffer) };
        let mut rest = &self.buffer.bytes[self.start..self.end];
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
        Ok(&self.buffer)
    }
}

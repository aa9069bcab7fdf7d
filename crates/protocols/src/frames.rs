//! Frames: the parts that a protocol's stream is made of, as rules and logs name them.
//!
//! They are cut beside the parser and not by it, so that a parser may skip what it does not need.

use std::ops::Range;

use weir_rules::Direction;

use crate::Carrier;

/// A longer message gives no frames, and neither does the rest of its direction.
pub(crate) const MAX_MESSAGE: usize = 1 << 20;
/// How many frames one piece of input may give. A byte of Telnet can be two.
const MAX_FRAMES: usize = 4096;

/// One frame.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// Its protocol and its type, as in `tls.pdu`.
    pub name: &'static str,
    /// Its number in its direction.
    pub id: u64,
    /// Which way it travelled.
    pub direction: Direction,
    /// Where it starts in its stream. A datagram is no stream.
    pub offset: Option<u64>,
    /// Its bytes.
    pub data: Vec<u8>,
}

/// Names the parts of the first message in `data`, and returns its length. It gives `None` until that is whole.
pub(crate) type Cutter = fn(data: &[u8], cut: &mut Cut) -> Option<usize>;

/// What a [`Cutter`] knows, and where it puts the parts.
pub(crate) struct Cut {
    pub(crate) carrier: Carrier,
    pub(crate) is_first: bool,
    parts: Vec<(&'static str, Range<usize>)>,
}

impl Cut {
    pub(crate) fn emit(&mut self, name: &'static str, range: Range<usize>) {
        self.parts.push((name, range));
    }

    /// Emits a message of `length` bytes as three frames: the whole, its header and the rest.
    pub(crate) fn message(
        &mut self,
        names: [&'static str; 3],
        data: &[u8],
        header: usize,
        length: usize,
    ) -> Option<usize> {
        data.get(..length.max(header))?;
        for (name, range) in names.into_iter().zip([0..length, 0..header, header..length]) {
            self.emit(name, range);
        }
        Some(length.max(header))
    }
}

/// The frames of one direction.
#[derive(Default)]
pub(crate) struct Framer {
    held: Vec<u8>,
    offset: u64,
    count: u64,
    has_begun: bool,
    has_given_up: bool,
}

impl Framer {
    /// Returns `false` if a limit left frames out.
    pub(crate) fn feed(
        &mut self,
        cutter: Cutter,
        carrier: Carrier,
        direction: Direction,
        data: &[u8],
        frames: &mut Vec<Frame>,
    ) -> bool {
        if self.has_given_up {
            return true;
        }
        let mut held = std::mem::take(&mut self.held);
        held.extend_from_slice(data);
        let mut rest = &held[..];
        loop {
            let mut cut = Cut { carrier, is_first: !self.has_begun, parts: Vec::new() };
            let Some(length) = cutter(rest, &mut cut).filter(|length| (1..=rest.len()).contains(length)) else { break };
            for (name, range) in cut.parts {
                if let Some(part) = rest.get(range.clone()).filter(|part| !part.is_empty() && frames.len() < MAX_FRAMES)
                {
                    self.add(name, direction, (carrier == Carrier::Tcp).then_some(range.start), part, frames);
                }
            }
            self.has_begun = true;
            self.offset += length as u64;
            rest = &rest[length..];
        }
        self.has_given_up = rest.len() > MAX_MESSAGE;
        if carrier == Carrier::Tcp && !self.has_given_up && !rest.is_empty() {
            held.drain(..held.len() - rest.len());
            self.held = held;
        }
        !self.has_given_up && frames.len() < MAX_FRAMES
    }

    /// Adds a frame that a parser has cut itself, and that follows the last such one.
    pub(crate) fn push(&mut self, name: &'static str, direction: Direction, data: &[u8], frames: &mut Vec<Frame>) {
        if frames.len() < MAX_FRAMES {
            self.add(name, direction, Some(0), data, frames);
        }
        self.offset += data.len() as u64;
    }

    fn add(
        &mut self,
        name: &'static str,
        direction: Direction,
        at: Option<usize>,
        data: &[u8],
        frames: &mut Vec<Frame>,
    ) {
        self.count += 1;
        // In Suricata's logs, frame 1 of a stream is the whole stream.
        let id = self.count + u64::from(at.is_some());
        frames.push(Frame { name, id, direction, offset: at.map(|at| self.offset + at as u64), data: data.to_vec() });
    }

    /// The message under way is lost, and the bytes after the gap are taken for the start of one.
    pub(crate) fn gap(&mut self, missing: u64) {
        self.offset += std::mem::take(&mut self.held).len() as u64 + missing;
    }

    pub(crate) fn memory(&self) -> usize {
        self.held.capacity()
    }
}

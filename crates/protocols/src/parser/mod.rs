//! What a protocol implements, and the tools that it is given.

mod body;
mod fill;
mod input;
mod output;
mod pool;

pub(crate) use body::BodyWriter;
pub(crate) use fill::Span;
pub(crate) use input::{Input, Pending};
pub(crate) use output::{Next, OpenTransactions, Output};
pub(crate) use pool::Pool;
use weir_rules::{AppProto, Direction};

use crate::Carrier;

/// One row of the table of protocols.
pub(crate) struct Protocol {
    pub(crate) proto: AppProto,
    pub(crate) carriers: &'static [Carrier],
    pub(crate) recognise: fn(&Probe) -> Verdict,
    pub(crate) parser: fn() -> Box<dyn Parser>,
}

/// The first bytes of one direction of a flow.
pub(crate) struct Probe<'a> {
    pub(crate) data: &'a [u8],
    pub(crate) carrier: Carrier,
    pub(crate) direction: Direction,
    /// The client's port and the server's.
    pub(crate) ports: [u16; 2],
}

impl Probe<'_> {
    pub(crate) fn has_port(&self, port: u16) -> bool {
        self.ports.contains(&port)
    }

    /// Tests whether the data starts with one of `prefixes`, in any case, which only travel `direction`.
    pub(crate) fn starts_with(&self, prefixes: &[&[u8]], direction: Direction) -> Verdict {
        let mut verdict = Verdict::No;
        for prefix in prefixes {
            if prefix.iter().zip(self.data).all(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs)) {
                if self.data.len() >= prefix.len() {
                    return Verdict::Yes(direction);
                }
                verdict = Verdict::More;
            }
        }
        verdict
    }
}

/// Whether some bytes are a protocol's. More bytes never change a `Yes` or a `No`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// They are, and such bytes travel in this direction.
    Yes(Direction),
    No,
    More,
}

impl Verdict {
    pub(crate) fn when(condition: bool, direction: Direction) -> Verdict {
        if condition { Verdict::Yes(direction) } else { Verdict::No }
    }

    /// This verdict, or after a `No` the other.
    pub(crate) fn or(self, other: impl FnOnce() -> Verdict) -> Verdict {
        if self == Verdict::No { other() } else { self }
    }
}

/// The parser of a protocol that is only recognised.
pub(crate) struct Unparsed;

impl Parser for Unparsed {}

/// The state of one protocol in one flow. `out.direction` says which side each call is about.
pub(crate) trait Parser: Send {
    /// Takes one piece of a TCP stream, such as a line or a record. Returns `None` when `input` has run out.
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        out.next = Next::Opaque;
        input.some(usize::MAX).map(drop)
    }

    /// Takes one UDP datagram.
    fn datagram(&mut self, out: &mut Output, _data: &[u8]) {
        out.next = Next::Opaque;
    }

    /// Notes missing bytes, and returns whether parsing can go on after them.
    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        false
    }

    /// Notes the end of a direction, with the bytes that `step` left.
    fn end(&mut self, _out: &mut Output, _rest: &[u8]) {}

    /// Ends the bodies that are under way in the current direction, and frees their decoders.
    fn shed(&mut self, _out: &mut Output) {}

    /// Bytes that it holds on the heap.
    fn memory(&self) -> usize {
        0
    }
}

//! What a protocol implements, and the tools that it is given.

mod fill;
mod input;
mod output;
mod pool;

pub use fill::Span;
pub use input::{Input, Pending};
pub use output::{Next, OpenTransactions, Output};
pub use pool::Pool;
use weir_rules::{AppProto, Direction};

use crate::json::Json;
use crate::{Carrier, Transaction};

/// One row of the table of protocols.
pub struct Protocol {
    pub proto: AppProto,
    pub carriers: &'static [Carrier],
    pub recognise: fn(&Probe) -> Verdict,
    pub parser: fn() -> Box<dyn Parser>,
    /// Writes a transaction's EVE members.
    pub describe: fn(&Transaction, &mut Json),
}

/// The first bytes of one direction of a flow.
pub struct Probe<'a> {
    pub data: &'a [u8],
    pub carrier: Carrier,
    pub direction: Direction,
    /// The client's port and the server's.
    pub ports: [u16; 2],
}

impl Probe<'_> {
    pub fn has_port(&self, port: u16) -> bool {
        self.ports.contains(&port)
    }

    /// Tests whether the data starts with one of `prefixes`, in any case, which only travel `direction`.
    pub fn starts_with(&self, prefixes: &[&[u8]], direction: Direction) -> Verdict {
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
pub enum Verdict {
    /// They are, and such bytes travel in this direction.
    Yes(Direction),
    No,
    More,
}

impl Verdict {
    pub fn when(condition: bool, direction: Direction) -> Verdict {
        if condition { Verdict::Yes(direction) } else { Verdict::No }
    }

    /// This verdict, or after a `No` the other.
    pub fn or(self, other: impl FnOnce() -> Verdict) -> Verdict {
        if self == Verdict::No { other() } else { self }
    }
}

/// The state of one protocol in one flow. `out.direction` says which side each call is about.
pub trait Parser: Send {
    /// Takes one piece of a TCP stream, such as a line or a record. Returns `None` when `input` has run out.
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        out.stop();
        input.some(usize::MAX).map(drop)
    }

    /// Takes one UDP datagram.
    fn datagram(&mut self, out: &mut Output, _data: &[u8]) {
        out.stop();
    }

    /// Notes missing bytes, and returns whether parsing can go on after them.
    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        false
    }

    /// Notes the end of a direction, with the bytes that `step` left.
    fn end(&mut self, _out: &mut Output, _rest: &[u8]) {}

    /// Bytes that it holds on the heap.
    fn memory(&self) -> usize {
        0
    }
}

//! Telling a protocol from a flow's first bytes.

use weir_rules::Direction;

use crate::Carrier;

/// The first bytes of one direction of a flow.
#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    pub(crate) data: &'a [u8],
    pub(crate) carrier: Carrier,
    pub(crate) direction: Direction,
    /// The client's port and the server's.
    pub(crate) ports: [u16; 2],
    /// Whether one of them is a port of the protocol that is being tried.
    pub(crate) is_on_port: bool,
    /// Whether the other direction will not tell the protocol, or cannot be waited for.
    pub(crate) is_last_resort: bool,
}

impl Probe<'_> {
    pub(crate) fn has_port(&self, port: u16) -> bool {
        self.ports.contains(&port)
    }

    /// Tests whether the data starts with one of `prefixes`, in any case, which only travel `direction`.
    pub(crate) fn starts_with(&self, prefixes: &[&[u8]], direction: Direction) -> Recognition {
        let mut answer = Recognition::No;
        for prefix in prefixes {
            if prefix.iter().zip(self.data).all(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs)) {
                if self.data.len() >= prefix.len() {
                    return Recognition::Yes(direction);
                }
                answer = Recognition::More;
            }
        }
        answer
    }
}

/// Whether some bytes are a protocol's. More bytes never change a `Yes` or a `No`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recognition {
    /// They are, and such bytes travel in this direction.
    Yes(Direction),
    No,
    More,
}

impl Recognition {
    pub(crate) fn when(condition: bool, direction: Direction) -> Recognition {
        if condition { Recognition::Yes(direction) } else { Recognition::No }
    }

    /// This answer, or after a `No` the other.
    pub(crate) fn or(self, other: impl FnOnce() -> Recognition) -> Recognition {
        if self == Recognition::No { other() } else { self }
    }
}

//! Bytes that arrived out of order, kept until their turn.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::overlap::Policy;

/// What a piece costs beyond its bytes. Without it, one-byte pieces would take a hundred times their share of a cap.
const OVERHEAD: usize = 112;

struct Piece {
    bytes: Box<[u8]>,
    /// The extent of the packet that it came from, which is what overlap policies compare.
    origin: Range<u64>,
    /// Whether its receiver may have discarded that packet.
    is_suspect: bool,
}

/// Disjoint pieces, by offset.
#[derive(Default)]
pub(crate) struct Pieces {
    map: BTreeMap<u64, Piece>,
    bytes: usize,
}

impl Pieces {
    /// Adds `data` at offset `start`. It is part of a packet that covered `origin`.
    pub(crate) fn insert(&mut self, start: u64, data: &[u8], origin: &Range<u64>, new_wins: Policy) {
        self.add(start, data, origin, Some(new_wins));
    }

    /// Adds bytes that their receiver may have discarded. They replace no others, and any others replace them.
    pub(crate) fn insert_suspect(&mut self, start: u64, data: &[u8], origin: &Range<u64>) {
        self.add(start, data, origin, None);
    }

    /// Suspect bytes have no `policy`. The work is linear in `data`: every old piece that it meets shares at least a byte
    /// with it.
    fn add(&mut self, start: u64, data: &[u8], origin: &Range<u64>, policy: Option<Policy>) {
        let end = start + data.len() as u64;
        let part = |from: u64, to: u64| &data[(from - start) as usize..(to - start) as usize];
        let first = self.map.range(..=start).next_back().map_or(start, |(&at, _)| at);
        let (mut holes, mut covered) = (Vec::new(), start);
        for (&at, old) in self.map.range_mut(first..end.max(first)) {
            let (from, to) = (at.max(start), (at + old.bytes.len() as u64).min(end));
            if from >= to {
                continue;
            }
            if covered < from {
                holes.push(covered..from);
            }
            covered = to;
            if policy.is_some_and(|new_wins| old.is_suspect || new_wins(origin, &old.origin)) {
                old.bytes[(from - at) as usize..(to - at) as usize].copy_from_slice(part(from, to));
                if to - from == old.bytes.len() as u64 {
                    old.origin = origin.clone();
                    old.is_suspect = false;
                }
            }
        }
        for hole in holes.into_iter().chain((covered < end).then_some(covered..end)) {
            let bytes = part(hole.start, hole.end);
            self.bytes += bytes.len();
            let piece = Piece { bytes: bytes.into(), origin: origin.clone(), is_suspect: policy.is_none() };
            self.map.insert(hole.start, piece);
        }
    }

    /// Whether any piece has other bytes than `data` at offset `start`.
    pub(crate) fn differs(&self, start: i64, data: &[u8]) -> bool {
        let end = (start + data.len() as i64).max(0) as u64;
        let mut pieces =
            self.map.range(..end).rev().take_while(|(at, piece)| (**at + piece.bytes.len() as u64) as i64 > start);
        pieces.any(|(&at, piece)| {
            let from = start.max(at as i64);
            piece.bytes[(from - at as i64) as usize..]
                .iter()
                .zip(&data[(from - start) as usize..])
                .any(|(old, new)| old != new)
        })
    }

    /// The offset of the first piece.
    pub(crate) fn start(&self) -> Option<u64> {
        self.map.first_key_value().map(|(&at, _)| at)
    }

    /// Whether the first piece is suspect.
    pub(crate) fn starts_with_suspect(&self) -> bool {
        self.map.first_key_value().is_some_and(|(_, piece)| piece.is_suspect)
    }

    /// The offset just past the last piece.
    pub(crate) fn end(&self) -> u64 {
        self.map.last_key_value().map_or(0, |(at, piece)| at + piece.bytes.len() as u64)
    }

    /// Takes the first piece, if it starts at `offset`.
    pub(crate) fn take_at(&mut self, offset: u64) -> Option<Box<[u8]>> {
        let bytes = self.map.first_entry().filter(|first| *first.key() == offset)?.remove().bytes;
        self.bytes -= bytes.len();
        Some(bytes)
    }

    /// The bytes held.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The memory that they take.
    pub(crate) fn memory(&self) -> usize {
        self.bytes + self.map.len() * OVERHEAD
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HostOs;

    fn assemble(policy: Policy, packets: &[(u64, &str)]) -> String {
        let (mut pieces, mut text) = (Pieces::default(), Vec::new());
        for (start, data) in packets {
            pieces.insert(*start, data.as_bytes(), &(*start..start + data.len() as u64), policy);
        }
        while let Some(bytes) = pieces.take_at(text.len() as u64) {
            text.extend_from_slice(&bytes);
        }
        assert_eq!(pieces.memory(), 0);
        String::from_utf8(text).unwrap()
    }

    /// The six fragments with which Shankar and Paxson told the policies apart.
    #[test]
    fn each_fragment_policy_gives_its_published_result() {
        let packets = [(0, "111"), (4, "22"), (6, "333"), (1, "4444"), (6, "555"), (9, "666")];
        for (os, expected) in [
            (HostOs::Bsd, "111442333666"),
            (HostOs::Linux, "111442555666"),
            (HostOs::First, "111422333666"),
            (HostOs::Windows, "111422333666"),
            (HostOs::Last, "144442555666"),
            (HostOs::BsdRight, "144422555666"),
        ] {
            assert_eq!(assemble(os.fragment_policy(), &packets), expected, "{os:?}");
        }
    }

    #[test]
    fn segment_policies_differ_on_a_shared_start() {
        for (os, longer, equal) in [
            (HostOs::Windows, "aab", "aa"),
            (HostOs::Linux, "bbb", "aa"),
            (HostOs::OldLinux, "bbb", "bb"),
            (HostOs::Solaris, "bbb", "bb"),
        ] {
            assert_eq!(assemble(os.segment_policy(), &[(0, "aa"), (0, "bbb")]), longer, "{os:?}");
            assert_eq!(assemble(os.segment_policy(), &[(0, "aa"), (0, "bb")]), equal, "{os:?}");
        }
    }
}

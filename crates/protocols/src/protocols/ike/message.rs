//! The layout of an IKE message.

use crate::parser::prelude::*;

pub(super) const HEADER: usize = 28;
pub(super) const V1: u8 = 0x10;
pub(super) const V2: u8 = 0x20;

/// A message that fills its datagram.
#[derive(Clone, Copy)]
pub(super) struct Message<'a>(pub(super) &'a [u8]);

/// A chain of payloads, each as its type and its content.
fn chain(mut kind: u8, data: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut reader = Reader(data);
    std::iter::from_fn(move || {
        let ([next, _], length) = (reader.array().filter(|_| kind != 0)?, reader.be16()?);
        Some((std::mem::replace(&mut kind, next), reader.take(usize::from(length).checked_sub(4)?)?))
    })
}

impl<'a> Message<'a> {
    pub(super) fn new(data: &'a [u8]) -> Option<Self> {
        let header: &[u8; HEADER] = data.first_chunk()?;
        let is_known = matches!((header[17], header[18]), (V1, 1..=6 | 32 | 33) | (V2, 34..=37));
        (is_known && big_endian(&header[24..]) == data.len() as u64).then_some(Message(data))
    }

    pub(super) fn version(self) -> u8 {
        self.0[17]
    }

    pub(super) fn is_encrypted(self) -> bool {
        self.version() == V1 && self.0[19] & 1 != 0
    }

    /// Whether version 2's original initiator sent it.
    pub(super) fn is_initiators(self) -> bool {
        self.0[19] & 8 != 0
    }

    /// The two versions number their payloads apart: from 1, and from 33.
    pub(super) fn payloads(self) -> impl Iterator<Item = (u8, &'a [u8])> {
        chain(if self.is_encrypted() { 0 } else { self.0[16] }, &self.0[HEADER..])
    }

    /// Each proposal's protocol, with its transforms.
    pub(super) fn proposals(self) -> impl Iterator<Item = (u8, impl Iterator<Item = &'a [u8]>)> {
        let associations = self.payloads().filter_map(|(kind, content)| match kind {
            1 => content.get(8..),
            33 => Some(content),
            _ => None,
        });
        associations.flat_map(|proposals| chain(2, proposals)).filter_map(|(_, proposal)| {
            let spi = usize::from(*proposal.get(2)?);
            Some((proposal[1], chain(3, proposal.get(4 + spi..)?).map(|(_, transform)| transform)))
        })
    }
}

/// The types and values of the attributes of a transform of version 1.
pub(super) fn attributes(transform: &[u8]) -> impl Iterator<Item = (u16, u64)> {
    let mut reader = Reader(transform.get(4..).unwrap_or_default());
    std::iter::from_fn(move || {
        let kind = reader.be16()?;
        Some((kind & 0x7fff, big_endian(if kind >= 0x8000 { reader.take(2)? } else { reader.prefixed(2)? })))
    })
}

/// The type and the identifier of a transform of version 2.
pub(super) fn algorithm(transform: &[u8]) -> Option<(u8, u16)> {
    transform.first_chunk().map(|&[kind, _, high, low]| (kind, u16::from_be_bytes([high, low])))
}

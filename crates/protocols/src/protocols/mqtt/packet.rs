//! The layout of an MQTT packet.

use crate::parser::prelude::*;

pub(super) const CONNECT: u8 = 1;
pub(super) const CONNACK: u8 = 2;
pub(super) const PUBLISH: u8 = 3;
pub(super) const PUBACK: u8 = 4;
pub(super) const PUBREC: u8 = 5;
pub(super) const PUBREL: u8 = 6;
pub(super) const PUBCOMP: u8 = 7;
pub(super) const SUBSCRIBE: u8 = 8;
pub(super) const SUBACK: u8 = 9;
pub(super) const UNSUBSCRIBE: u8 = 10;
pub(super) const UNSUBACK: u8 = 11;
pub(super) const DISCONNECT: u8 = 14;
pub(super) const AUTH: u8 = 15;

/// A variable byte integer.
pub(super) fn length(reader: &mut Reader) -> Option<usize> {
    let digits = reader.0.iter().take(4).position(|&byte| byte < 0x80)? + 1;
    Some(reader.take(digits)?.iter().rfold(0, |length, &byte| length << 7 | usize::from(byte & 0x7f)))
}

/// The parts of a packet, as far as it has them.
#[derive(Default)]
pub(super) struct Packet<'a> {
    pub(super) kind: u8,
    pub(super) flags: u8,
    pub(super) version: u8,
    pub(super) id: Option<u16>,
    pub(super) properties: &'a [u8],
    /// The flags of a CONNECT or a CONNACK.
    pub(super) options: u8,
    pub(super) codes: &'a [u8],
    /// The protocol's name, the client's identifier, the will's topic and message, the user and the password.
    pub(super) connect: [Option<&'a [u8]>; 6],
    pub(super) will_properties: &'a [u8],
    pub(super) topic: Option<&'a [u8]>,
    /// A publication's message, or a subscription's topics.
    pub(super) rest: &'a [u8],
}

impl<'a> Packet<'a> {
    /// Reads a packet after its fixed header, and answers whether it had all its parts.
    pub(super) fn parse(first: u8, version: u8, body: &'a [u8]) -> (Self, bool) {
        let mut packet = Packet { kind: first >> 4, flags: first & 15, version, ..Packet::default() };
        let is_whole = packet.read(Reader(body)).is_some();
        (packet, is_whole)
    }

    pub(super) fn qos(&self) -> u8 {
        self.flags >> 1 & 3
    }

    fn properties(&self, body: &mut Reader<'a>) -> Option<&'a [u8]> {
        let length = if self.version >= 5 && !body.0.is_empty() { length(body)? } else { 0 };
        body.take(length)
    }

    fn read(&mut self, mut body: Reader<'a>) -> Option<()> {
        match self.kind {
            CONNECT => {
                self.connect[0] = Some(body.prefixed(2)?);
                [self.version, self.options, _, _] = body.array()?;
            }
            CONNACK => self.options = body.u8()?,
            PUBLISH => {
                self.topic = Some(body.prefixed(2)?);
                self.id = if self.qos() > 0 { Some(body.be16()?) } else { None };
            }
            PUBACK..=UNSUBACK => self.id = Some(body.be16()?),
            _ => {}
        }
        if matches!(self.kind, CONNACK | PUBACK..=PUBCOMP | DISCONNECT | AUTH) {
            // Version 5 may leave out a code of 0.
            self.codes = body.take(1).unwrap_or(if self.version >= 5 { &[0] } else { &[] });
        }
        self.properties = self.properties(&mut body)?;
        if self.kind == CONNECT {
            self.connect[1] = Some(body.prefixed(2)?);
            if self.options & 4 != 0 {
                self.will_properties = self.properties(&mut body)?;
            }
            for (index, flag) in [(2, 4), (3, 4), (4, 0x80), (5, 0x40)] {
                if self.options & flag != 0 {
                    self.connect[index] = Some(body.prefixed(2)?);
                }
            }
        }
        *if matches!(self.kind, SUBACK | UNSUBACK) { &mut self.codes } else { &mut self.rest } = body.0;
        Some(())
    }

    /// The topics of a SUBSCRIBE with their options, or those of an UNSUBSCRIBE.
    pub(super) fn topics(&self) -> impl Iterator<Item = (&'a [u8], u8)> + use<'a> {
        let (kind, mut rest) = (self.kind, Reader(self.rest));
        std::iter::from_fn(move || match kind {
            SUBSCRIBE => rest.prefixed(2).zip(rest.u8()),
            UNSUBSCRIBE => rest.prefixed(2).zip(Some(0)),
            _ => None,
        })
    }
}

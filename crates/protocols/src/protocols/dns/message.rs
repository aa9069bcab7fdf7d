//! The layout of a DNS message (RFC 1035, section 4.1).

use crate::formats::reader::{Reader, big_endian};

pub(super) const HEADER: usize = 12;
/// Legal names have at most 255 bytes. Tunnels have been seen with more.
const MAX_NAME: usize = 1025;
/// How many compression pointers one name may follow, against loops.
const MAX_POINTERS: usize = 32;
/// Real queries have one question. Each further one can stand for a long name in six bytes.
const MAX_QUESTIONS: usize = 64;

/// A message that is at least as long as its header.
#[derive(Clone, Copy)]
pub(super) struct Message<'a>(&'a [u8]);

/// A question or a resource record. Names are offsets into the message.
pub(super) struct Record<'a> {
    pub(super) name: usize,
    pub(super) kind: u16,
    class: u16,
    pub(super) ttl: u32,
    pub(super) data: &'a [u8],
    pub(super) end: usize,
}

impl<'a> Message<'a> {
    pub(super) fn new(data: &'a [u8]) -> Option<Self> {
        (data.len() >= HEADER).then_some(Message(data))
    }

    fn word(self, index: usize) -> u16 {
        big_endian(&self.0[2 * index..][..2]) as u16
    }

    pub(super) fn id(self) -> u16 {
        self.word(0)
    }

    pub(super) fn flags(self) -> u16 {
        self.word(1)
    }

    pub(super) fn is_response(self) -> bool {
        self.flags() >> 15 == 1
    }

    pub(super) fn opcode(self) -> u16 {
        self.flags() >> 11 & 15
    }

    /// How many questions, answers, authorities and additional records it claims.
    pub(super) fn counts(self) -> [usize; 4] {
        [2, 3, 4, 5].map(|index| self.word(index).into())
    }

    /// Whether the header could be that of a message of `length` bytes.
    pub(super) fn is_plausible(self, length: usize) -> bool {
        let records: usize = self.counts().iter().sum();
        HEADER + 5 * records <= length && (records > 0 || length == HEADER)
    }

    /// A standard query with one question, and at most an EDNS record besides.
    pub(super) fn has_ordinary_query_header(self) -> bool {
        self.flags() & !0x0130 == 0 && matches!(self.counts(), [1, 0, 0, 0 | 1])
    }

    /// Whether its question is for a printable Internet name, and its records fill it exactly.
    /// A query for a DNSCrypt certificate opens a flow of that protocol, and does not count.
    pub(super) fn is_ordinary_query(self) -> bool {
        self.questions().next().is_some_and(|question| {
            let mut name = Vec::new();
            self.push_name(question.name, &mut name);
            let end = self.records().last().map_or(question.end, |record| record.end);
            question.class == 1
                && end == self.0.len()
                && !name.is_empty()
                && name.iter().all(u8::is_ascii_graphic)
                && !name.starts_with(b"2.dnscrypt-cert.")
        })
    }

    pub(super) fn questions(self) -> impl Iterator<Item = Record<'a>> {
        self.section(HEADER, true).take(self.counts()[0].min(MAX_QUESTIONS))
    }

    /// The answers, authorities and additional records.
    pub(super) fn records(self) -> impl Iterator<Item = Record<'a>> {
        let start = self.questions().last().map_or(HEADER, |question| question.end);
        self.section(start, false).take(self.counts()[1..].iter().sum())
    }

    fn section(self, mut at: usize, are_questions: bool) -> impl Iterator<Item = Record<'a>> {
        std::iter::from_fn(move || {
            let mut reader = Reader::at(self.0, at)?;
            loop {
                match reader.u8()? {
                    0 => break,
                    0xc0.. => break reader.u8().map(drop)?,
                    length => reader.take(length.into())?,
                };
            }
            let (kind, class) = (reader.be16()?, reader.be16()?);
            let (ttl, data) = if are_questions { (0, &[][..]) } else { (reader.be32()?, reader.prefixed(2)?) };
            let end = self.0.len() - reader.0.len();
            Some(Record { name: std::mem::replace(&mut at, end), kind, class, ttl, data, end })
        })
    }

    /// Appends the name at an offset, with dots between its labels, as far as it is well formed.
    pub(super) fn push_name(self, mut at: usize, out: &mut Vec<u8>) {
        let (start, mut pointers) = (out.len(), 0);
        while out.len() - start < MAX_NAME && pointers <= MAX_POINTERS {
            match self.0.get(at..) {
                Some([high @ 0xc0..=0xff, low, ..]) => {
                    at = usize::from(u16::from_be_bytes([high & 0x3f, *low]));
                    pointers += 1;
                }
                Some([length @ 1..0xc0, rest @ ..]) if rest.len() >= usize::from(*length) => {
                    out.extend((out.len() > start).then_some(b'.'));
                    out.extend_from_slice(&rest[..usize::from(*length)]);
                    at += 1 + usize::from(*length);
                }
                _ => break,
            }
        }
        out.truncate(start + MAX_NAME);
    }
}

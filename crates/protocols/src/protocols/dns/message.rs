//! The layout of a DNS message (RFC 1035, section 4.1).

use crate::formats::reader::{Reader, big_endian};

pub(in crate::protocols) const HEADER: usize = 12;
/// Legal names have at most 255 bytes. Tunnels have been seen with more.
const MAX_NAME: usize = 1025;
/// How many compression pointers one name may follow, against loops.
const MAX_POINTERS: usize = 32;
/// Real queries have one question. Each further one can stand for a long name in six bytes.
pub(super) const MAX_QUESTIONS: usize = 64;
/// The class IN. Multicast DNS has a flag in the top bit of a class.
const INTERNET: u16 = 1;

/// A message that is at least as long as its header.
#[derive(Clone, Copy)]
pub(in crate::protocols) struct Message<'a>(&'a [u8]);

/// A question or a resource record. Names are offsets into the message.
#[derive(Clone, Copy)]
pub(in crate::protocols) struct Record<'a> {
    pub(in crate::protocols) name: usize,
    pub(in crate::protocols) kind: u16,
    pub(super) class: u16,
    pub(in crate::protocols) ttl: u32,
    pub(in crate::protocols) data: &'a [u8],
    pub(in crate::protocols) end: usize,
}

#[derive(Clone, Copy)]
pub(in crate::protocols) enum Section {
    Questions,
    Answers,
    Authorities,
    Additionals,
}

/// Why a name was not read to its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::protocols) enum NameFault {
    TooLong,
    Loop,
    TooManyPointers,
    Cut,
}

impl Record<'_> {
    /// False of an OPT record that ends inside one of its options (RFC 6891, section 6.1.2).
    pub(super) fn has_whole_options(&self) -> bool {
        const OPT: u16 = 41;
        let mut options = Reader(if self.kind == OPT { self.data } else { &[] });
        while !options.0.is_empty() {
            if options.be16().and_then(|_code| options.prefixed(2)).is_none() {
                return false;
            }
        }
        true
    }
}

impl<'a> Message<'a> {
    pub(in crate::protocols) fn new(data: &'a [u8]) -> Option<Self> {
        (data.len() >= HEADER).then_some(Message(data))
    }

    fn word(self, index: usize) -> u16 {
        big_endian(&self.0[2 * index..][..2]) as u16
    }

    pub(in crate::protocols) fn id(self) -> u16 {
        self.word(0)
    }

    pub(in crate::protocols) fn flags(self) -> u16 {
        self.word(1)
    }

    pub(in crate::protocols) fn is_response(self) -> bool {
        self.flags() >> 15 == 1
    }

    pub(in crate::protocols) fn opcode(self) -> u16 {
        self.flags() >> 11 & 15
    }

    /// How many questions, answers, authorities and additional records it claims.
    pub(in crate::protocols) fn counts(self) -> [usize; 4] {
        [2, 3, 4, 5].map(|index| self.word(index).into())
    }

    /// Whether the header could be that of a message of `length` bytes.
    pub(in crate::protocols) fn is_plausible(self, length: usize) -> bool {
        let records: usize = self.counts().iter().sum();
        HEADER + 5 * records <= length && (records > 0 || length == HEADER)
    }

    /// Whether a message of which all has come is worth reading. After a sound question, it may claim more records than
    /// fit: a tunnel's own server would not mind.
    pub(in crate::protocols) fn is_readable(self) -> bool {
        let has_question = || self.questions().next().is_some_and(|question| question.class & 0x7fff == INTERNET);
        self.is_plausible(self.0.len()) || self.counts().iter().sum::<usize>() < self.0.len() && has_question()
    }

    /// Whether it has all the questions and records that it claims.
    pub(super) fn is_whole(self) -> bool {
        self.questions().count() + self.records().count() == self.counts().iter().sum::<usize>()
    }

    /// A standard query with one question, and at most an EDNS record besides.
    pub(in crate::protocols) fn has_ordinary_query_header(self) -> bool {
        self.flags() & !0x0130 == 0 && matches!(self.counts(), [1, 0, 0, 0 | 1])
    }

    /// Whether its question is for a printable Internet name, and its records fill it exactly.
    /// A query for a DNSCrypt certificate opens a flow of that protocol, and does not count.
    pub(in crate::protocols) fn is_ordinary_query(self) -> bool {
        self.questions().next().is_some_and(|question| {
            let mut name = Vec::new();
            self.push_name(question.name, &mut name);
            let end = self.records().last().map_or(question.end, |record| record.end);
            question.class == INTERNET
                && end == self.0.len()
                && !name.is_empty()
                && name.iter().all(u8::is_ascii_graphic)
                && !name.starts_with(b"2.dnscrypt-cert.")
        })
    }

    pub(in crate::protocols) fn questions(self) -> impl Iterator<Item = Record<'a>> {
        self.entries(HEADER, true).take(self.counts()[0].min(MAX_QUESTIONS))
    }

    /// The answers, authorities and additional records.
    pub(in crate::protocols) fn records(self) -> impl Iterator<Item = Record<'a>> {
        let start = self.questions().last().map_or(HEADER, |question| question.end);
        self.entries(start, false).take(self.counts()[1..].iter().sum())
    }

    pub(in crate::protocols) fn section(self, section: Section) -> impl Iterator<Item = Record<'a>> {
        let (counts, index) = (self.counts(), section as usize);
        let before = counts[1..index.max(1)].iter().sum();
        let others = (index > 0 && counts[index] > 0).then(|| self.records().skip(before).take(counts[index]));
        self.questions().take(if index == 0 { usize::MAX } else { 0 }).chain(others.into_iter().flatten())
    }

    /// The offset after the name at `at`, as it is written there.
    pub(in crate::protocols) fn name_end(self, at: usize) -> Option<usize> {
        let mut reader = Reader::at(self.0, at)?;
        loop {
            match reader.u8()? {
                0 => break,
                0xc0.. => break reader.u8().map(drop)?,
                length => reader.take(length.into())?,
            };
        }
        Some(self.0.len() - reader.0.len())
    }

    fn entries(self, mut at: usize, are_questions: bool) -> impl Iterator<Item = Record<'a>> {
        std::iter::from_fn(move || {
            let mut reader = Reader::at(self.0, self.name_end(at)?)?;
            let (kind, class) = (reader.be16()?, reader.be16()?);
            let (ttl, data) = if are_questions { (0, &[][..]) } else { (reader.be32()?, reader.prefixed(2)?) };
            let end = self.0.len() - reader.0.len();
            Some(Record { name: std::mem::replace(&mut at, end), kind, class, ttl, data, end })
        })
    }

    /// Appends the name at an offset, with dots between its labels, as far as it is well formed.
    pub(in crate::protocols) fn push_name(self, at: usize, out: &mut Vec<u8>) {
        let start = out.len();
        _ = self.walk_name(at, |label| {
            out.extend((out.len() > start).then_some(b'.'));
            out.extend_from_slice(label);
        });
        out.truncate(start + MAX_NAME);
    }

    /// Gives `label` each label of the name at an offset.
    #[inline]
    pub(in crate::protocols) fn walk_name(self, mut at: usize, mut label: impl FnMut(&[u8])) -> Result<(), NameFault> {
        let (mut size, mut pointers) = (0, 0);
        loop {
            match self.0.get(at..) {
                Some([0, ..]) => return Ok(()),
                _ if size > MAX_NAME => return Err(NameFault::TooLong),
                _ if pointers > MAX_POINTERS => return Err(NameFault::TooManyPointers),
                Some([high @ 0xc0..=0xff, low, ..]) => {
                    let target = usize::from(u16::from_be_bytes([high & 0x3f, *low]));
                    if std::mem::replace(&mut at, target) == target {
                        return Err(NameFault::Loop);
                    }
                    pointers += 1;
                }
                Some([length @ 1..0xc0, rest @ ..]) if rest.len() >= usize::from(*length) => {
                    label(&rest[..usize::from(*length)]);
                    at += 1 + usize::from(*length);
                    size += 1 + usize::from(*length);
                }
                _ => return Err(NameFault::Cut),
            }
        }
    }
}

//! A block of `Name: value` lines, as in HTTP and MIME.

use std::borrow::Cow;
use std::ops::Range;

use super::text::{chomp, is_printable, is_space, is_token, push_all, skip_space, split_once, trim_end};

/// Headers past this many are left out.
const MAX_HEADERS: usize = 1024;
/// A repeated name is looked for among this many headers, which keeps the work per line constant.
const MERGE_WINDOW: usize = 128;
/// A block that is full still takes one of each of these, so that padding cannot hide them.
#[rustfmt::skip]
const KEY_HEADERS: [&str; 16] = [
    ":method", ":path", ":authority", ":status", "host", "user-agent", "referer", "cookie", "location", "upgrade",
    "content-length", "transfer-encoding", "content-encoding", "content-type", "content-disposition",
    "content-transfer-encoding",
];
const MAX_KEY_VALUE: usize = 1024;

struct Entry {
    name: Range<usize>,
    /// It includes the line ends of a folded value.
    value: Range<usize>,
    folded: bool,
    /// Whether an earlier entry has this name.
    repeat: bool,
    /// The next entry of this name, and in the first entry the last one.
    next: Option<usize>,
    last: usize,
}

/// Headers in order of first appearance. The values of a repeated name read as one, joined by commas.
#[derive(Default)]
pub(crate) struct Headers {
    text: Vec<u8>,
    entries: Vec<Entry>,
    overflowed: bool,
    /// Which of `KEY_HEADERS` have been taken since, as bits.
    key_headers: u16,
}

/// One name, with all its values.
#[derive(Clone, Copy)]
pub(crate) struct Header<'a> {
    headers: &'a Headers,
    entry: &'a Entry,
}

/// Whether a line, without its line end, is a name, a colon and a printable value (RFC 9110, section 5).
pub(crate) fn is_field(line: &[u8]) -> bool {
    split_once(line, b':').is_some_and(|(name, value)| is_token(name) && is_printable(value))
}

impl Headers {
    /// The headers of a block that [`raw`](Self::raw) gave.
    pub(crate) fn parse(raw: &[u8]) -> Headers {
        let mut headers = Headers::default();
        for line in raw.split_inclusive(|&byte| byte == b'\n') {
            headers.push_line(line, usize::MAX);
        }
        headers
    }

    /// How many lines repeat an earlier name.
    pub(crate) fn repeats(&self) -> usize {
        self.entries.iter().filter(|entry| entry.repeat).count()
    }

    /// The names that are given more than once.
    pub(crate) fn repeated(&self) -> impl Iterator<Item = Header<'_>> {
        self.iter().filter(|header| header.entry.next.is_some())
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.entries.clear();
        self.overflowed = false;
        self.key_headers = 0;
    }

    /// The lines as they came.
    pub(crate) fn raw(&self) -> &[u8] {
        &self.text
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether something was left out.
    pub(crate) fn overflowed(&self) -> bool {
        self.overflowed
    }

    pub(crate) fn memory(&self) -> usize {
        self.text.capacity() + self.entries.capacity() * size_of::<Entry>()
    }

    /// Takes a line with its line end, unless the block would outgrow `limit`.
    pub(crate) fn push_line(&mut self, line: &[u8], limit: usize) {
        let start = self.text.len();
        if start + line.len() > limit || self.is_full() {
            let (name, value) = split_once(line, b':').unwrap_or_default();
            return self.overflow(name.trim_ascii_end(), value.trim_ascii());
        }
        self.text.extend_from_slice(line);
        let line = chomp(line);
        let end = start + trim_end(line).len();
        match (line.first(), self.entries.last_mut()) {
            (None, _) => {}
            (Some(b' ' | b'\t'), Some(entry)) => {
                entry.value.end = entry.value.end.max(end);
                entry.folded = true;
            }
            _ => {
                let (name, value) = split_once(line, b':').unwrap_or((b"", line));
                let is_kept = |&byte: &u8| !is_space(byte) && byte != 0;
                let name_start = start + name.iter().position(is_kept).unwrap_or(0);
                let name_end = start + name.iter().rposition(is_kept).map_or(0, |last| last + 1);
                let value_start = start + line.len() - skip_space(value).len();
                self.index(name_start..name_end, value_start..end.max(value_start));
            }
        }
    }

    /// Takes a header that is already split, unless the block would outgrow `limit`.
    pub(crate) fn push(&mut self, name: &[u8], value: &[u8], limit: usize) {
        if self.text.len() + name.len() + value.len() > limit || self.is_full() {
            self.overflow(name, value);
        } else {
            self.append(name, value);
        }
    }

    fn is_full(&self) -> bool {
        self.overflowed || self.entries.len() >= MAX_HEADERS
    }

    fn overflow(&mut self, name: &[u8], value: &[u8]) {
        self.overflowed = true;
        let bit = KEY_HEADERS.iter().position(|key| name.eq_ignore_ascii_case(key.as_bytes())).map_or(0, |at| 1 << at);
        if bit & !self.key_headers != 0 {
            self.key_headers |= bit;
            self.append(name, &value[..value.len().min(MAX_KEY_VALUE)]);
        }
    }

    fn append(&mut self, name: &[u8], value: &[u8]) {
        let start = self.text.len();
        push_all(&mut self.text, &[name, b": ", value, b"\r\n"]);
        self.index(start..start + name.len(), start + name.len() + 2..self.text.len() - 2);
    }

    fn index(&mut self, name: Range<usize>, value: Range<usize>) {
        let index = self.entries.len();
        let first = self.entries.iter().take(MERGE_WINDOW).position(|entry| {
            entry.name.len() == name.len()
                && self.text[entry.name.clone()].eq_ignore_ascii_case(&self.text[name.clone()])
        });
        if let Some(first) = first {
            let last = std::mem::replace(&mut self.entries[first].last, index);
            self.entries[last].next = Some(index);
        }
        self.entries.push(Entry { name, value, folded: false, repeat: first.is_some(), next: None, last: index });
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Header<'_>> {
        self.entries.iter().filter(|entry| !entry.repeat).map(|entry| Header { headers: self, entry })
    }

    /// Every name and value as it came, with repeats apart.
    pub(crate) fn lines(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.entries.iter().map(|entry| (&self.text[entry.name.clone()], &self.text[entry.value.clone()]))
    }

    pub(crate) fn get(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.iter().find(|header| header.is(name)).map(Header::value)
    }
}

impl<'a> Header<'a> {
    pub(crate) fn name(self) -> &'a [u8] {
        &self.headers.text[self.entry.name.clone()]
    }

    #[inline]
    pub(crate) fn is(self, name: &str) -> bool {
        self.entry.name.len() == name.len() && self.name().eq_ignore_ascii_case(name.as_bytes())
    }

    /// The value: a slice of [`Headers::raw`] unless it was folded or repeated.
    pub(crate) fn value(self) -> Cow<'a, [u8]> {
        let Headers { text, entries, .. } = self.headers;
        // A second length is a contradiction, not a list.
        let next = |entry: &&Entry| entry.next.filter(|_| !self.is("content-length")).map(|next| &entries[next]);
        if !self.entry.folded && next(&self.entry).is_none() {
            return Cow::Borrowed(&text[self.entry.value.clone()]);
        }
        let mut joined = Vec::new();
        for (index, entry) in std::iter::successors(Some(self.entry), next).enumerate() {
            if index > 0 {
                joined.extend_from_slice(b", ");
            }
            let lines = text[entry.value.clone()].trim_ascii_start().split_inclusive(|&byte| byte == b'\n');
            for line in lines {
                joined.extend_from_slice(chomp(line));
            }
        }
        Cow::Owned(joined)
    }
}

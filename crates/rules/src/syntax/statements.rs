//! Cuts a file into statements: rules and directives, without comments, with their lines joined.

use super::names::is_action;
use super::value::first_word;
use std::borrow::Cow;

/// The longest rule of Emerging Threats Open has about 8 KiB.
pub(crate) const MAX_STATEMENT_BYTES: usize = 64 << 10;

const DIRECTIVES: &[&str] = &["var", "ipvar", "portvar", "include", "config", "suppress", "threshold", "event_filter"];

pub(crate) struct Statement<'a> {
    /// Empty if it is `too_long`.
    pub(crate) text: Cow<'a, str>,
    /// Whether it was not UTF-8, and was decoded a byte to a character.
    pub(crate) latin1: bool,
    pub(crate) too_long: bool,
    first: Piece,
    more: Vec<Piece>,
}

/// Says that the text from `offset` on came from this line and column.
#[derive(Clone, Copy)]
struct Piece {
    offset: usize,
    line: u32,
    column: usize,
}

impl Statement<'_> {
    pub(crate) fn line(&self) -> u32 {
        self.first.line
    }

    /// The text as one line, in the file's encoding.
    pub(crate) fn bytes(&self) -> Box<[u8]> {
        if self.latin1 { self.text.chars().map(|c| c as u8).collect() } else { self.text.as_bytes().into() }
    }

    /// The line and column of a byte of the text.
    pub(crate) fn position(&self, offset: usize) -> (u32, u32) {
        let characters = self.text[..offset].chars().count();
        let piece = self.more.iter().rfind(|piece| piece.offset <= characters).unwrap_or(&self.first);
        (piece.line, (piece.column + characters - piece.offset) as u32)
    }
}

#[derive(Clone)]
pub(crate) struct Statements<'a> {
    rest: &'a [u8],
    line: u32,
    /// What ends the block comment that we are in.
    comment_end: Option<&'static [u8]>,
    /// Whether a search of the rest has failed to find `#end`.
    lacks_end: bool,
}

impl<'a> Statements<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Statements { rest: bytes, line: 0, comment_end: None, lacks_end: false }
    }

    /// Snort 3's `#begin` comments out all up to `#end`. Without one it is an ordinary comment.
    fn has_end(&mut self) -> bool {
        self.lacks_end = self.lacks_end || memchr::memmem::find(self.rest, b"#end").is_none();
        !self.lacks_end
    }

    /// The next line that is neither blank nor a comment, with its indentation. Lines end with LF, CRLF or CR.
    fn next_line(&mut self) -> Option<&'a [u8]> {
        while !self.rest.is_empty() {
            let (mut line, rest) =
                self.rest.split_at(memchr::memchr2(b'\n', b'\r', self.rest).unwrap_or(self.rest.len()));
            self.rest = rest.strip_prefix(b"\r\n").or(rest.get(1..)).unwrap_or_default();
            self.line = self.line.saturating_add(1);
            // Files joined end to end have a byte-order mark at each seam.
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
            if self.comment_end.is_none() {
                self.comment_end = match line.trim_ascii_start() {
                    b"#begin" if self.has_end() => Some(b"#end"),
                    [b'/', b'*', ..] => Some(b"*/"),
                    _ => None,
                };
            }
            if let Some(end) = self.comment_end {
                let Some(at) = memchr::memmem::find(line, end) else { continue };
                line = &line[at + end.len()..];
                self.comment_end = None;
            }
            if !matches!(line.trim_ascii_start(), [] | [b'#', ..] | [0x1a]) {
                return Some(line);
            }
        }
        None
    }

    /// Whether the next line starts a statement, so that a rule which lacks its `)` does not swallow it.
    fn at_statement(&self) -> bool {
        self.clone().next_line().is_none_or(|line| {
            let (text, _) = decode(&line.trim_ascii_start()[..line.trim_ascii_start().len().min(32)]);
            let (word, rest) = first_word(&text);
            (is_action(word) || DIRECTIVES.contains(&word)) && !rest.starts_with([':', ';'])
        })
    }

    /// Joins lines that end in a backslash, and, as Snort 3 does, the lines of a rule up to its `)`.
    fn join(&mut self, mut line: &'a [u8], first: Piece) -> Statement<'a> {
        let (mut bytes, mut more, mut length, mut characters) = (Vec::new(), Vec::new(), 0, 0);
        let is_rule = is_action(first_word(&decode(&line[..line.len().min(32)]).0).0);
        let mut in_string = false;
        loop {
            let (continued, piece) = line.strip_suffix(b"\\").map_or((false, line), |piece| (true, piece));
            let piece = blank_comments(piece, &mut in_string, &mut self.comment_end);
            length += piece.len();
            if length <= MAX_STATEMENT_BYTES {
                characters += decode(&piece).0.chars().count() + usize::from(!continued);
                bytes.extend_from_slice(&piece);
                bytes.extend((!continued).then_some(b' '));
            }
            let closed = (!in_string || length > MAX_STATEMENT_BYTES) && piece.trim_ascii_end().ends_with(b")");
            if !continued && (closed || !is_rule || self.at_statement()) {
                break;
            }
            let Some(next) = self.next_line() else { break };
            line = next;
            if length <= MAX_STATEMENT_BYTES {
                more.push(Piece { offset: characters, line: self.line, column: 1 });
            }
        }
        let too_long = length > MAX_STATEMENT_BYTES;
        let (text, latin1) = decode(if too_long { &[] } else { bytes.trim_ascii_end() });
        Statement { text: text.into_owned().into(), latin1, too_long, first, more }
    }
}

impl<'a> Iterator for Statements<'a> {
    type Item = Statement<'a>;

    fn next(&mut self) -> Option<Statement<'a>> {
        let indented = self.next_line()?;
        let line = indented.trim_ascii_start();
        let first = Piece { offset: 0, line: self.line, column: 1 + indented.len() - line.len() };
        let plain = (line.ends_with(b";)") || line.ends_with(b"; )")) && line.len() <= MAX_STATEMENT_BYTES;
        if !plain || has_comment(line) {
            return Some(self.join(line, first));
        }
        let (text, latin1) = decode(line);
        Some(Statement { text, latin1, too_long: false, first, more: Vec::new() })
    }
}

fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    match str::from_utf8(bytes) {
        Ok(text) => (text.into(), false),
        Err(_) => (bytes.iter().copied().map(char::from).collect(), true),
    }
}

/// Whether a comment starts at `at`: where a statement or an option could start, and not inside a value.
fn starts_comment(line: &[u8], at: usize) -> bool {
    let before = &line[..at];
    match (&line[at..], before.trim_ascii_end()) {
        (_, [.., b'\\', b';']) => false,
        ([b'#', ..] | [b'/', b'*', ..], [] | [.., b';' | b'(' | b')']) => true,
        ([b'#', ..], code) => code.len() < before.len() && !code.contains(&b';'),
        _ => false,
    }
}

fn has_comment(line: &[u8]) -> bool {
    let mut marks = memchr::memchr2_iter(b'#', b'*', line).map(|at| at - usize::from(line[at] == b'*' && at > 0));
    marks.any(|at| starts_comment(line, at)) && blank_comments(line, &mut false, &mut None).as_ref() != line
}

/// Removes a trailing comment, and puts spaces in place of `/* */` comments so that columns stay true.
fn blank_comments<'a>(line: &'a [u8], in_string: &mut bool, comment_end: &mut Option<&'static [u8]>) -> Cow<'a, [u8]> {
    let (mut line, mut at) = (Cow::from(line), 0);
    while at < line.len().min(MAX_STATEMENT_BYTES) {
        match line[at] {
            b'\\' => at += 1,
            b'"' => *in_string = !*in_string,
            b'#' if !*in_string && starts_comment(&line, at) => line.to_mut().truncate(at),
            b'/' if !*in_string && starts_comment(&line, at) => match memchr::memmem::find(&line[at + 2..], b"*/") {
                Some(length) => line.to_mut()[at..at + length + 4].fill(b' '),
                None => {
                    line.to_mut().truncate(at);
                    *comment_end = Some(b"*/");
                }
            },
            _ => {}
        }
        at += 1;
    }
    line
}

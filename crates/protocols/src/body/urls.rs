//! The URLs in a mail's text.

use memchr::{memmem, memrchr};
use weir_rules::Direction::ToServer;

use super::transfer::{MAX_LINE, Transfer};
use crate::Transaction;

/// Further URLs of one mail are left out.
const MAX_URLS: usize = 256;

/// Which URLs are taken out of a mail, and how they are written.
#[derive(Clone, Default)]
pub(crate) struct UrlSettings {
    pub(crate) schemes: Vec<String>,
    pub(crate) keeps_scheme: bool,
}

/// A part that is no file.
struct Text {
    transfer: Transfer,
    /// Decoded text, in lower case, that awaits the end of its line.
    line: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Urls {
    settings: UrlSettings,
    count: usize,
    /// The part under way. After a line that only some receivers take for a boundary, the first goes on, as the others
    /// see it, and the second is the part that this line began.
    texts: Vec<Text>,
}

impl Urls {
    pub(super) fn new(settings: UrlSettings) -> Urls {
        Urls { settings, ..Urls::default() }
    }

    pub(super) fn memory(&self) -> usize {
        let schemes = &self.settings.schemes;
        self.texts.capacity() * size_of::<Text>()
            + self.texts.iter().map(|text| text.line.capacity()).sum::<usize>()
            + schemes.capacity() * size_of::<String>()
            + schemes.iter().map(String::capacity).sum::<usize>()
    }

    pub(super) fn start_text(&mut self, transaction: &mut Transaction, transfer: Transfer) {
        self.end_texts_from(transaction, 1);
        if !self.settings.schemes.is_empty() && self.count < MAX_URLS {
            self.texts.push(Text { transfer, line: Vec::new() });
        }
    }

    /// Takes a line as it was sent, or a piece of a long one.
    pub(super) fn line(&mut self, transaction: &mut Transaction, encoded: &[u8]) {
        let mut texts = std::mem::take(&mut self.texts);
        for Text { transfer, line } in &mut texts {
            let start = line.len();
            let line_end = transfer.decode(encoded, line);
            line.extend_from_slice(line_end);
            line[start..].make_ascii_lowercase();
            let whole = memrchr(b'\n', &line[start..]).map_or(0, |at| start + at + 1);
            let end = if line.len() - whole >= MAX_LINE { line.len() } else { whole };
            self.search(transaction, line.drain(..end).as_slice());
        }
        self.texts = texts;
    }

    pub(super) fn end_texts(&mut self, transaction: &mut Transaction) {
        self.end_texts_from(transaction, 0);
    }

    fn end_texts_from(&mut self, transaction: &mut Transaction, first: usize) {
        for text in self.texts.split_off(first.min(self.texts.len())) {
            self.search(transaction, &text.line);
        }
    }

    fn search(&mut self, transaction: &mut Transaction, text: &[u8]) {
        for line in text.split(|&byte| byte == b'\n') {
            for at in memmem::find_iter(line, b"://").take(MAX_URLS) {
                let UrlSettings { schemes, keeps_scheme } = &self.settings;
                let Some(scheme) = schemes.iter().find(|scheme| line[..at].ends_with(scheme.as_bytes())) else {
                    continue;
                };
                let length = line[at + 3..].iter().take_while(|byte| !b" \"'<>]\t\r".contains(byte)).count();
                let url = &line[if *keeps_scheme { at - scheme.len() } else { at + 3 }..at + 3 + length];
                if length > 0 && self.count < MAX_URLS && !transaction.all_noted("url").any(|known| known == url) {
                    self.count += 1;
                    transaction.note("url", url);
                    transaction.named("email.url", ToServer, url);
                    transaction.event_if(self.count == MAX_URLS, ToServer, "smtp.mime_max_urls");
                }
            }
        }
    }
}

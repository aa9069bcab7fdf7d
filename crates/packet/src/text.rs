//! Text from packets, rules and file names, made safe for terminals and line-based logs.

use std::fmt::{self, Display, Write};

/// Whether `character` can drive a terminal, break a line, reorder the text around it or hide in it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            // The line and paragraph separators.
            '\u{2028}' | '\u{2029}'
            // The marks, embeddings, overrides and isolates of the bidirectional algorithm (UAX #9, section 2).
            | '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
            // Format characters without a glyph: joiners, invisible operators, annotations and tags.
            | '\u{ad}' | '\u{180e}' | '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{2064}' | '\u{206a}'..='\u{206f}'
            | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}'
        )
}

/// Displays text with every [unprintable](is_unprintable) character escaped, as `\n` or `\u{202e}`.
///
/// ```
/// use weir_packet::text::Printable;
///
/// assert_eq!(Printable("café\u{202e}fdp.exe\n").to_string(), r"café\u{202e}fdp.exe\n");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Most text is plain ASCII, which is told many bytes at a time.
        if self.0.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte)) {
            return f.write_str(self.0);
        }
        let mut written = 0;
        for (at, character) in self.0.char_indices().filter(|(_, character)| is_unprintable(*character)) {
            f.write_str(&self.0[written..at])?;
            character.escape_default().try_for_each(|part| f.write_char(part))?;
            written = at + character.len_utf8();
        }
        f.write_str(&self.0[written..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_mislead_a_reader_is_escaped() {
        let hostile = "\x1b[2J\u{9b}\u{85}\u{2028}\u{2029}\u{202e}\u{2067}\u{200b}\u{e0041}";
        let escaped = r"\u{1b}[2J\u{9b}\u{85}\u{2028}\u{2029}\u{202e}\u{2067}\u{200b}\u{e0041}";
        assert_eq!(Printable(hostile).to_string(), escaped);
        let ordinary = "C:\\temp \"naïve\" 日本語 שלום e\u{301}";
        assert_eq!(Printable(ordinary).to_string(), ordinary);
    }
}

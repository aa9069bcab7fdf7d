//! The byte that Windows makes of a character. The look-alikes of ASCII matter, as they can hide a path.

/// Runs of characters that code page 1252 fits to ASCII: the first character, and a byte for each from there on.
#[rustfmt::skip]
const RUNS: &[(u32, &[u8])] = &[
    (0x0100, b"AaAaAaCcCcCcCcDd?dEeEeEeEeEeGgGgGgGgHhHhIiIiIiIiIi??JjKk?LlLlLl??LlNnNnNn???OoOoOo??RrRrRrSsSsSs"),
    (0x0160, b"??TtTtTtUuUuUuUuUuUuWwYy?Z?Zz???b"), (0x0197, b"I??l????OOo"), (0x01ab, b"t??TUu?????z"),
    (0x01c0, b"|??!"), (0x01cd, b"AaIiOoUuUuUuUuUu?Aa????GgGgKkOoOo??j"), (0x0261, b"g"), (0x02b9, b"'\"?'"),
    (0x02c4, b"^???'??`?_"), (0x0300, b"`?^~"), (0x030e, b"\""), (0x0331, b"__"), (0x037e, b";"), (0x0393, b"G????T"),
    (0x03a3, b"S??F??O"), (0x03b1, b"a??de"), (0x03c0, b"p??st?f"), (0x04bb, b"h"), (0x0589, b":"), (0x066a, b"%"),
    (0x2000, b"       "), (0x2010, b"--?????="), (0x2032, b"'??`"), (0x2044, b"/"), (0x2074, b"45678??????n0123456789"),
    (0x20a7, b"P"), (0x2102, b"C????E??gHHHh?IILl?N??PPQRRR??????Z???Z?K?BCeeEF?Mo"),
    (0x2212, b"-??/\\*??v???8????|?????n"), (0x2236, b":?????~"), (0x2261, b"=??=="), (0x2303, b"^"), (0x2320, b"()"),
    (0x2329, b"<>"), (0x2500, b"-"), (0x250c, b"+???+???+???+???+"), (0x252c, b"-"), (0x2534, b"-"), (0x253c, b"+"),
    (0x2550, b"-?++++++++++++??????------+++"), (0x2584, b"_"), (0x2758, b"|"), (0x3000, b" "), (0x3008, b"<>"),
    (0x301a, b"[]"),
];

/// A character's Latin-1 byte or its ASCII look-alike, or else `?`.
pub(super) fn best_fit(character: u32) -> u8 {
    match character {
        ..0x100 => character as u8,
        // The full-width forms.
        0xff01..=0xff5e => (character - 0xfee0) as u8,
        _ => {
            let run = RUNS[..RUNS.partition_point(|run| run.0 <= character)].last();
            run.and_then(|(first, bytes)| bytes.get((character - first) as usize)).copied().unwrap_or(b'?')
        }
    }
}

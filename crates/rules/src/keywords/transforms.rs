//! Changes to a buffer's bytes before they are searched.

use super::keyword::{Family, Kind, keyword};
use super::pcre;
use crate::Transform::*;
use crate::draft::Draft;
use crate::syntax::value::{Arguments, choice, first_word, hex, none_of, number, out_of_range, quoted, size, unquoted};
use crate::syntax::{Fault, Result};
use crate::{Base64Mode, Decoding};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Transforms", apps: &[], keywords: &[
    keyword(&["dotprefix"], Kind::Transform(DotPrefix), "Puts a dot in front."),
    keyword(&["strip_whitespace"], Kind::Transform(StripWhitespace), "Removes white space."),
    keyword(&["compress_whitespace"], Kind::Transform(CompressWhitespace),
        "Keeps the first of each run of white space."),
    keyword(&["to_lowercase"], Kind::Transform(Lowercase), "ASCII letters to lower case."),
    keyword(&["to_uppercase"], Kind::Transform(Uppercase), "ASCII letters to upper case."),
    keyword(&["url_decode"], Kind::Transform(UrlDecode), "Decodes `%XX` and `+`."),
    keyword(&["header_lowercase"], Kind::Transform(HeaderLowercase), "Header names to lower case."),
    keyword(&["strip_pseudo_headers"], Kind::Transform(StripPseudoHeaders), "Removes HTTP/2's `:` headers."),
    keyword(&["to_md5"], Kind::Transform(Md5), "The MD5 digest, in binary."),
    keyword(&["to_sha1"], Kind::Transform(Sha1), "The SHA-1 digest."),
    keyword(&["to_sha256"], Kind::Transform(Sha256), "The SHA-256 digest."),
    keyword(&["xor"], Kind::Value(xor), "`\"hex\"`: a transform that XORs with a repeating key."),
    keyword(&["pcrexform"], Kind::Value(capture), "`\"pattern\"`: a transform that keeps the first capture group."),
    keyword(&["from_base64"], Kind::Optional(base64), "`bytes N, offset N, mode rfc4648|rfc2045|strict`: a transform that decodes, or leaves as it is what does not decode."),
    keyword(&["gunzip"], Kind::Optional(|d, text| d.decode(Decoding::Gzip(max_size(text)?))), "`[max-size N]`: a transform that undoes gzip, to 1,024 bytes by default."),
    keyword(&["zlib_deflate"], Kind::Optional(|d, text| d.decode(Decoding::Zlib(max_size(text)?))), "The same for zlib."),
    keyword(&["domain"], Kind::Flag(|d| d.decode(Decoding::Domain)), "A transform that keeps a name's registered domain."),
    keyword(&["tld"], Kind::Flag(|d| d.decode(Decoding::Suffix)), "One that keeps its public suffix."),
]};

fn xor(draft: &mut Draft, text: &str) -> Result {
    match hex(unquoted(text))? {
        key if key.is_empty() => Err(Fault::expected("a key", text)),
        key => draft.transform(Xor(key)),
    }
}

fn capture(draft: &mut Draft, text: &str) -> Result {
    let regex = pcre::plain(draft, quoted(text)?);
    draft.transform(Capture(regex))
}

fn base64(draft: &mut Draft, text: &str) -> Result {
    let modes = [("rfc4648", Base64Mode::Stop), ("rfc2045", Base64Mode::Skip), ("strict", Base64Mode::Fail)];
    let (mut offset, mut length, mut mode) = (0, 0, Base64Mode::Stop);
    for argument in Arguments::new(text) {
        match first_word(argument) {
            ("bytes", value) => length = number(value)?,
            ("offset", value) => offset = number(value)?,
            ("mode", word) => mode = choice(word, &modes)?,
            (word, _) => return Err(none_of(word, &["bytes", "offset", "mode"])),
        }
    }
    draft.decode(Decoding::Base64 { offset, length, mode })
}

fn max_size(text: &str) -> Result<u32> {
    const MOST: u64 = 16 << 20;
    match first_word(text) {
        ("", _) => Ok(1024),
        ("max-size", value) => Some(size(value)?)
            .filter(|size| (1..=MOST).contains(size))
            .map(|size| size as u32)
            .ok_or_else(|| out_of_range(value)),
        (word, _) => Err(none_of(word, &["max-size"])),
    }
}

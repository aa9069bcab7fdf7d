//! Changes to a buffer's bytes before they are searched.

use super::keyword::{Family, Kind, keyword};
use super::pcre;
use crate::Transform::*;
use crate::draft::Draft;
use crate::syntax::value::{hex, quoted, unquoted};
use crate::syntax::{Fault, Result};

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

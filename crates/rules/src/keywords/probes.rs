//! Options that read a small format of their own.

use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::Snort3;
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::{Arguments, choice, end_of, none_of, number};
use crate::{Asn1, Probe, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Encodings", apps: &[], keywords: &[
    keyword(&["asn1"], Value(asn1), "`oversize_length N`, `bitstring_overflow`, `double_overflow`, \
        `absolute_offset N`, `relative_offset N`: a BER element has such a fault."),
    keyword(&["ber_data"], Value(ber_data), "`tag`: moves the cursor into a BER element.").only(&[Snort3]),
    keyword(&["ber_skip"], Value(ber_skip), "`tag[,optional]`: moves the cursor past one.").only(&[Snort3]),
    keyword(&["ftpbounce"], Flag(|d| push(d, Probe::FtpBounce)),
        "The `PORT` argument at the cursor names another host."),
]};

fn push(draft: &mut Draft, probe: Probe) -> Result {
    draft.push(Step::Probe(probe));
    Ok(())
}

fn asn1(draft: &mut Draft, text: &str) -> Result {
    const WORDS: &[&str] =
        &["oversize_length", "bitstring_overflow", "double_overflow", "absolute_offset", "relative_offset"];
    let mut asn1 = Asn1::default();
    let mut words = text.split([',', ' ', '\t']).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        let mut value = || words.next().unwrap_or(end_of(text));
        match word {
            "oversize_length" => asn1.oversize_length = Some(number(value())?),
            "bitstring_overflow" => asn1.bitstring_overflow = true,
            "double_overflow" => asn1.double_overflow = true,
            "absolute_offset" => (asn1.offset, asn1.relative) = (number::<u16>(value())?.into(), false),
            "relative_offset" => (asn1.offset, asn1.relative) = (number(value())?, true),
            _ => return Err(none_of(word, WORDS)),
        }
    }
    push(draft, Probe::Asn1(asn1))
}

fn ber_data(draft: &mut Draft, text: &str) -> Result {
    push(draft, Probe::BerData(number(text)?))
}

fn ber_skip(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let tag = number(arguments.require("a tag")?)?;
    let optional = arguments.next().map_or(Ok(false), |word| choice(word, &[("optional", true)]))?;
    arguments.finish()?;
    push(draft, Probe::BerSkip { tag, optional })
}

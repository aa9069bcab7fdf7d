//! The keywords of DNP3.

use super::keyword::{Family, Kind::*, keyword};
use crate::Check;
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::{Arguments, choice, number};
use crate::vocabulary::{DNP3_FUNCTIONS, DNP3_INDICATIONS};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "DNP3", apps: &[], keywords: &[
    keyword(&["dnp3.data", "dnp3_data"], Named("dnp3", None), "An application fragment, reassembled and without checksums."),
    keyword(&["dnp3_func"], Numbers("dnp3", None, DNP3_FUNCTIONS), "Its function, such as `cold_restart`."),
    keyword(&["dnp3_ind"], Value(indications), "A list of internal indications, or their bits: any of them is set."),
    keyword(&["dnp3_obj"], Value(object), "`group, variation`: the fragment has such an object."),
]};

fn indications(draft: &mut Draft, text: &str) -> Result {
    let bits = |word: &str| number::<u16>(word).map(u64::from).or_else(|_| choice(word, DNP3_INDICATIONS));
    let mask = Arguments::new(text).try_fold(0, |mask, word| bits(word).map(|bits| mask | bits))?;
    draft.test_named("dnp3_ind", Vec::new()).checks.push(Check::Bits { mask, value: 0, negated: true });
    draft.require_protocol("dnp3")
}

fn object(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let kind = [number(arguments.require("a group")?)?, number(arguments.require("a variation")?)?];
    let check = Check::Bits { mask: 0xffff, value: u16::from_be_bytes(kind).into(), negated: false };
    draft.test_named("dnp3_obj", Vec::new()).checks.push(check);
    draft.require_protocol("dnp3").and(arguments.finish())
}

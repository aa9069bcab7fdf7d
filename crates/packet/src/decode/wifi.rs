//! 802.11 data frames (IEEE 802.11-2020 §9.2.4 and §9.3.2).

use super::layer::{Step, snap, word};
use crate::{Fault, bytes_at};

/// In the frame control field's first byte.
const VERSION_AND_TYPE: u8 = 0x0f;
const DATA: u8 = 0x08;
const NO_BODY: u8 = 0x40;
const QOS: u8 = 0x80;
/// In its second byte.
const FOUR_ADDRESSES: u8 = 0x03;
const PROTECTED: u8 = 0x40;
const HT_CONTROL: u8 = 0x80;
/// In the QoS control field's first byte.
const AGGREGATE: u8 = 0x80;

/// The addresses and length before each packet of an aggregate.
const SUBFRAME_HEADER: usize = 14;

/// What a frame carries. One that is encrypted, or holds several packets, counts as a link that Weir does not read.
pub(super) fn data_frame(data: &[u8]) -> Step {
    let [kind, flags] = *bytes_at(data, 0).ok_or(Fault::BadLink)?;
    if kind & (VERSION_AND_TYPE | NO_BODY) != DATA {
        return Err(Fault::NotIp);
    }
    let mut end = if flags & FOUR_ADDRESSES == FOUR_ADDRESSES { 30 } else { 24 };
    let mut is_aggregate = false;
    if kind & QOS != 0 {
        is_aggregate = data.get(end).ok_or(Fault::BadLink)? & AGGREGATE != 0;
        end += if flags & HT_CONTROL != 0 { 6 } else { 2 };
    }
    let body = |at| if is_aggregate { only_subframe(data, at) } else { snap(data, at) };
    // Some drivers pad the header to four bytes, and some decrypt a frame but leave it marked as protected.
    body(end)
        .or_else(|fault| body(end.next_multiple_of(4)).map_err(|_| fault))
        .map_err(|fault| if flags & PROTECTED != 0 { Fault::UnknownLink } else { fault })
}

fn only_subframe(data: &[u8], at: usize) -> Step {
    let step = snap(data, at + SUBFRAME_HEADER)?;
    let end = at + SUBFRAME_HEADER + usize::from(word(data, at + 12)?);
    if data.len() > end + SUBFRAME_HEADER { Err(Fault::UnknownLink) } else { Ok(step) }
}

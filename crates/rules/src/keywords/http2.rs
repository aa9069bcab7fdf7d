//! The keywords of HTTP/2 alone.

use super::keyword::{Family, Kind::*, keyword};
use crate::Buffer::{self, *};
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::{Ends, choice, comparison};
use crate::{AppProto, NumberTest, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "HTTP/2", apps: &[AppProto::Http2], keywords: &[
    keyword(&["http2.frametype"], Value(|d, text| named(d, text, Http2FrameType, FRAME_TYPES)), "By name or number."),
    keyword(&["http2.errorcode"], Value(|d, text| named(d, text, Http2ErrorCode, ERROR_CODES)), "By name or number."),
    keyword(&["http2.priority"], Number(Http2Priority), "A stream's weight."),
    keyword(&["http2.window"], Number(Http2Window), "The increment of a WINDOW_UPDATE."),
    keyword(&["http2.settings"], Value(setting), "A setting's name, and optionally a comparison of its value."),
    keyword(&["http2.header_name"], Sticky(Http2HeaderName), "Each header's name."),
    keyword(&["http2.size_update"], Numbers("http2", None, &[]), "A new size of the table of headers."),
]};

/// In the order of their numbers, from 0 (RFC 9113 §6, §7 and §6.5.2).
const FRAME_TYPES: &str = "DATA HEADERS PRIORITY RSTSTREAM SETTINGS PUSHPROMISE PING GOAWAY WINDOWUPDATE CONTINUATION";
const ERROR_CODES: &str = "NO_ERROR PROTOCOL_ERROR INTERNAL_ERROR FLOW_CONTROL_ERROR SETTINGS_TIMEOUT STREAM_CLOSED \
    FRAME_SIZE_ERROR REFUSED_STREAM CANCEL COMPRESSION_ERROR CONNECT_ERROR ENHANCE_YOUR_CALM INADEQUATE_SECURITY \
    HTTP_1_1_REQUIRED";
const SETTINGS: &str = "RESERVED SETTINGS_HEADER_TABLE_SIZE SETTINGS_ENABLE_PUSH SETTINGS_MAX_CONCURRENT_STREAMS \
    SETTINGS_INITIAL_WINDOW_SIZE SETTINGS_MAX_FRAME_SIZE SETTINGS_MAX_HEADER_LIST_SIZE";

fn position(word: &str, names: &str) -> Result<u64> {
    choice(word, &names.split(' ').zip(0..).collect::<Vec<_>>())
}

fn named(draft: &mut Draft, text: &str, buffer: Buffer, names: &str) -> Result {
    let test = match text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => NumberTest::equal(position(text, names)?),
        false => comparison(text, u32::MAX.into(), Ends::Excluded)?,
    };
    draft.require_apps(FAMILY.apps)?;
    draft.test_apart(buffer, vec![Step::Number(vec![test])])
}

/// A setting is its identifier followed by its 32-bit value, so both are tested as one number.
fn setting(draft: &mut Draft, text: &str) -> Result {
    let (name, rest) = text.split_at(text.find([' ', '<', '>', '=', '!']).unwrap_or(text.len()));
    let (base, largest) = (position(name, SETTINGS)? << 32, u64::from(u32::MAX));
    let shifted = |test: NumberTest| NumberTest { min: base + test.min, max: base + test.max.min(largest), ..test };
    let mut steps = vec![Step::Number(vec![shifted(NumberTest::between(0, largest))])];
    if !rest.is_empty() {
        steps.push(Step::Number(vec![shifted(comparison(rest.trim_ascii(), largest, Ends::Excluded)?)]));
    }
    draft.require_apps(FAMILY.apps)?;
    draft.test_apart(Http2Setting, steps)
}

//! The keywords of SIP.

use super::content::one_of;
use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Sip;
use crate::Buffer::*;
use crate::Dialect::{Snort2, Snort3};
use crate::draft::Draft;
use crate::syntax::value::{Arguments, name, negation, number, unquoted};
use crate::syntax::{Fault, Result};
use crate::{Regex, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "SIP", apps: &[Sip], keywords: &[
    keyword(&["sip.method"], Sticky(SipMethod), "The request's method."),
    keyword(&["sip.uri"], Sticky(SipUri), "Its URI."),
    keyword(&["sip.request_line"], Sticky(SipRequestLine), "Its first line."),
    keyword(&["sip.stat_code"], Sticky(SipStatusCode), "The response's status code."),
    keyword(&["sip.stat_msg"], Sticky(SipStatusMessage), "Its status text."),
    keyword(&["sip.response_line"], Sticky(SipResponseLine), "Its first line."),
    keyword(&["sip.protocol"], Sticky(SipProtocol), "The version, as in `SIP/2.0`."),
    keyword(&["sip.from"], Named("sip", None), "Each `From`."),
    keyword(&["sip.to"], Named("sip", None), "Each `To`."),
    keyword(&["sip.via"], Named("sip", None), "Each `Via`."),
    keyword(&["sip.user_agent"], Named("sip", None), "Each `User-Agent`."),
    keyword(&["sip.content_type"], Named("sip", None), "Each `Content-Type`."),
    keyword(&["sip.content_length"], Named("sip", None), "Each `Content-Length`."),
    keyword(&["sip_header"], Sticky(SipHeader), "The headers.").only(&[Snort2, Snort3]),
    keyword(&["sip_body"], Sticky(SipBody), "The body.").only(&[Snort2, Snort3]),
    keyword(&["sip_method"], Value(sip_method), "A list of methods, or `!` and one method.").only(&[Snort2, Snort3]),
    keyword(&["sip_stat_code"], Value(sip_status), "A list of codes; one digit is a class.").only(&[Snort2, Snort3]),
]};

fn sip_method(draft: &mut Draft, text: &str) -> Result {
    let (negated, list) = negation(unquoted(text));
    let methods: Vec<&str> = Arguments::new(list).map(name).collect::<Result<_>>()?;
    draft.test(SipMethod, one_of(&methods, negated))
}

fn sip_status(draft: &mut Draft, text: &str) -> Result {
    let code = |text: &str| match number(text)? {
        code @ (1..=9u16 | 100..=999) => Ok(code.to_string()),
        _ => Err(Fault::expected("one digit or three", text)),
    };
    let pattern = Arguments::new(unquoted(text)).map(code).collect::<Result<Vec<_>>>()?.join("|").into_bytes();
    let regex = Regex { pattern, anchored: true, dollar_end_only: false };
    draft.test(SipStatusCode, Step::Pcre { regex, relative: false, negated: false })
}

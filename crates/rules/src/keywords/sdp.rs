//! The keywords of the session descriptions (RFC 8866) that SIP carries.

use super::keyword::{Family, Kind, keyword};

const BUFFER: Kind = Kind::Named("sip", None);

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "SDP", apps: &[], keywords: &[
    keyword(&["sdp.origin"], BUFFER, "The `o=` line."),
    keyword(&["sdp.session_name"], BUFFER, "`s=`."),
    keyword(&["sdp.session_info"], BUFFER, "`i=`."),
    keyword(&["sdp.uri"], BUFFER, "`u=`."),
    keyword(&["sdp.email"], BUFFER, "`e=`."),
    keyword(&["sdp.phone_number"], BUFFER, "`p=`."),
    keyword(&["sdp.connection_data"], BUFFER, "`c=`."),
    keyword(&["sdp.bandwidth"], BUFFER, "Each `b=`."),
    keyword(&["sdp.time"], BUFFER, "Each `t=`."),
    keyword(&["sdp.repeat_time"], BUFFER, "Each `r=`."),
    keyword(&["sdp.timezone"], BUFFER, "`z=`."),
    keyword(&["sdp.encryption_key"], BUFFER, "`k=`."),
    keyword(&["sdp.attribute"], BUFFER, "Each `a=`."),
    keyword(&["sdp.media.media"], BUFFER, "Each `m=`."),
    keyword(&["sdp.media.media_info"], BUFFER, "Each medium's `i=`."),
    keyword(&["sdp.media.connection_data"], BUFFER, "Each medium's `c=`."),
    keyword(&["sdp.media.encryption_key"], BUFFER, "Each medium's `k=`."),
]};

//! The keywords of QUIC.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Quic;
use crate::Buffer::*;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "QUIC", apps: &[Quic], keywords: &[
    keyword(&["quic.sni"], Sticky(QuicSni), "The server name that the client asks for."),
    keyword(&["quic.version"], Sticky(QuicVersion), "The version field's four bytes."),
    keyword(&["quic.ua"], Sticky(QuicUserAgent), "The user agent, in Google's QUIC."),
    keyword(&["quic.cyu.hash"], Sticky(QuicCyuHash), "The client's CYU digest, in Google's QUIC."),
    keyword(&["quic.cyu.string"], Sticky(QuicCyuString), "The text that it is made from."),
]};

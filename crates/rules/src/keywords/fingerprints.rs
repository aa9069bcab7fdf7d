//! The fingerprints of TLS and QUIC hellos.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::{Quic, Tls};
use crate::Buffer::*;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "TLS and QUIC fingerprints", apps: &[Tls, Quic], keywords: &[
    keyword(&["ja3.hash", "ja3_hash"], Sticky(Ja3Hash), "The client's JA3 digest."),
    keyword(&["ja3.string", "ja3_string"], Sticky(Ja3String), "The text that it is made from."),
    keyword(&["ja3s.hash"], Sticky(Ja3sHash), "The server's JA3S digest."),
    keyword(&["ja3s.string"], Sticky(Ja3sString), "The text that it is made from."),
    keyword(&["ja4.hash", "ja4_hash"], Sticky(Ja4Hash), "The client's JA4 fingerprint."),
]};

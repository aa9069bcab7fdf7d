//! The keywords of DNS.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Dns;
use crate::Buffer::*;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "DNS", apps: &[Dns], keywords: &[
    keyword(&["dns.query", "dns_query"], Sticky(DnsQuery), "Each name that a request asks for."),
    keyword(&["dns.opcode"], Number(DnsOpcode), "The opcode."),
]};

//! The keywords of DNS and multicast DNS.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Dns;
use crate::Buffer::*;
use crate::Direction::ToClient;
use crate::vocabulary::{DNS_RESPONSE_CODES, DNS_TYPES};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "DNS", apps: &[Dns], keywords: &[
    keyword(&["dns.query", "dns_query"], Sticky(DnsQuery), "Each name that a request asks for."),
    keyword(&["dns.opcode"], Number(DnsOpcode), "The opcode."),
    keyword(&["dns.rcode"], Numbers("dns", None, DNS_RESPONSE_CODES), "The response code."),
    keyword(&["dns.rrtype"], Numbers("dns", None, DNS_TYPES), "The types of a request's questions or a response's answers."),
    keyword(&["dns.queries.rrname", "dns.query.name"], Named("dns", None), "The name of each question."),
    keyword(&["dns.answers.rrname", "dns.answer.name"], Named("dns", None), "The name of each answer."),
    keyword(&["dns.authorities.rrname"], Named("dns", None), "The name of each authority."),
    keyword(&["dns.additionals.rrname"], Named("dns", None), "The name of each additional record."),
    keyword(&["dns.response.rrname"], Named("dns", Some(ToClient)), "Every name in a response, those in its data too."),
    keyword(&["mdns.queries.rrname"], Named("mdns", None), "The same five for multicast DNS."),
    keyword(&["mdns.answers.rrname"], Named("mdns", None), "Its answers."),
    keyword(&["mdns.authorities.rrname"], Named("mdns", None), "Its authorities."),
    keyword(&["mdns.additionals.rrname"], Named("mdns", None), "Its additional records."),
    keyword(&["mdns.response.rrname"], Named("mdns", None), "Every name in its responses."),
]};

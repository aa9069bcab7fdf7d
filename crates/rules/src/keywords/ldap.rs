//! The keywords of LDAP.

use super::keyword::{Family, Kind::*, keyword};
use crate::Direction::{ToClient, ToServer};
use crate::vocabulary::{LDAP_OPERATIONS, LDAP_RESULTS};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "LDAP", apps: &[], keywords: &[
    keyword(&["ldap.request.operation"], Numbers("ldap", Some(ToServer), LDAP_OPERATIONS), "Such as `bind_request`."),
    keyword(&["ldap.request.dn"], Named("ldap", Some(ToServer)), "The distinguished name that a request is about."),
    keyword(&["ldap.request.attribute_type"], Named("ldap", Some(ToServer)), "Each attribute that it names."),
    keyword(&["ldap.responses.operation"], Numbers("ldap", Some(ToClient), LDAP_OPERATIONS), "That of each response."),
    keyword(&["ldap.responses.count"], Numbers("ldap", Some(ToClient), &[]), "How many responses a request had."),
    keyword(&["ldap.responses.result_code"], Numbers("ldap", Some(ToClient), LDAP_RESULTS), "Such as `success`."),
    keyword(&["ldap.responses.dn"], Named("ldap", Some(ToClient)), "The distinguished name in each response."),
    keyword(&["ldap.responses.message"], Named("ldap", Some(ToClient)), "The diagnostic text of each."),
    keyword(&["ldap.responses.attribute_type"], Named("ldap", Some(ToClient)), "Each attribute of the entries found."),
]};

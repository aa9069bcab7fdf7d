//! The keywords of LDAP.

use super::keyword::{Family, Kind::*, keyword};
use crate::Direction::ToServer;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "LDAP", apps: &[], keywords: &[
    keyword(&["ldap.request.dn"], Named("ldap", ToServer), "The distinguished name that a request is about."),
]};

//! The keywords of SNMP.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Snmp;
use crate::Buffer::*;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "SNMP", apps: &[Snmp], keywords: &[
    keyword(&["snmp.version"], Number(SnmpVersion), "1, 2 or 3."),
    keyword(&["snmp.pdu_type"], Number(SnmpPduType), "The PDU's type."),
    keyword(&["snmp.community"], Sticky(SnmpCommunity), "The community."),
    keyword(&["snmp.usm"], Sticky(SnmpUser), "The user of version 3."),
    keyword(&["snmp.trap_type"], Numbers("snmp", None, crate::vocabulary::SNMP_TRAPS), "The type of a trap of version 1."),
]};

//! The keywords of protocols that have only a few: DHCP, NTP, PostgreSQL and RFB.

use super::keyword::{Family, Kind::*, keyword};
use crate::Direction::{ToClient, ToServer};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "DHCP, NTP, PostgreSQL and RFB", apps: &[], keywords: &[
    keyword(&["dhcp.leasetime"], Numbers("dhcp", None, &[]), "The lease's length, in seconds."),
    keyword(&["dhcp.renewal_time"], Numbers("dhcp", None, &[]), "When it is to be renewed."),
    keyword(&["dhcp.rebinding_time"], Numbers("dhcp", None, &[]), "When any server is to be asked."),
    keyword(&["ntp.version"], Numbers("ntp", None, &[]), "The version of NTP."),
    keyword(&["ntp.mode"], Numbers("ntp", None, NTP_MODES), "The mode, such as `client`."),
    keyword(&["ntp.stratum"], Numbers("ntp", None, &[]), "The stratum."),
    keyword(&["ntp.reference_id"], Named("ntp", None), "The four bytes that name the reference clock."),
    keyword(&["pgsql.query"], Named("pgsql", Some(ToServer)), "The text of a simple query."),
    keyword(&["rfb.name"], Named("rfb", Some(ToClient)), "The desktop's name."),
    keyword(&["rfb.sectype"], Numbers("rfb", None, &[]), "The security type that was chosen."),
    keyword(&["rfb.secresult"], Numbers("rfb", Some(ToClient), RFB_RESULTS), "`ok`, `fail`, `toomany` or `unknown`."),
]};

/// RFC 5905, figure 10.
#[rustfmt::skip]
const NTP_MODES: &[(&str, u64)] = &[
    ("reserved", 0), ("symmetric_active", 1), ("symmetric_passive", 2), ("client", 3), ("server", 4), ("broadcast", 5),
    ("control", 6), ("private", 7),
];

const RFB_RESULTS: &[(&str, u64)] = &[("ok", 0), ("fail", 1), ("toomany", 2), ("unknown", 3)];

//! The keywords of SMTP.

use super::keyword::{Family, Kind::*, keyword};
use crate::Direction::ToServer;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "SMTP", apps: &[], keywords: &[
    keyword(&["smtp.mail_from"], Named("smtp", ToServer), "The envelope's sender, with its `<>`."),
    keyword(&["smtp.rcpt_to"], Named("smtp", ToServer), "Each of its recipients."),
]};

//! The keywords of SMTP, and of the mail that it carries.

use super::keyword::{Family, Kind, keyword};
use crate::Direction::ToServer;

const BUFFER: Kind = Kind::Named("smtp", Some(ToServer));

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "SMTP and email", apps: &[], keywords: &[
    keyword(&["smtp.helo"], BUFFER, "The name that the client greets with."),
    keyword(&["smtp.mail_from"], BUFFER, "The envelope's sender, with its `<>`."),
    keyword(&["smtp.rcpt_to"], BUFFER, "Each of its recipients."),
    keyword(&["email.from"], BUFFER, "The mail's `From`."),
    keyword(&["email.to"], BUFFER, "`To`."),
    keyword(&["email.cc"], BUFFER, "`Cc`."),
    keyword(&["email.subject"], BUFFER, "`Subject`."),
    keyword(&["email.date"], BUFFER, "`Date`."),
    keyword(&["email.message_id"], BUFFER, "`Message-ID`."),
    keyword(&["email.x_mailer"], BUFFER, "`X-Mailer`."),
    keyword(&["email.received"], BUFFER, "Each `Received`."),
    keyword(&["email.url"], BUFFER, "Each URL in the mail's text."),
]};

//! IMAP (RFC 9051), which is only recognised, and followed into TLS.

use super::starttls::LinesUntilTls;
use crate::formats::text::word;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol::new(
    App(AppProto::Imap),
    TCP,
    |probe| probe.starts_with(&[b"1 capability"], ToServer).or(|| probe.starts_with(&[b"* OK "], ToClient)),
    || LinesUntilTls::boxed(|line| word(line).1.eq_ignore_ascii_case(b"STARTTLS")),
);

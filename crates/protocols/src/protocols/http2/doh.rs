//! DNS over HTTP/2 (RFC 8484). Each message is a transaction of DNS.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::log;
use crate::formats::text::split_once;
use crate::parser::prelude::*;
use crate::protocols::dns;

pub(super) const MEDIA_TYPE: &[u8] = b"application/dns-message";

pub(super) const MAX_MESSAGE: usize = u16::MAX as usize;

/// The message in the target of a GET request.
pub(super) fn in_target(target: &[u8]) -> Option<Vec<u8>> {
    let mut parameters = split_once(target, b'?')?.1.split(|&byte| byte == b'&');
    let text = parameters.find_map(|parameter| parameter.strip_prefix(b"dns="))?;
    BASE64_URL_SAFE_NO_PAD.decode(text.split(|&byte| byte == b'=').next()?).ok()
}

/// Makes a transaction of a message, with what logs say of the stream that carried it.
pub(super) fn add(out: &mut Output, stream: Option<u64>, message: &[u8]) {
    let stream = stream.and_then(|id| out.transactions.any(id));
    let notes: Vec<_> =
        stream.iter().flat_map(|stream| stream.notes()).map(|(name, value)| (name, value.to_vec())).collect();
    let protocol = std::mem::replace(&mut out.protocol, dns::PROTOCOL.id);
    let id = out.transactions.next_id;
    dns::add(out, message);
    out.protocol = protocol;
    if let Some(transaction) = out.transactions.any(id) {
        for (name, value) in notes {
            transaction.note(name, &value);
        }
    }
}

/// Adds `http` to the record of a message that came this way.
pub(crate) fn describe_carrier(transaction: &Transaction, view: &View, members: &mut Members) {
    if transaction.protocol == dns::PROTOCOL.id && transaction.noted(log::STREAM).is_some() {
        log::describe(transaction, view, members);
    }
}

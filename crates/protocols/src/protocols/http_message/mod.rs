//! What a message means in HTTP/1 and HTTP/2 alike (RFC 9110): its target, headers, body and log record.

mod best_fit;
pub(super) mod content;
pub(super) mod fields;
pub(super) mod log;
pub(super) mod uri;
mod whole;

//! The kinds of records and of handshake messages.

/// RFC 5246, section 6.2.3.
pub(super) const MAX_RECORD: u64 = (1 << 14) + 2048;
pub(super) const CHANGE_CIPHER_SPEC: u8 = 20;
pub(super) const ALERT: u8 = 21;
pub(in crate::protocols) const HANDSHAKE: u8 = 22;
pub(super) const HEARTBEAT: u8 = 24;

pub(super) const HELLO_REQUEST: u8 = 0;
pub(super) const NEW_SESSION_TICKET: u8 = 4;
pub(super) const CERTIFICATE: u8 = 11;
pub(super) const SERVER_KEY_EXCHANGE: u8 = 12;
pub(super) const CERTIFICATE_REQUEST: u8 = 13;
pub(super) const SERVER_HELLO_DONE: u8 = 14;
pub(super) const CERTIFICATE_VERIFY: u8 = 15;
pub(super) const CLIENT_KEY_EXCHANGE: u8 = 16;
pub(super) const CERTIFICATE_STATUS: u8 = 22;

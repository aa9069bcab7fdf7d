//! What stands in the place of the version in a client's first message.

pub(super) const CANCEL_REQUEST: [u8; 4] = [0x04, 0xd2, 0x16, 0x2e];
pub(super) const SSL_REQUEST: [u8; 4] = [0x04, 0xd2, 0x16, 0x2f];
pub(super) const GSS_REQUEST: [u8; 4] = [0x04, 0xd2, 0x16, 0x30];

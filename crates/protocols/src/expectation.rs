//! A flow that another one announced.

use weir_rules::Direction;

/// A data channel that an FTP control connection announced, between the same two addresses.
///
/// It is announced by the command that starts the transfer, which in passive mode follows the channel's handshake.
#[derive(Clone, Debug)]
pub struct Expectation {
    pub(crate) port: u16,
    /// Which way the file travels on the channel.
    pub(crate) direction: Direction,
    pub(crate) is_upload: bool,
    pub(crate) file_name: Vec<u8>,
}

impl Expectation {
    /// The port of the side that listens.
    pub fn port(&self) -> u16 {
        self.port
    }
}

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
    /// The command that starts the transfer, such as `RETR`.
    pub(crate) command: &'static str,
    pub(crate) parent: u64,
    pub(crate) file_name: Vec<u8>,
}

impl Expectation {
    /// The same, announced by the flow with this id.
    pub fn with_parent(self, parent: u64) -> Expectation {
        Expectation { parent, ..self }
    }

    /// The id of the flow that announced it.
    pub fn parent(&self) -> u64 {
        self.parent
    }

    /// The port of the side that listens.
    pub fn port(&self) -> u16 {
        self.port
    }
}

//! Which protocols are switched on, and where.

use serde::{Deserialize, Serialize};

use crate::Carrier;
use crate::protocol_id::ProtocolId;

/// How much is done with a protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Mode {
    #[default]
    Parse,
    /// Flows get its name, and no transactions.
    Recognise,
    Off,
}

pub(crate) struct Entry {
    pub(crate) id: ProtocolId,
    /// Its place in the table of all protocols.
    pub(crate) row: usize,
    pub(crate) mode: Mode,
    pub(crate) ports: Vec<u16>,
    pub(crate) needs_port: bool,
}

/// The protocols that are switched on, for TCP and for UDP, in the order in which they are tried.
pub(crate) struct Table {
    pub(crate) entries: [Vec<Entry>; 2],
    pub(crate) by_port: bool,
    pub(crate) by_server_port: bool,
}

impl Table {
    pub(crate) fn mode(&self, id: ProtocolId, carrier: Carrier) -> Mode {
        self.entries[carrier as usize].iter().find(|entry| entry.id == id).map_or(Mode::Off, |entry| entry.mode)
    }
}

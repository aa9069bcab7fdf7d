//! Which control channel an FTP data channel depends on. Only that tells a sensor that the data is a file.

use std::collections::VecDeque;

use hashbrown::HashMap;
use weir_flow::{FlowId, Handle};
use weir_packet::{Address, FlowKey};

/// Stops a flood of announcements. Past it the oldest is given up, and its control channel released.
const MAX_ANNOUNCEMENTS: usize = 1 << 16;

/// Two hosts, and the port that one of them announced.
type Channel = ([Address; 2], u16);

#[derive(Default)]
pub(super) struct FtpChannels {
    announced: HashMap<Channel, Handle, ahash::RandomState>,
    oldest_first: VecDeque<Channel>,
    /// By data channel.
    controls: HashMap<FlowId, Handle, ahash::RandomState>,
}

impl FtpChannels {
    /// Takes note of an announcement. Returns a control channel whose own could not be remembered any longer.
    pub(super) fn announce(&mut self, key: &FlowKey, port: u16, control: Handle) -> Option<Handle> {
        if let Some(earlier) = self.announced.insert((key.addresses, port), control) {
            return Some(earlier).filter(|&earlier| earlier != control);
        }
        self.oldest_first.push_back((key.addresses, port));
        let oldest = (self.oldest_first.len() > MAX_ANNOUNCEMENTS).then(|| self.oldest_first.pop_front())??;
        self.announced.remove(&oldest)
    }

    /// The control channel that has announced a new flow, if one has.
    pub(super) fn begin(&mut self, id: FlowId, key: &FlowKey) -> Option<Handle> {
        let control = key.ports.iter().find_map(|&port| self.announced.remove(&(key.addresses, port)))?;
        self.controls.insert(id, control);
        Some(control)
    }

    /// Forgets what a flow depends on, and returns it.
    pub(super) fn take_control(&mut self, id: FlowId) -> Option<Handle> {
        if self.controls.is_empty() { None } else { self.controls.remove(&id) }
    }
}

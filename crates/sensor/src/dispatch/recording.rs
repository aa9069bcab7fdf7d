//! A tracker's use of the recorder.

use std::sync::Arc;

use weir_flow::{FlowId, Lookup, PerFlow};
use weir_packet::Packet;

use crate::evidence::Recorder;

pub(super) struct Recording {
    pub(super) recorder: Arc<Recorder>,
    /// Each flow's `flow_id`.
    ids: PerFlow<u64>,
    /// The recorder's id for the datagram of the latest fragment.
    datagram: u64,
}

impl Recording {
    pub(super) fn new(recorder: Arc<Recorder>) -> Recording {
        Recording { recorder, ids: PerFlow::default(), datagram: 0 }
    }

    pub(super) fn begin_flow(&mut self, id: FlowId, lookup: &Lookup, packet: &Packet<'_>) {
        *self.ids.get(id) = weir_eve::Flow::new(lookup.key.into(), lookup.sender, packet.time()).id();
        self.recorder.begin_flow(*self.ids.get(id), packet);
    }

    pub(super) fn handle_fragment(&mut self, packet: &Packet<'_>) {
        self.datagram = self.recorder.record_fragment(packet);
    }

    /// Records a packet of a flow. Of one that `is_reassembled`, it is the fragments that count.
    #[inline(never)]
    pub(super) fn handle_packet(&mut self, id: FlowId, packet: &Packet<'_>, is_reassembled: bool) {
        if is_reassembled {
            self.recorder.adopt(*self.ids.get(id), self.datagram);
        } else {
            self.recorder.record(*self.ids.get(id), packet);
        }
    }
}

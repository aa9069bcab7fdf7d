//! Reassembling the datagrams whose first fragment hides their flow (RFC 1858 §3, RFC 7112 §4).

use std::time::Duration;

use weir_flow::{DatagramKey, Tick};
use weir_packet::{Packet, Time};
use weir_stream::{DefragLimits, Defragmenter, HostOs};

use crate::rewrite::decode_instead;

/// How deep fragments may lie in reassembled fragments, as they can in tunnels.
pub(super) const MAX_NESTED: usize = 4;
/// A datagram that is dropped for these limits waits in vain, and is then counted with the orphans.
const LIMITS: DefragLimits = DefragLimits { memory: 32 << 20, timeout: Duration::from_secs(60) };

pub(super) struct HiddenDatagrams(Defragmenter);

impl Default for HiddenDatagrams {
    fn default() -> Self {
        HiddenDatagrams(Defragmenter::new(LIMITS))
    }
}

impl HiddenDatagrams {
    /// Takes a piece of the datagram with `key`, or of a tunnel's datagram around one. If that makes it whole, gives it as
    /// a frame of the piece's link, whose header has the VLANs.
    pub(super) fn add(&mut self, key: DatagramKey, packet: &Packet<'_>, now: Tick) -> Option<Vec<u8>> {
        let (link_header, mut frame) = (&packet.frame.data[..packet.outer_ip_offset()], packet.frame.data.to_vec());
        for _ in 0..MAX_NESTED {
            let piece = decode_instead(packet, &frame);
            let is_wanted = DatagramKey::new(&piece, &piece.fragment()?) == key;
            frame = [link_header, &self.0.handle_fragment(&piece, HostOs::default(), Time::from_nanos(now))?].concat();
            if is_wanted {
                return Some(frame);
            }
        }
        None
    }
}

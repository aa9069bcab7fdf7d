//! What is left of a `tag` option's allowance.

use std::time::Duration;

use weir_packet::Time;
use weir_rules::TagLimit;

/// The most packets that one tag logs, whatever it asks for, so that an alert cannot turn the log into a capture.
const MAX_PACKETS: u64 = 256;
/// How long a tag that counts packets or bytes lasts.
const LIFE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub(crate) struct Tag {
    pub(crate) until: Time,
    packets: u64,
    bytes: u64,
}

impl Tag {
    pub(crate) fn new(limit: TagLimit, now: Time) -> Tag {
        let most = Tag { until: now + LIFE, packets: MAX_PACKETS, bytes: u64::MAX };
        match limit {
            TagLimit::Packets(packets) => Tag { packets: packets.min(MAX_PACKETS), ..most },
            TagLimit::Bytes(bytes) => Tag { bytes, ..most },
            TagLimit::Time(time) => Tag { until: now + time, ..most },
        }
    }

    /// What is left after a packet of `len` bytes, unless the tag does not cover it.
    pub(crate) fn spend(self, len: usize, now: Time) -> Option<Tag> {
        let (packets, bytes) = (self.packets.checked_sub(1)?, self.bytes.checked_sub(len as u64)?);
        (now <= self.until).then_some(Tag { packets, bytes, ..self })
    }
}

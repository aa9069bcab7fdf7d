//! The sink that only counts.

use weir_packet::Burst;

use super::kind::{SinkAddress, SinkKind};
use super::traits::{Sink, SinkStats};
use crate::error::Result;

pub(super) const KIND: SinkKind = SinkKind {
    is_direct: true,
    ..SinkKind::new("null", SinkAddress::None, "-n outputs that only count", |_| Ok(Box::new(NullSink::default())))
};

/// Counts bursts and discards them.
#[derive(Debug, Default)]
pub struct NullSink(SinkStats);

impl Sink for NullSink {
    fn send(&mut self, burst: &Burst) -> Result<()> {
        self.0.packets += burst.len() as u64;
        self.0.bytes += burst.bytes() as u64;
        Ok(())
    }

    fn stats(&self) -> SinkStats {
        self.0
    }
}

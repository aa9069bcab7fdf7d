//! The sink of a bundled sensor. It only counts, because the sensor's workers take the bursts from its queue.

use super::kind::{SinkAddress, SinkKind};
use super::null::NullSink;

pub(super) const KIND: SinkKind =
    SinkKind::new("sensor", SinkAddress::None, "-n bundled sensors", |_| Ok(Box::new(NullSink::default())));

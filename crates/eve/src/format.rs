//! `eve.json` in Weir's own shape, for a caller that wants every event written.

use serde::Serialize;
use weir_packet::Time;
use weir_protocols::Members;

use crate::event::Event;
use crate::json::write_line;
use crate::layout::{Layout, event_types};
use crate::scene::Scene;
use crate::timestamp::Timestamp;

/// The settings that shape EVE records. A [`Layout`] has many more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Format {
    /// Whether alerts carry the bytes that matched, in base64 and as printable text.
    pub payload: bool,
    /// The seed of `community_id`.
    pub community_id_seed: u16,
}

impl Format {
    /// The layout with these settings and these types of record.
    pub fn layout<'a>(&self, types: impl IntoIterator<Item = &'a str>) -> Layout {
        let mut layout = Layout {
            types: types.into_iter().map(String::from).collect(),
            community_id_seed: self.community_id_seed,
            ..Layout::default()
        };
        layout.alert.payload = self.payload;
        layout.alert.payload_printable = self.payload;
        layout
    }

    /// Appends `event`'s record as one line. A transaction of a protocol that has no record of its own gives none.
    pub fn write_eve(&self, out: &mut Vec<u8>, event: &Event<'_>) {
        let packet = if let Event::Alert(alert) = event { alert.packet } else { None };
        self.layout(event_types().filter(|&name| name != "netflow")).write(
            out,
            &mut Members::default(),
            event,
            &Scene { packet, ..Scene::default() },
        );
    }
}

/// Appends a `stats` record that holds `stats`, as one line.
pub fn write_stats(out: &mut Vec<u8>, time: Time, stats: &impl Serialize) -> serde_json::Result<()> {
    #[derive(Serialize)]
    struct Record<S> {
        timestamp: Timestamp,
        event_type: &'static str,
        stats: S,
    }
    write_line(out, &Record { timestamp: Timestamp(time), event_type: "stats", stats })
}

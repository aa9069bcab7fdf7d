//! Typed events, and the log records that they become.
//!
//! An [`Event`] borrows what a sensor found: an [`Alert`], a protocol's transaction, a [`Flow`] that has ended, or a
//! tagged packet. A [`Format`] writes it as a line of `eve.json`, with Suricata's field names, and [`write_fast`] writes
//! an alert as a line of `fast.log`.
//!
//! ```
//! use weir_eve::{EndReason, Event, Flow, Format};
//! use weir_packet::build::{Path, decode};
//!
//! let frame = Path::new("10.0.0.1:999", "10.0.0.2:53").udp(b"hello");
//! let packet = decode(&frame);
//! let (key, client) = packet.flow_key();
//! let mut flow = Flow::new(key, client, packet.time());
//! flow.packets[client.index()] = 1;
//!
//! let mut line = Vec::new();
//! Format::default().write_eve(&mut line, &Event::Flow(&flow, EndReason::Timeout));
//! assert!(String::from_utf8(line).unwrap().contains(r#""pkts_toserver":1"#));
//! ```

mod community;
mod event;
mod fast;
mod flow;
mod format;
mod json;
mod layout;
mod records;
mod scene;
mod timestamp;
mod tuple;

pub use community::community_id;
pub use event::{Alert, Anomaly, Event, FileInfo};
pub use fast::write_fast;
pub use flow::{EndReason, Flow, FlowDetail};
pub use format::{Format, write_stats};
pub use layout::{AlertOptions, AnomalyOptions, Digest, ForwardedFor, Layout, Shape, event_types};
pub use scene::Scene;
pub use timestamp::Timestamp;
pub use tuple::Tuple;
pub use weir_protocols::{Members, RecordOptions};

//! The rule model. Every spelling of an option is lowered to these few types, so the sensor knows no keywords.

mod buffer;
mod countries;
mod dataset;
mod endpoints;
mod events;
mod extension;
mod header;
mod info;
mod named_set;
mod probe;
mod search;
mod state;

use std::path::Path;
use std::sync::Arc;

pub use buffer::{AppProto, Buffer, BufferSet, Direction};
pub use countries::Countries;
pub use dataset::Dataset;
pub use endpoints::{AddressSet, Endpoints, PortSet, Side, Transport};
pub(crate) use events::UNRAISED_EVENTS;
pub use events::{EVENTS, FRAMES, PACKET_EVENTS};
pub use extension::{
    Absence, Backoff, Base64Mode, Check, Decoding, Extension, Hosts, Keeper, ProtocolView, Quantifier, SearchExtension,
    SetCommand, Store, Test,
};
pub use header::{BitTest, Checksum, HeaderField, HeaderTest, NumberTest};
pub use info::{Dialect, Info, Metadata};
pub(crate) use named_set::{Annotation, Loaded};
pub use named_set::{NamedSet, SetChanges, SetKind};
pub use probe::{Asn1, Probe};
pub use search::*;
pub use state::*;

/// One loaded rule, with its variables resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub action: Action,
    pub transport: Transport,
    /// The flow must be one of these protocols; empty for any. It includes what the rule's buffers imply.
    pub apps: Vec<AppProto>,
    /// Snort's `service`: on a flow of one of these protocols the ports are not tested. On any other flow they are.
    pub services: Vec<AppProto>,
    pub endpoints: Endpoints,
    pub flow: FlowTest,
    /// Tests of one packet's headers, `dsize` included.
    pub header_tests: Vec<HeaderTest>,
    /// All must hold. In a buffer that has several values, one value must pass the whole search.
    pub searches: Vec<Search>,
    /// How many [`Variable`]s the searches assign.
    pub variables: u8,
    /// Tests of what earlier packets left behind. All must hold.
    pub conditions: Vec<Condition>,
    /// What a match leaves behind.
    pub effects: Vec<Effect>,
    /// The rule's own thresholds, as threshold.config leaves them.
    pub thresholds: Vec<Threshold>,
    pub suppressions: Vec<Suppression>,
    pub no_alert: bool,
    pub info: Info,
    pub origin: Origin,
}

impl Rule {
    /// What it asks beyond its own fields, if anything.
    #[inline]
    pub fn extension(&self) -> Option<&Extension> {
        self.origin.extension.as_deref()
    }

    /// The same for the search at `index`.
    pub fn search_extension(&self, index: usize) -> Option<&SearchExtension> {
        self.extension()?.searches.get(index)
    }

    /// The protocol that the flow must be, if that is one which [`AppProto`] lacks.
    pub fn named_protocol(&self) -> Option<&'static str> {
        self.extension()?.protocol
    }

    /// Those of its [`services`](Self::services) that [`AppProto`] lacks.
    pub fn named_services(&self) -> &[&'static str] {
        self.extension().map_or(&[], |extension| &extension.services)
    }

    /// Whether it is for flows of certain protocols only.
    pub fn names_a_protocol(&self) -> bool {
        !self.apps.is_empty() || self.named_protocol().is_some()
    }

    /// The name of the buffer of the search at `index`, if that is one which [`Buffer`] lacks. The search then has
    /// [`Buffer::Event`] in its place.
    pub fn named_buffer(&self, index: usize) -> Option<&'static str> {
        self.search_extension(index)?.name
    }

    /// Whether the search at `index` is for a parser's event.
    pub fn is_event(&self, index: usize) -> bool {
        self.searches[index].buffer == Buffer::Event && self.named_buffer(index).is_none()
    }

    /// Whether it can match only where there is payload. Suricata never searches an empty payload, while to Snort
    /// a negated match holds there.
    pub fn needs_payload(&self) -> bool {
        let holds_when_empty = |step: &Step| match step {
            Step::Content(Content { negated, .. }) | Step::Pcre { negated, .. } | Step::DataAt { negated, .. } => {
                *negated
            }
            _ => false,
        };
        self.searches.iter().any(|search| match search.buffer {
            Buffer::Payload => self.origin.dialect == Dialect::Suricata || !search.steps.iter().all(holds_when_empty),
            buffer => !buffer.is_raw(),
        })
    }

    /// Whether it can fire only after seeing several flows, which a flow hash may send to different sensors.
    pub fn counts_across_flows(&self) -> bool {
        self.thresholds.iter().any(Threshold::counts_across_flows)
            || self.conditions.iter().any(|condition| matches!(condition, Condition::HostBit { .. }))
            || self.effects.iter().any(|effect| matches!(effect, Effect::HostBit { .. }))
    }
}

/// Where and how a rule was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub file: Arc<Path>,
    /// Its first line, counted from 1.
    pub line: u32,
    pub dialect: Dialect,
    /// The line and column of its regular expression, if it has just one.
    pub(crate) pattern: Option<(u32, u32)>,
    pub(crate) extension: Option<Box<Extension>>,
    /// What Suricata makes of a rule for Snort, if that may match where the rule does not. A fleet may run either.
    pub(crate) in_suricata: Option<Box<Rule>>,
}

impl Eq for Origin {}

impl Default for Origin {
    fn default() -> Self {
        Origin {
            file: Path::new("").into(),
            line: 0,
            dialect: Dialect::default(),
            pattern: None,
            extension: None,
            in_suricata: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    /// Also `drop` and `reject`, since the sensor is passive.
    #[default]
    Alert,
    Pass,
    /// `pass` with the `alert` option.
    AlertAndPass,
}

/// The `flow` option, and what the header's protocol adds to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlowTest {
    pub direction: Option<Direction>,
    /// `established` or `not_established`.
    pub established: Option<bool>,
    /// `stateless`. It asks for nothing, but a rule that has it sees every packet, and not just a flow's first.
    pub stateless: bool,
    pub scope: Scope,
    /// `only_frag` or `no_frag`: whether the packet must have been reassembled from fragments.
    pub reassembled: Option<bool>,
}

/// What the payload searches of a TCP rule run over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// The sensor decides from the rule's options.
    #[default]
    Auto,
    /// `tcp-pkt`, `no_stream`.
    Packet,
    /// `tcp-stream`, `only_stream`.
    Stream,
}

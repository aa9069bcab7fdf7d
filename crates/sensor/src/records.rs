//! Which records are logged.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize, de};

/// A kind of EVE record. The records of other protocols go by [`RecordName`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RecordType {
    /// A rule matched.
    Alert,
    /// A flow ended.
    Flow,
    /// An HTTP exchange.
    Http,
    /// A DNS message.
    Dns,
    /// A TLS handshake.
    Tls,
    /// A packet that a `tag` option asked for.
    Packet,
    /// The counters, at intervals.
    Stats,
}

/// The `event_type` of any record that the sensor can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordName(&'static str);

static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| Vec::from_iter(BTreeSet::from_iter(weir_eve::event_types())));

impl RecordName {
    /// Those that a `word` stands for: the one of that name, or with `all`, every one.
    pub fn named<E: de::Error>(word: &str) -> Result<Vec<RecordName>, E> {
        let names =
            Vec::from_iter(NAMES.iter().filter(|&&name| name == word || word == "all").map(|name| RecordName(name)));
        if names.is_empty() { Err(E::unknown_variant(word, &NAMES)) } else { Ok(names) }
    }

    /// The variant that stands for it, if one does.
    pub fn kind(self) -> Option<RecordType> {
        Some(match self.0 {
            "alert" => RecordType::Alert,
            "flow" => RecordType::Flow,
            "http" => RecordType::Http,
            "dns" => RecordType::Dns,
            "tls" => RecordType::Tls,
            "packet" => RecordType::Packet,
            "stats" => RecordType::Stats,
            _ => return None,
        })
    }
}

/// What is logged.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Records {
    /// The kinds of EVE record to write.
    pub types: Vec<RecordType>,
    /// Further records to write, which no [`RecordType`] stands for.
    pub other_types: Vec<RecordName>,
    /// Whether alerts carry the bytes that matched, in base64 and as printable text.
    pub payload: bool,
    /// The seed of `community_id`.
    pub community_id_seed: u16,
    /// The further EVE logs.
    pub outputs: Vec<weir_eve::Layout>,
    /// What is stored.
    pub storage: crate::Storage,
}

impl Default for Records {
    fn default() -> Self {
        Records {
            types: vec![RecordType::Alert],
            other_types: Vec::new(),
            payload: false,
            community_id_seed: 0,
            outputs: Vec::new(),
            storage: crate::Storage::default(),
        }
    }
}

impl Records {
    /// How events are written under these settings.
    pub fn format(&self) -> weir_eve::Format {
        let mut format = weir_eve::Format::default();
        format.payload = self.payload;
        format.community_id_seed = self.community_id_seed;
        format
    }

    /// The layout of the main EVE log.
    pub(crate) fn layout(&self) -> weir_eve::Layout {
        let is_listed = |&name: &&'static str| {
            RecordName(name)
                .kind()
                .map_or(self.other_types.contains(&RecordName(name)), |kind| self.types.contains(&kind))
        };
        self.format().layout(weir_eve::event_types().filter(is_listed))
    }
}

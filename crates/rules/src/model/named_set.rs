//! A dataset that rules and operators can change while packets are inspected.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::Dataset;

/// What an entry costs besides its bytes: its slot in the table, and its allocation.
const ENTRY_OVERHEAD: usize = 64;

/// What a set's values are, which decides how files spell them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SetKind {
    String,
    Md5,
    Sha256,
    Ipv4,
    #[serde(alias = "ipv6")]
    Ip,
}

impl SetKind {
    pub const NAMES: &[(&str, SetKind)] = &[
        ("string", SetKind::String),
        ("md5", SetKind::Md5),
        ("sha256", SetKind::Sha256),
        ("ipv4", SetKind::Ipv4),
        ("ip", SetKind::Ip),
        ("ipv6", SetKind::Ip),
    ];

    /// The bytes that a buffer would hold for a line of a file.
    pub fn decode(self, text: &str) -> Option<Vec<u8>> {
        let bytes = match self {
            SetKind::String => BASE64_STANDARD.decode(text).ok()?,
            SetKind::Md5 | SetKind::Sha256 => hex::decode(text).ok()?,
            SetKind::Ipv4 | SetKind::Ip => match text.parse::<IpAddr>().ok()?.to_canonical() {
                IpAddr::V4(address) => address.octets().into(),
                IpAddr::V6(address) => address.octets().into(),
            },
        };
        self.fits(&bytes).then_some(bytes)
    }

    /// What a line should be.
    pub fn spelling(self) -> &'static str {
        match self {
            SetKind::String => "base64",
            SetKind::Md5 => "32 hex digits",
            SetKind::Sha256 => "64 hex digits",
            SetKind::Ipv4 => "an IPv4 address",
            SetKind::Ip => "an IP address",
        }
    }

    fn fits(self, value: &[u8]) -> bool {
        use SetKind::*;
        matches!((self, value.len()), (String, 1..) | (Md5 | Ip, 16) | (Sha256, 32) | (Ipv4 | Ip, 4))
    }

    fn encode(self, value: &[u8]) -> String {
        let address = <[u8; 4]>::try_from(value).map(IpAddr::from).or(<[u8; 16]>::try_from(value).map(IpAddr::from));
        match (self, address) {
            (SetKind::String, _) => BASE64_STANDARD.encode(value),
            (SetKind::Ipv4 | SetKind::Ip, Ok(address)) => address.to_string(),
            _ => hex::encode(value),
        }
    }
}

/// What a file says about one value.
#[derive(Clone, Debug)]
pub(crate) enum Annotation {
    Reputation(u16),
    Context(Arc<serde_json::Value>),
}

type Map<V> = hashbrown::HashMap<Box<[u8]>, V, ahash::RandomState>;

/// What a set's file held.
#[derive(Default)]
pub(crate) struct Loaded {
    pub(crate) values: Arc<Dataset>,
    pub(crate) annotations: Map<Annotation>,
}

/// What has been done to a set since.
#[derive(Default)]
struct Changes {
    /// Whether each of these values is in the set, whatever the file said.
    members: Map<bool>,
    memory: usize,
    is_cleared: bool,
}

/// The values of a `dataset` or `datarep`. A reload reads its file again, and keeps what was added and removed.
pub struct NamedSet {
    pub(crate) name: String,
    pub(crate) kind: SetKind,
    pub(crate) loaded: Loaded,
    pub(crate) save_to: Option<PathBuf>,
    memory_limit: usize,
    changes: Arc<RwLock<Changes>>,
    refused: Arc<AtomicU64>,
}

impl NamedSet {
    pub(crate) fn new(
        name: &str,
        kind: SetKind,
        loaded: Loaded,
        save_to: Option<PathBuf>,
        memory_limit: usize,
    ) -> Self {
        NamedSet {
            name: name.into(),
            kind,
            loaded,
            save_to,
            memory_limit,
            changes: Arc::default(),
            refused: Arc::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn kind(&self) -> SetKind {
        self.kind
    }

    /// The file that it is to be saved in at the end of a run.
    pub fn save_to(&self) -> Option<&Path> {
        self.save_to.as_deref()
    }

    /// How many values it has not taken because it was full.
    pub fn refused(&self) -> u64 {
        self.refused.load(Relaxed)
    }

    fn read(&self) -> RwLockReadGuard<'_, Changes> {
        self.changes.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Changes> {
        self.changes.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_loaded(&self, changes: &Changes, value: &[u8]) -> bool {
        !changes.is_cleared && self.loaded.values.contains(value)
    }

    fn has(&self, changes: &Changes, value: &[u8]) -> bool {
        changes.members.get(value).copied().unwrap_or_else(|| self.is_loaded(changes, value))
    }

    pub fn contains(&self, value: &[u8]) -> bool {
        self.has(&self.read(), value)
    }

    /// Adds a value, and answers whether it is new. A set that is full takes none.
    pub fn insert(&self, value: &[u8]) -> bool {
        if !self.kind.fits(value) || self.contains(value) {
            return false;
        }
        let mut changes = self.write();
        if self.has(&changes, value) {
            return false;
        }
        let is_full = changes.memory + value.len() + ENTRY_OVERHEAD > self.memory_limit;
        if is_full && !self.is_loaded(&changes, value) {
            self.refused.fetch_add(1, Relaxed);
            return false;
        }
        self.change(&mut changes, value, true);
        true
    }

    /// Removes a value, and answers whether it was there.
    pub fn remove(&self, value: &[u8]) -> bool {
        let mut changes = self.write();
        let was_there = self.has(&changes, value);
        if was_there {
            self.change(&mut changes, value, false);
        }
        was_there
    }

    fn change(&self, changes: &mut Changes, value: &[u8], is_member: bool) {
        let cost = value.len() + ENTRY_OVERHEAD;
        if changes.members.remove(value).is_some() {
            changes.memory -= cost;
        }
        if self.is_loaded(changes, value) != is_member {
            changes.members.insert(value.into(), is_member);
            changes.memory += cost;
        }
    }

    pub fn clear(&self) {
        *self.write() = Changes { is_cleared: true, ..Changes::default() };
    }

    pub fn reputation(&self, value: &[u8]) -> Option<u16> {
        match self.loaded.annotations.get(value)? {
            Annotation::Reputation(reputation) => Some(*reputation).filter(|_| self.contains(value)),
            Annotation::Context(_) => None,
        }
    }

    /// The JSON that its file gave for a value.
    pub fn context(&self, value: &[u8]) -> Option<&Arc<serde_json::Value>> {
        match self.loaded.annotations.get(value)? {
            Annotation::Context(context) => Some(context),
            Annotation::Reputation(_) => None,
        }
    }

    /// Its values as a file that can be loaded, in sorted order.
    pub fn to_text(&self) -> String {
        let changes = self.read();
        let loaded = self.loaded.values.iter().filter(|value| self.has(&changes, value));
        let added = changes.members.iter().filter(|entry| *entry.1 && !self.is_loaded(&changes, entry.0));
        let line = |value: &[u8]| match self.loaded.annotations.get(value) {
            Some(Annotation::Reputation(reputation)) => format!("{},{reputation}\n", self.kind.encode(value)),
            _ => self.kind.encode(value) + "\n",
        };
        let mut lines: Vec<String> = loaded.chain(added.map(|entry| &**entry.0)).map(line).collect();
        lines.sort_unstable();
        lines.dedup();
        lines.concat()
    }
}

impl PartialEq for NamedSet {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.kind, &self.loaded.values) == (&other.name, other.kind, &other.loaded.values)
    }
}

impl Eq for NamedSet {}

impl fmt::Debug for NamedSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "NamedSet({})", self.name)
    }
}

/// The changes to the sets of one run, by name. Rules that are loaded with the same one share them.
#[derive(Clone, Default)]
pub struct SetChanges(Arc<Mutex<BTreeMap<String, Shared>>>);

type Shared = (SetKind, Arc<RwLock<Changes>>, Arc<AtomicU64>);

impl SetChanges {
    /// Gives `set` the changes that an earlier set of its name and kind had.
    pub(crate) fn attach(&self, set: &mut NamedSet) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match all.get(&set.name).filter(|known| known.0 == set.kind) {
            Some((_, changes, refused)) => {
                set.changes = changes.clone();
                set.refused = refused.clone();
            }
            None => drop(all.insert(set.name.clone(), (set.kind, set.changes.clone(), set.refused.clone()))),
        }
    }
}

impl fmt::Debug for SetChanges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("SetChanges")
    }
}

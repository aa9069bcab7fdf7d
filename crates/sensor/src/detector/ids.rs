//! The small types that all parts of a detector use.

pub(super) type Map<K, V> = hashbrown::HashMap<K, V, ahash::RandomState>;

/// A signature's place in its detector. Signatures are checked in this order.
pub(crate) type RuleId = u32;

/// A rule's gid and sid, which unlike its [`RuleId`] outlast a reload.
pub(crate) type RuleKey = u64;

/// The rules could not be compiled at all.
pub type CompileError = weir_matcher::Error;

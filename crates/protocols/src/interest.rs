//! What rules and logs read, so that parsers can leave the rest undone.

use crate::protocol_id::ProtocolId;

/// What is wanted of the parsers besides the [buffers](crate::Context::set_wanted) that `Buffer` has.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Interest {
    /// The protocols of which a rule reads a buffer that goes by name.
    pub named_buffers: Vec<&'static str>,
    /// The protocols whose events are read. Others may have some too.
    pub events: Vec<&'static str>,
    /// The protocols whose frames are read.
    pub frames: Vec<&'static str>,
    /// The types of record that are logged.
    pub logs: Vec<&'static str>,
    /// Whether each direction of a flow is recognised by itself.
    pub both_directions: bool,
    /// Whether the MD5 of each mail's body is logged.
    pub mail_digest: bool,
    /// What is done with files.
    pub files: FileInterest,
}

type Magic = fn(&[u8]) -> Option<String>;

/// What is done with the files that flows carry.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct FileInterest {
    /// Whether they are followed at all.
    pub is_tracked: bool,
    /// Whether the MD5, the SHA-1 and the SHA-256 of each is taken.
    pub digests: [bool; 3],
    /// What tells a file's type from its first bytes.
    pub magic: Option<Magic>,
    /// How much of each is kept to be stored. An HTTP body is followed at least this far.
    pub kept: usize,
}

/// A set of protocols.
#[derive(Clone, Default)]
pub(crate) struct Protocols {
    apps: u64,
    /// The others, unless it has them all.
    named: Vec<&'static str>,
    has_all_named: bool,
}

impl Protocols {
    pub(crate) const ALL: Protocols = Protocols { apps: u64::MAX, named: Vec::new(), has_all_named: true };

    pub(crate) fn of(ids: impl Iterator<Item = ProtocolId>) -> Protocols {
        let mut set = Protocols::default();
        for id in ids {
            match id {
                ProtocolId::App(app) => set.apps |= 1 << app as u32,
                ProtocolId::Named(name) => set.named.push(name),
            }
        }
        set
    }

    #[inline]
    pub(crate) fn contains(&self, id: ProtocolId) -> bool {
        match id {
            ProtocolId::App(app) => self.apps & 1 << app as u32 != 0,
            ProtocolId::Named(name) => self.has_all_named || self.named.contains(&name),
        }
    }
}

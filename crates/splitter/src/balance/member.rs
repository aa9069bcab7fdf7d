//! The sensors of a group.

/// One sensor of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// What decides its buckets. Splitters with the same names and weights agree, in whatever order they list them.
    pub name: String,
    /// Its share of new flows, against the other members'. With 0 it is as if draining.
    pub weight: u32,
    /// Which flows it takes.
    pub state: MemberState,
}

impl Member {
    /// A member that is up, with weight 1.
    pub fn new(name: impl Into<String>) -> Member {
        Member { name: name.into(), weight: 1, state: MemberState::Up }
    }
}

/// Which flows a member takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    /// Its share of new ones.
    Up,
    /// Only those that it has, unless no member is up.
    Draining,
    /// None: its flows move to the others.
    Down,
}

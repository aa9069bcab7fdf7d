//! What a set of literals is made of.

/// One literal of a [`LiteralSet`](crate::LiteralSet). It must not be empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    /// What to find.
    pub bytes: Vec<u8>,
    /// Whether ASCII letters match in either case.
    pub nocase: bool,
}

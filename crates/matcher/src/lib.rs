//! Searching bytes, three ways.
//!
//! - [`LiteralSet`] finds thousands of literals in one pass. It uses Hyperscan where that is built in and the CPU can
//!   run it, and aho-corasick elsewhere. For short blocks there is a hash table.
//! - [`Needle`] finds one literal.
//! - [`Regex`] is PCRE2 with its JIT and a match limit.
//!
//! All three are shared between threads. What a search writes to is in a [`Scratch`], of which each thread has one.

mod cache;
#[cfg(feature = "hyperscan")]
mod hyperscan;
mod literals;
mod needle;
mod portable;
mod regex;
mod table;
mod vector;

pub use cache::prefetch;
pub use literals::{Backend, Literal, LiteralSet};
pub use needle::Needle;
pub use regex::{LimitReached, Regex, RegexOptions};

/// A pattern that does not compile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// One thread's working memory.
pub struct Scratch {
    #[cfg(feature = "hyperscan")]
    hyperscan: hyperscan::Scratch,
    regex: regex::Scratch,
}

impl Scratch {
    /// A regex search with this scratch gives up after `match_limit` steps of backtracking.
    pub fn new(match_limit: u32) -> Scratch {
        Scratch {
            #[cfg(feature = "hyperscan")]
            hyperscan: hyperscan::Scratch::default(),
            regex: regex::Scratch::new(match_limit),
        }
    }
}

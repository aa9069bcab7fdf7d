//! What searches write to.

#[cfg(feature = "hyperscan")]
use crate::hyperscan;
use crate::{regex_scratch, table};

/// One thread's working memory.
pub struct Scratch {
    #[cfg(feature = "hyperscan")]
    pub(crate) hyperscan: hyperscan::Scratch,
    pub(crate) regex: regex_scratch::Scratch,
    pub(crate) offsets: Box<table::Offsets>,
}

impl Scratch {
    /// A regex search with this scratch gives up after `match_limit` steps of backtracking.
    pub fn new(match_limit: u32) -> Scratch {
        Scratch {
            #[cfg(feature = "hyperscan")]
            hyperscan: hyperscan::Scratch::default(),
            regex: regex_scratch::Scratch::new(match_limit),
            offsets: Box::new([0; _]),
        }
    }
}

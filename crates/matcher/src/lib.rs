//! Searching bytes, three ways.
//!
//! - [`LiteralSet`] finds thousands of literals in one pass. It uses tables of its own with AVX2 or AVX-512. On other
//!   CPUs those serve for short blocks, and long ones go to Hyperscan if that is built in, or else to aho-corasick.
//! - [`Needle`] finds one literal.
//! - [`Regex`] is PCRE2 with its JIT and a match limit.
//!
//! All three are shared between threads. What a search writes to is in a [`Scratch`], of which each thread has one.

mod cache;
mod error;
#[cfg(feature = "hyperscan")]
mod hyperscan;
mod literal;
mod literal_set;
mod magic;
mod needle;
mod portable;
mod regex;
mod regex_scratch;
mod scratch;
mod table;
mod vector;
mod word;

pub use cache::prefetch;
pub use error::Error;
pub use literal::Literal;
pub use literal_set::{Backend, LiteralSet};
pub use magic::{file_type, has_magic};
pub use needle::Needle;
pub use regex::{LimitReached, Regex, RegexOptions};
pub use scratch::Scratch;
pub use word::{Prefix, word};

//! The decoder's tests, in one binary.

mod decode;
mod links;
mod oracle;

//! The decoder's tests, in one binary.

mod burst;
mod decode;
mod links;
mod oracle;

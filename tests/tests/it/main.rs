//! Weir's integration tests: one binary, with a module per topic.

mod capture;
mod interfaces;
mod peer;
mod sinks;

//! Weir's integration tests: one binary, with a module per topic.

mod appliance;
mod capture;
mod interfaces;
mod peer;
mod sinks;
mod split;

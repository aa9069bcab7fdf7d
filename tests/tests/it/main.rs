//! Weir's integration tests: one binary, with a module per topic.

mod appliance;
mod capture;
mod doctor;
mod faults;
mod interfaces;
mod live;
mod peer;
mod rings;
mod sense;
mod shim;
mod sinks;
mod split;
mod verify;

//! Weir's integration tests: one binary, with a module per topic.

mod appliance;
mod capture;
mod clock;
mod deploy;
mod doctor;
mod faults;
mod host;
mod interfaces;
mod jobs;
mod kernel_filter;
mod lab;
mod live;
mod outputs;
mod peer;
mod rings;
mod rules;
mod sense;
mod shim;
mod shunt_log;
mod sinks;
mod split;
mod summary;
mod tunnel_threads;
mod verify;
mod wire;
mod xdp;

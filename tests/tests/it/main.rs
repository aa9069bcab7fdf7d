//! Weir's integration tests: one binary, with a module per topic.

mod appliance;
mod capture;
mod doctor;
mod faults;
mod interfaces;
mod live;
mod peer;
mod rings;
<<<<<<< HEAD
mod sense;
=======
mod rules;
>>>>>>> a4457d4 (Point at a failed pattern, and read more of Suricata's options)
mod shim;
mod sinks;
mod split;
mod verify;

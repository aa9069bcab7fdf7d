//! The control plane: signals, reloads, sensor processes, health checks, and the two listening sockets.
//!
//! One task, the `controller`, owns the engine. Every other task watches one thing and sends it an `event`.
//! They all run on the main thread, which is the parent of the sensor processes.

mod checks;
mod control_socket;
mod controller;
mod daemon;
mod discover;
mod drops;
mod eve;
mod event;
mod http;
mod metrics;
mod notify;
mod polling;
mod privileges;
mod probe;
mod proc;
mod reload;
mod sensor_tasks;
mod server;
mod signals;
mod state_file;
mod supervise;

pub(crate) use self::daemon::run;

//! The groups of a run, and the health and load of their sensors.

mod load;
mod running;
mod sensor;
mod stall;

pub(crate) use self::running::{Prepared, RunningGroup};
pub(crate) use self::sensor::RunningSensor;
pub use self::sensor::SensorId;

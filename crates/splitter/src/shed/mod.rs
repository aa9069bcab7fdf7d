//! Shedding on purpose while a sensor is falling behind.

mod budget;
mod stage;

pub use budget::Pressure;
pub(crate) use stage::Shedding;

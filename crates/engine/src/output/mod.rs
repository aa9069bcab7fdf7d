//! The way to one sensor: a queue, a sink, and a thread between them, so that a slow sensor delays no other.

mod driver;
mod handle;
mod open;
mod pace;

pub(crate) use self::driver::Delivered;
pub(crate) use self::handle::{Output, OutputSender};
pub(crate) use self::open::{OpenSink, SinkOpener, Veth, is_reusable};

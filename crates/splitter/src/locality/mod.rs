//! Locality buffers: each sensor's packets, collected by service and let go in bursts.

mod buffer;
mod buffers;
mod plan;

pub(crate) use buffers::Locality;
pub(crate) use plan::Plan;

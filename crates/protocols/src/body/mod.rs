//! Bodies and files: decoded as they arrive, and added to their transaction.

pub(crate) mod encoding;
pub(crate) mod mime;
pub(crate) mod parameters;
mod transfer;
mod writer;

pub(crate) use writer::BodyWriter;

//! Bodies and files: decoded as they arrive, and added to their transaction.

mod blocks;
pub(crate) mod encoding;
mod file;
mod mail;
pub(crate) mod mime;
pub(crate) mod parameters;
mod transfer;
mod urls;
mod writer;

pub(crate) use blocks::Blocks;
pub(crate) use file::FileWriter;
pub(crate) use urls::UrlSettings;
pub(crate) use writer::BodyWriter;

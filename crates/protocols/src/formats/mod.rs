//! Formats that several protocols share.

pub(crate) mod asn1;
pub(crate) mod der;
pub(crate) mod headers;
pub(crate) mod reader;
pub(crate) mod text;

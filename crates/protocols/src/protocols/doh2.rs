//! The name of a flow of HTTP/2 that has carried DNS.

use crate::parser::Unparsed;
use crate::parser::prelude::*;

/// It is never recognised by itself.
pub(super) static PROTOCOL: Protocol = Protocol::new(Named("doh2"), TCP, |_| Recognition::No, || Box::new(Unparsed));

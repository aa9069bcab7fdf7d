//! Rule text in, one typed [`Rule`] model out, whatever the dialect.

mod model;

pub use model::*;

//! A flow's TCP state. It would be nearly half of every flow, and most flows of mixed traffic are not TCP.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use weir_stream::Connection;

/// A [`Connection`] that takes no memory until it is changed.
#[derive(Default)]
pub(crate) struct Tcp(Option<Box<Connection>>);

impl Tcp {
    #[inline]
    pub(crate) fn in_use(&self) -> Option<&Connection> {
        self.0.as_deref()
    }
}

impl Deref for Tcp {
    type Target = Connection;

    #[inline]
    fn deref(&self) -> &Connection {
        static UNUSED: LazyLock<Connection> = LazyLock::new(Connection::default);
        self.in_use().unwrap_or_else(|| &UNUSED)
    }
}

impl DerefMut for Tcp {
    #[inline]
    fn deref_mut(&mut self) -> &mut Connection {
        self.0.get_or_insert_default()
    }
}

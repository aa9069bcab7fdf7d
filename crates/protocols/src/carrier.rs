//! The transports that protocols run over.

/// The transport under a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    /// A stream, in pieces of any size.
    Tcp,
    /// Whole datagrams.
    Udp,
}

//! One step of the walk.

use crate::{Fault, be16};

/// The kind of header that comes next.
#[derive(Clone, Copy)]
pub(super) enum Layer {
    Ethernet,
    EtherType(u16),
    Ppp,
    /// IPv4 or IPv6, by its version field.
    Ip,
}

/// The next layer and where it starts.
pub(super) type Step = Result<(Layer, usize), Fault>;

/// A link header's 16-bit field.
pub(super) fn word(data: &[u8], at: usize) -> Result<u16, Fault> {
    be16(data, at).ok_or(Fault::BadLink)
}

/// A header whose EtherType is at `field` and which ends at `end`.
pub(super) fn typed(data: &[u8], field: usize, end: usize) -> Step {
    Ok((Layer::EtherType(word(data, field)?), end))
}

/// LLC and SNAP headers that carry an EtherType (RFC 1042).
pub(super) fn snap(data: &[u8], at: usize) -> Step {
    match data.get(at..) {
        Some([0xaa, 0xaa, 3, 0, 0, 0, ..]) => typed(data, at + 6, at + 8),
        _ => Err(Fault::NotIp),
    }
}

/// An offset as [`Headers`] stores it.
#[inline(always)]
pub(super) fn offset(at: usize) -> Result<u16, Fault> {
    u16::try_from(at).map_err(|_| Fault::TooDeep)
}

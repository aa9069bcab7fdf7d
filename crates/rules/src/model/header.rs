//! What a rule asks of a packet's addresses, ports and header fields.

/// Sorted, disjoint, inclusive ranges of addresses. IPv4 is mapped into `::ffff:0:0/96`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AddressSet(pub(crate) std::sync::Arc<[(u128, u128)]>);

/// Sorted, disjoint, inclusive ranges of ports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PortSet(pub(crate) std::sync::Arc<[(u16, u16)]>);

/// The addresses and ports of a rule's header.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Endpoints {
    pub source: AddressSet,
    pub source_ports: PortSet,
    pub destination: AddressSet,
    pub destination_ports: PortSet,
    /// `<>` in place of `->`.
    pub either_way: bool,
}

/// A comparison such as `5`, `!5`, `>5` or `3<>9`, as an inclusive range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NumberTest {
    pub min: u64,
    pub max: u64,
    pub negated: bool,
}

impl NumberTest {
    #[inline]
    pub fn holds(&self, value: u64) -> bool {
        (self.min <= value && value <= self.max) != self.negated
    }
}

/// A test of one packet that needs no state and no search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeaderTest {
    /// `dsize`.
    PayloadSize(NumberTest),
}

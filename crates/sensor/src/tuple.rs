//! What rules ask of a five-tuple.

pub(crate) use weir_eve::Tuple;
use weir_packet::Address;
use weir_rules::{Endpoints, Side, Transport};

/// A [`Tuple`] in the terms of a rule's header.
pub(crate) trait TupleExt {
    fn address(&self, side: Side) -> Address;

    /// Both addresses, in an order that does not depend on the direction.
    fn pair(&self) -> [Address; 2];

    fn is_over(&self, transport: Transport) -> bool;

    /// Whether a rule's header covers it. A packet without ports is covered only by `any`.
    fn is_within(&self, ends: &Endpoints, ignore_ports: bool) -> bool;
}

impl TupleExt for Tuple {
    fn address(&self, side: Side) -> Address {
        self.addresses[usize::from(side == Side::Destination)]
    }

    fn pair(&self) -> [Address; 2] {
        let [a, b] = self.addresses;
        [a.min(b), a.max(b)]
    }

    #[inline]
    fn is_over(&self, transport: Transport) -> bool {
        transport.carries(self.protocol, self.ipv6)
    }

    #[inline]
    fn is_within(&self, ends: &Endpoints, ignore_ports: bool) -> bool {
        let one_way = |from: usize, to: usize| {
            let ports_match = || match self.ports {
                Some(ports) => ends.destination_ports.contains(ports[to]) && ends.source_ports.contains(ports[from]),
                None => ends.destination_ports.is_any() && ends.source_ports.is_any(),
            };
            (ignore_ports || ports_match())
                && ends.source.contains(self.addresses[from].0)
                && ends.destination.contains(self.addresses[to].0)
        };
        one_way(0, 1) || ends.either_way && one_way(1, 0)
    }
}

//! What identifies a flow.

use weir_packet::{Address, FlowKey, Packet};

/// A [`FlowKey`] without padding, which makes it quick to hash and compare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    addresses: [[u64; 2]; 2],
    /// The ports, the protocol and the IP version, in the low [`Key::BITS`]. The table keeps flags above them.
    pub(crate) rest: u64,
}

impl Key {
    pub(crate) const BITS: u32 = 41;

    /// The ports, by side.
    #[inline]
    pub fn ports(&self) -> [u16; 2] {
        [self.rest as u16, (self.rest >> 16) as u16]
    }

    /// The IP protocol number.
    #[inline]
    pub fn protocol(&self) -> u8 {
        (self.rest >> 32) as u8
    }

    #[inline]
    pub(crate) fn is_ipv6(&self) -> bool {
        self.rest >> 40 & 1 != 0
    }

    #[inline]
    pub(crate) fn addresses(&self) -> [u128; 2] {
        let whole = |[low, high]: [u64; 2]| u128::from(high) << 64 | u128::from(low);
        [whole(self.addresses[0]), whole(self.addresses[1])]
    }

    /// The same with `flags` set.
    #[inline]
    pub(crate) fn with(self, flags: u64) -> Key {
        Key { rest: self.rest | flags, ..self }
    }

    /// The same with no flag set.
    #[inline]
    pub(crate) fn bare(self) -> Key {
        Key { rest: self.rest & ((1 << Key::BITS) - 1), ..self }
    }

    /// Whether this is `other` with `flags`. It goes word by word, since a vector load would wait for the stores that
    /// have just made `other`.
    #[inline(always)]
    pub(crate) fn is(self, other: &Key, flags: u64) -> bool {
        let words = self.addresses.as_flattened().iter().zip(other.addresses.as_flattened());
        words.fold(self.rest ^ (other.rest | flags), |differing, (ours, theirs)| differing | (ours ^ theirs)) == 0
    }
}

impl From<FlowKey> for Key {
    #[inline]
    fn from(key: FlowKey) -> Key {
        let (low, high) = (u64::from(key.ports[0]), u64::from(key.ports[1]));
        let halves = |address: Address| [address.0 as u64, (address.0 >> 64) as u64];
        Key {
            addresses: [halves(key.addresses[0]), halves(key.addresses[1])],
            rest: low | high << 16 | u64::from(key.protocol) << 32 | u64::from(key.ipv6) << 40,
        }
    }
}

impl From<Key> for FlowKey {
    #[inline]
    fn from(key: Key) -> FlowKey {
        let [low, high] = key.addresses();
        FlowKey {
            addresses: [Address(low), Address(high)],
            ports: key.ports(),
            protocol: key.protocol(),
            ipv6: key.is_ipv6(),
        }
    }
}

/// A packet's first two VLAN ids, outermost first. Id 0 carries only a priority (IEEE 802.1Q §9.6), so it counts as
/// no tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Vlans([u16; 2]);

impl Vlans {
    /// Those of an untagged packet.
    pub const NONE: Vlans = Vlans([0; 2]);

    /// From ids, outermost first.
    #[inline]
    pub fn new(ids: &[u16]) -> Vlans {
        match *ids {
            [] => Vlans::NONE,
            [only] | [0, only, ..] => Vlans([only, 0]),
            [outer, inner, ..] => Vlans([outer, inner]),
        }
    }

    /// Those of `packet`.
    #[inline]
    pub fn of(packet: &Packet<'_>) -> Vlans {
        Vlans::new(packet.vlans())
    }

    /// The outer and the inner id, each 0 if there is none.
    #[inline]
    pub fn ids(self) -> [u16; 2] {
        self.0
    }
}

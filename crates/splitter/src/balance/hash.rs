//! A flow's 16-bit hash. Splitters of different releases must agree, so none of this may ever change.

use crc::{CRC_16_IBM_3740, Crc, Table};
use siphasher::sip::SipHasher13;
use siphasher::sip128;
use weir_packet::{Address, FlowKey};
use weir_rules::AddressSet;

use crate::config::{BalanceConfig, BalanceKey};

static CRC16: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_IBM_3740);

pub(super) struct FlowHash {
    key: BalanceKey,
    keyed: Option<SipHasher13>,
    home_net: Option<AddressSet>,
}

impl FlowHash {
    pub(super) fn new(config: &BalanceConfig, home_net: Option<AddressSet>) -> FlowHash {
        let derive = |secret: &String| sip128::SipHasher24::new().hash(secret.as_bytes()).as_u128().to_le_bytes();
        let keyed = config.secret.as_ref().map(|secret| SipHasher13::new_with_key(&derive(secret)));
        FlowHash { key: config.key, keyed, home_net }
    }

    /// Hashes the low address, the high address, the low end's port, the high end's port and the protocol, in network
    /// order and with IPv4 mapped, or as many of them as the key takes.
    pub(super) fn of(&self, key: &FlowKey) -> u16 {
        let mut bytes = [0; 37];
        bytes[..16].copy_from_slice(&key.addresses[0].0.to_be_bytes());
        bytes[16..32].copy_from_slice(&key.addresses[1].0.to_be_bytes());
        bytes[32..34].copy_from_slice(&key.ports[0].to_be_bytes());
        bytes[34..36].copy_from_slice(&key.ports[1].to_be_bytes());
        bytes[36] = key.protocol;
        let inside = || key.addresses.map(|address| self.home_net.as_ref().is_some_and(|net| net.contains(address.0)));
        self.of_bytes(match self.key {
            BalanceKey::FiveTuple => &bytes,
            BalanceKey::IpPair => &bytes[..32],
            BalanceKey::HomeHost => match inside() {
                [true, false] => &bytes[..16],
                [false, true] => &bytes[16..32],
                _ => &bytes[..32],
            },
        })
    }

    /// Hashes none, one or two addresses. One hashes as with the key `home-host`, and two as with `ip-pair`.
    pub(super) fn of_hosts(&self, hosts: &[Address]) -> u16 {
        let mut bytes = [[0; 16]; 2];
        for (bytes, host) in bytes.iter_mut().zip(hosts) {
            *bytes = host.0.to_be_bytes();
        }
        self.of_bytes(bytes[..hosts.len().min(2)].as_flattened())
    }

    /// Hashes two MAC addresses, the lower first.
    pub(super) fn of_macs(&self, macs: &[u8]) -> u16 {
        let Some(mut macs) = macs.first_chunk::<12>().copied() else { return 0 };
        if macs[..6] > macs[6..] {
            macs.rotate_left(6);
        }
        self.of_bytes(&macs)
    }

    fn of_bytes(&self, bytes: &[u8]) -> u16 {
        match &self.keyed {
            Some(keyed) => keyed.hash(bytes) as u16,
            None => CRC16.checksum(bytes),
        }
    }
}

//! The Internet checksum (RFC 1071).

use crate::headers::Transport;
use crate::{Packet, be16, protocol};

/// The checksum of `parts` in a row, each but the last of even length. Data with a right checksum in it gives 0.
pub fn of(parts: &[&[u8]]) -> u16 {
    // The sum is the same in either byte order (§2 B), and this form vectorises.
    let mut sum = 0u64;
    for part in parts {
        let (words, rest) = part.as_chunks::<4>();
        let mut last = [0; 4];
        last[..rest.len()].copy_from_slice(rest);
        sum += words.iter().map(|word| u64::from(u32::from_le_bytes(*word))).sum::<u64>();
        sum += u64::from(u32::from_le_bytes(last));
    }
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    !(sum as u16).swap_bytes()
}

/// The checksum of a transport `segment` under the pseudo-header of `ip_header`, which is IPv4 or IPv6.
pub fn transport(ip_header: &[u8], protocol: u8, segment: &[u8]) -> u16 {
    let ipv6 = ip_header.first().is_some_and(|byte| byte >> 4 == 6);
    let addresses = ip_header.get(if ipv6 { 8..40 } else { 12..20 }).unwrap_or_default();
    of(&[addresses, &[0, protocol], &(segment.len() as u32).to_be_bytes(), segment])
}

impl Packet<'_> {
    /// False if this is IPv4 and the header's checksum is wrong.
    pub fn ip_checksum_ok(&self) -> bool {
        !self.is_ipv4() || of(&[self.ip_header()]) == 0
    }

    /// False if the TCP, UDP or ICMP checksum is wrong. A packet that was not captured whole cannot be faulted.
    pub fn transport_checksum_ok(&self) -> bool {
        if self.fault().is_some() {
            return true;
        }
        let (ip, segment) = (self.ip_header(), self.ip_payload());
        match self.headers.kind {
            Transport::Udp if be16(segment, 6) == Some(0) => true,
            Transport::Udp => transport(ip, protocol::UDP, &segment[..8 + self.payload().len()]) == 0,
            Transport::Icmp if self.protocol() == protocol::ICMP => of(&[segment]) == 0,
            Transport::Tcp | Transport::Icmp => transport(ip, self.protocol(), segment) == 0,
            _ => true,
        }
    }

    /// Whether both the IP and the transport checksum are right.
    pub fn checksums_ok(&self) -> bool {
        self.ip_checksum_ok() && self.transport_checksum_ok()
    }
}

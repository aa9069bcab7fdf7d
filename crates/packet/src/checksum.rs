//! The Internet checksum (RFC 1071).

use crate::headers::Transport;
use crate::{Packet, be16, protocol};

/// The sum of `data` in little-endian words, which folds to the same bytes as the big-endian one (§2 B).
#[inline(always)]
fn sum(data: &[u8]) -> u64 {
    // In 32-bit words, nothing under 16 GiB carries out of 64 bits. Pairs of them are added without being taken apart,
    // and the sum of the upper ones is moved down at the end.
    let (pairs, rest) = data.as_chunks::<8>();
    let add = |(both, upper): (u64, u64), pair: u64| (both.wrapping_add(pair), upper + (pair >> 32));
    let (both, upper) = pairs.iter().map(|pair| u64::from_le_bytes(*pair)).fold((0, 0), add);
    let (word, rest) = rest.split_first_chunk().map_or((0, rest), |(word, rest)| (u32::from_le_bytes(*word), rest));
    let sum = both.wrapping_sub(upper << 32) + upper + u64::from(word);
    rest.iter().zip([0, 8, 0]).fold(sum, |sum, (&byte, shift)| sum + (u64::from(byte) << shift))
}

#[inline(always)]
fn fold(sum: u64) -> u16 {
    // The remainder is the ones' complement sum, except that it writes 0xffff as 0.
    match sum % 0xffff {
        0 if sum > 0 => 0,
        rest => !(rest as u16).swap_bytes(),
    }
}

/// The checksum of `parts` in a row, each but the last of even length. Data with a right checksum in it gives 0.
#[inline]
pub fn of(parts: &[&[u8]]) -> u16 {
    fold(parts.iter().map(|part| sum(part)).sum())
}

/// The checksum of a transport `segment` under the pseudo-header of `ip_header`, which is IPv4 or IPv6.
#[inline]
pub fn transport(ip_header: &[u8], protocol: u8, segment: &[u8]) -> u16 {
    let addresses = match ip_header.first() {
        Some(0x60..=0x6f) => ip_header.get(8..40).map_or(0, sum),
        _ => ip_header.get(12..20).map_or(0, sum),
    };
    fold(with_pseudo_header(addresses, protocol, segment))
}

/// Whether the checksums of a TCP segment and of its IPv4 header, which has no options, are right. Neither sum can be 0,
/// so each is right if it is a multiple of 0xffff.
#[inline(always)]
fn is_intact_v4(ip_header: &[u8; 20], segment: &[u8]) -> bool {
    let addresses = sum(&ip_header[12..]);
    (addresses + sum(&ip_header[..12])).is_multiple_of(0xffff)
        & with_pseudo_header(addresses, protocol::TCP, segment).is_multiple_of(0xffff)
}

/// The sum of `segment` and of a pseudo-header whose addresses have the sum `addresses`.
#[inline(always)]
fn with_pseudo_header(addresses: u64, protocol: u8, segment: &[u8]) -> u64 {
    addresses + (u64::from(protocol) << 8) + u64::from((segment.len() as u32).swap_bytes()) + sum(segment)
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
        if self.is_ipv4()
            && self.is_tcp()
            && self.fault().is_none()
            && self.headers.transport - self.headers.ip == 20
            && let Some((ip, segment)) = self.ip_packet().split_first_chunk::<20>()
        {
            // Most of the packets that are checked are bare ACKs, with or without a timestamp. A length that is known
            // here unrolls the sum.
            return match segment.len() {
                20 => is_intact_v4(ip, &segment[..20]),
                32 => is_intact_v4(ip, &segment[..32]),
                _ => is_intact_v4(ip, segment),
            };
        }
        self.ip_checksum_ok() && self.transport_checksum_ok()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_length_sums_as_sixteen_bit_words_do() {
        let mut random = vec![0; 1 << 16];
        fastrand::Rng::with_seed(1).fill(&mut random);
        for data in [random, vec![0xff; 1 << 16]] {
            for data in (0..200).chain([1 << 16]).map(|len| &data[..len]) {
                let expected = etherparse::checksum::Sum16BitWords::new().add_slice(data).ones_complement();
                assert_eq!(super::of(&[data]).to_be_bytes(), expected.to_ne_bytes(), "{} bytes", data.len());
            }
        }
    }
}

//! The short way for nearly every frame: untagged IPv4 without options, with a whole TCP or UDP packet and no tunnel.

use super::{link, tunnel};
use crate::headers::{Network, Transport};
use crate::{Frame, Headers, LinkType, protocol};

const IP: u16 = 14;
const TRANSPORT: u16 = IP + 20;
/// Version 4, and a header of five words.
const NO_OPTIONS: u8 = 0x45;
/// The flag for more fragments, and the offset.
const FRAGMENT: u16 = 0x3fff;

/// What the full walk would find, if `frame` is such a frame.
#[inline(always)]
pub(super) fn decode(frame: &Frame<'_>) -> Option<Headers> {
    let bytes: &[u8; TRANSPORT as usize + 13] = frame.data.first_chunk()?;
    let byte = |at: u16| bytes[usize::from(at)];
    let word = |at: u16| u16::from_be_bytes([byte(at), byte(at + 1)]);
    let is_whole_ipv4 = word(IP - 2) == link::IPV4 && byte(IP) == NO_OPTIONS && word(IP + 6) & FRAGMENT == 0;
    if frame.link != LinkType::ETHERNET || !is_whole_ipv4 {
        return None;
    }
    let (kind, len) = match (byte(IP + 9), byte(TRANSPORT + 12) >> 4) {
        (protocol::TCP, words @ 5..) => (Transport::Tcp, 4 * u16::from(words)),
        (protocol::UDP, _) => (Transport::Udp, 8),
        _ => return None,
    };
    let headers = Headers {
        end: u32::from(IP) + u32::from(word(IP + 2)),
        ethernet_end: IP,
        outer_ip: IP,
        ip: IP,
        transport: TRANSPORT,
        payload: TRANSPORT + len,
        ports: [word(TRANSPORT), word(TRANSPORT + 2)],
        protocol: byte(IP + 9),
        network: Network::V4,
        kind,
        ..Headers::default()
    };
    let is_whole = (usize::from(headers.payload)..=frame.data.len()).contains(&(headers.end as usize));
    (is_whole && !tunnel::possible(frame.data, &headers)).then_some(headers)
}

//! Which packets Suricata's `decode-event` and `stream-event` rules can fire on, as far as one packet shows.
//!
//! The decoder's events are about headers that are cut off, malformed or rare. So instead of a test for each event,
//! there is one test for the ordinary packet that raises none.

use weir_packet::{Packet, Tcp, TcpFlags, protocol};

/// The most VLAN tags that Suricata follows.
const MAX_TAGS: usize = 3;
/// MPLS labels below this are special, and all but the two explicit nulls raise events (RFC 3032 §2.1).
const FIRST_ORDINARY_LABEL: u32 = 16;

/// Whether the decoder could raise an event for `packet`.
#[inline]
pub(super) fn is_malformed(packet: &Packet) -> bool {
    !is_ordinary_layer(packet)
        || packet.tcp().map_or(!packet.is_udp(), |tcp| !has_ordinary_options(&tcp))
        || packet.ip_offset() > 14 && has_odd_wrapping(packet)
}

/// Whether `packet` is a TCP segment that a stream event could be about, whatever its numbers. The splitter, which
/// follows the connection, judges those.
#[inline]
pub(super) fn has_odd_flags(packet: &Packet) -> bool {
    let routine = TcpFlags::PSH | TcpFlags::ECE | TcpFlags::CWR;
    packet.tcp().is_some_and(|tcp| tcp.flags().0 & !routine.0 != TcpFlags::ACK.0)
}

/// Whether the IP header is whole and without options, and agrees with a UDP header about the length.
#[inline]
fn is_ordinary_layer(packet: &Packet) -> bool {
    packet.fault().is_none()
        && packet.ip_header().len() == if packet.is_ipv6() { 40 } else { 20 }
        && (!packet.is_udp() || packet.transport_header()[4..6] == (packet.ip_payload().len() as u16).to_be_bytes())
}

/// Whether there is at most a timestamp and a list of selective acknowledgments, each of its right length.
#[inline]
fn has_ordinary_options(tcp: &Tcp) -> bool {
    let mut rest = tcp.option_bytes();
    let (mut has_timestamp, mut has_sack) = (false, false);
    loop {
        let len = match *rest {
            [] | [0, ..] => return true,
            [1, 1, 8, 10, ..] if !std::mem::replace(&mut has_timestamp, true) => 12,
            [1, ..] => 1,
            [8, 10, ..] if !std::mem::replace(&mut has_timestamp, true) => 10,
            [5, len @ (10 | 18 | 26 | 34), ..] if !std::mem::replace(&mut has_sack, true) => len.into(),
            // Multipath TCP and the two signatures are in every segment of the connections that use them.
            [19, len @ 18, ..] | [29 | 30, len @ 4..=40, ..] => len.into(),
            _ => return false,
        };
        let Some(after) = rest.get(len..) else { return false };
        rest = after;
    }
}

fn has_odd_wrapping(packet: &Packet) -> bool {
    let is_odd_tunnel = |outer: Packet| {
        // Of GRE's flags, only checksum, key, sequence, acknowledgment and version 1 are in use (RFC 2890, RFC 2637).
        let is_odd_gre = outer.protocol() == protocol::GRE
            && !matches!(*outer.ip_payload(), [first, 0, ..] if first & 0x4f == 0)
            && !matches!(*outer.ip_payload(), [0x20 | 0x30, 0x01 | 0x81, 0x88, 0x0b, ..]);
        is_odd_gre || !is_ordinary_layer(&outer) || has_odd_link(&outer)
    };
    has_odd_link(packet) || (0..packet.tunnel_depth()).any(|depth| is_odd_tunnel(packet.at_depth(depth)))
}

/// Whether the tags between the last Ethernet header and the IP header are too many, or have special values.
fn has_odd_link(packet: &Packet) -> bool {
    let Some(mut rest) = packet.ethernet_offset().and_then(|at| packet.frame.data.get(at + 12..packet.ip_offset()))
    else {
        return false;
    };
    for _ in 0..=MAX_TAGS {
        match rest {
            [0x81 | 0x91 | 0x92, 0, _, _, after @ ..] | [0x88, 0xa8, _, _, after @ ..] => rest = after,
            [0x88, 0x47 | 0x48, stack @ ..] => {
                let mut labels = stack.as_chunks().0.iter().map(|&entry| u32::from_be_bytes(entry) >> 12);
                return labels.any(|label| label < FIRST_ORDINARY_LABEL && label != 0 && label != 2);
            }
            // A session's packets have the code 0 (RFC 2516 §6).
            [0x88, 0x64, _, code, ..] => return *code != 0,
            _ => return false,
        }
    }
    true
}

//! Cutting a long TCP packet, such as receive offload makes, into segments that fit a link.

use crate::{Packet, TcpFlags, checksum, protocol};

/// Bounds the segments that one packet can become, whatever its headers leave room for.
const MIN_PAYLOAD: usize = 256;
const GTP_PORT: u16 = 2152;

/// The segments of one packet. Each is a copy of its headers, corrected, and a piece of its payload.
#[derive(Clone, Copy)]
pub struct TcpSegments<'a> {
    packet: Packet<'a>,
    size: usize,
}

impl<'a> TcpSegments<'a> {
    /// Plans segments of at most `limit` bytes, from the frame's start. Only TCP that was captured whole can be cut.
    pub fn plan(packet: Packet<'a>, limit: usize) -> Option<Self> {
        let size = limit.min(u16::MAX.into()).checked_sub(packet.payload_offset())?;
        let is_whole_tcp = packet.is_tcp() && packet.fault().is_none() && !packet.payload().is_empty();
        (is_whole_tcp && size >= MIN_PAYLOAD).then_some(Self { packet, size })
    }

    /// How many segments there are.
    pub fn count(&self) -> usize {
        self.packet.payload().len().div_ceil(self.size)
    }

    /// Puts the headers of segment `index` in `headers`, and returns its payload.
    pub fn build(&self, index: usize, headers: &mut Vec<u8>) -> &'a [u8] {
        let (packet, offset) = (&self.packet, index * self.size);
        let payload = &packet.payload()[offset..];
        let payload = &payload[..payload.len().min(self.size)];
        headers.clear();
        headers.extend_from_slice(&packet.frame.data[..packet.payload_offset()]);
        let end = headers.len() + payload.len();
        for depth in 0..packet.tunnel_depth() {
            let outer = packet.at_depth(depth);
            resize_ip(&outer, headers, end, index);
            resize_udp(&outer, headers, end);
        }
        resize_ip(packet, headers, end, index);

        let (ip, tcp) = headers[packet.ip_offset()..].split_at_mut(packet.ip_header().len());
        renumber_tcp(tcp, offset, index + 1 == self.count());
        let addresses = if packet.is_ipv6() { &ip[8..40] } else { &ip[12..20] };
        let length = ((tcp.len() + payload.len()) as u16).to_be_bytes();
        put(tcp, 16, 0);
        let sum = checksum::of(&[addresses, &[0, protocol::TCP], &length, tcp, payload]);
        put(tcp, 16, sum.into());
        payload
    }
}

/// Makes the IP header of `layer`, and a PPPoE header before it, say that the packet ends at `end`.
fn resize_ip(layer: &Packet<'_>, headers: &mut [u8], end: usize, index: usize) {
    let start = layer.ip_offset();
    if let [.., 0x88, 0x64, 0x11, 0, _, _, _, _, _, _] = headers[..start] {
        put(headers, start - 4, end - start + 2);
    }
    let ip = &mut headers[start..][..layer.ip_header().len()];
    if layer.is_ipv6() {
        return put(ip, 4, end - start - 40);
    }
    put(ip, 2, end - start);
    put(ip, 4, usize::from(layer.ip_id()) + index);
    put(ip, 10, 0);
    let sum = checksum::of(&[ip]);
    put(ip, 10, sum.into());
}

/// The same for a tunnel's UDP and GTP headers. The UDP checksum becomes 0, for none, as tunnels allow (RFC 6935).
fn resize_udp(layer: &Packet<'_>, headers: &mut [u8], end: usize) {
    if layer.is_udp() {
        let payload = layer.payload_offset();
        put(headers, payload - 4, end - payload + 8);
        put(headers, payload - 2, 0);
        if [layer.src_port(), layer.dst_port()].contains(&GTP_PORT) {
            put(headers, payload + 2, end - payload - 8);
        }
    }
}

/// Moves a TCP header `offset` bytes along its payload. Flags about the start stay on the first segment, and those
/// about the end on the last.
fn renumber_tcp(tcp: &mut [u8], offset: usize, is_last: bool) {
    if offset > 0 {
        let syn = u32::from(TcpFlags(tcp[13]).contains(TcpFlags::SYN));
        let seq = u32::from_be_bytes([tcp[4], tcp[5], tcp[6], tcp[7]]).wrapping_add(offset as u32 + syn);
        let urgent = usize::from(u16::from_be_bytes([tcp[18], tcp[19]])).saturating_sub(offset);
        tcp[4..8].copy_from_slice(&seq.to_be_bytes());
        put(tcp, 18, urgent);
        tcp[13] &= !(TcpFlags::SYN.0 | TcpFlags::CWR.0 | if urgent == 0 { TcpFlags::URG.0 } else { 0 });
    }
    if !is_last {
        tcp[13] &= !(TcpFlags::FIN.0 | TcpFlags::PSH.0 | TcpFlags::RST.0);
    }
}

/// Writes the low 16 bits of `value`.
fn put(bytes: &mut [u8], at: usize, value: usize) {
    if let Some(field) = bytes.get_mut(at..at + 2) {
        field.copy_from_slice(&(value as u16).to_be_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::build::{self, Path, Segment, Wrap};

    #[test]
    fn segments_fit_and_add_up_to_the_packet_in_every_wrapping() {
        let data: Vec<u8> = (0..20_001u32).map(|n| (n % 251) as u8).collect();
        let (flags, first_seq) = (TcpFlags(TcpFlags::ACK.0 | TcpFlags::FIN.0), u32::MAX - 5000);
        for path in [Path::new("10.128.0.1:4000", "198.18.0.1:80"), Path::new("[2001:2::1]:4000", "[2001:2::2]:80")] {
            let plain = path.tcp(Segment::new(flags, first_seq, 1), &data);
            for frame in Wrap::ALL.map(|wrap| wrap.apply(&plain)).into_iter().chain([plain.clone()]) {
                let original = build::decode(&frame);
                let Some(segments) = TcpSegments::plan(original, 1514) else {
                    assert!(!original.is_tcp());
                    continue;
                };
                let (mut joined, mut bytes) = (Vec::new(), Vec::new());
                for index in 0..segments.count() {
                    let payload = segments.build(index, &mut bytes);
                    bytes.extend_from_slice(payload);
                    let segment = build::decode(&bytes);
                    assert!(bytes.len() <= 1514 && segment.fault().is_none() && segment.checksums_ok());
                    assert!(segment.at_depth(0).fault().is_none() && segment.at_depth(0).checksums_ok());
                    let tcp = segment.tcp().unwrap();
                    assert_eq!(tcp.seq(), first_seq.wrapping_add(joined.len() as u32));
                    joined.extend_from_slice(segment.payload());
                    assert_eq!(tcp.flags().contains(TcpFlags::FIN), joined.len() == data.len());
                }
                assert!(joined == data);
            }
        }
    }

    #[test]
    fn only_whole_tcp_is_cut() {
        let path = Path::new("10.128.0.1:4000", "198.18.0.1:80");
        let tcp = path.tcp(Segment::new(TcpFlags::ACK, 1, 1), &[0; 4000]);
        assert!(TcpSegments::plan(build::decode(&path.udp(&[0; 4000])), 1514).is_none());
        assert!(TcpSegments::plan(build::decode(&tcp[..3000]), 1514).is_none());
    }
}

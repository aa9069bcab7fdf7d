//! The two changes that the splitter makes inside a frame: other VLAN ids, and a renumbered or shortened TCP segment.

use weir_flow::Vlans;
use weir_packet::{Frame, LinkType, Packet, checksum, protocol};

const MACS_LEN: usize = 12;
const TAG_LEN: usize = 4;
const TCP_HEADER_LEN: usize = 20;
const NOP: u8 = 1;
const SACK: u8 = 5;
const TIMESTAMP: u8 = 8;

/// `data` as the frame that takes the place of `packet`'s.
pub(crate) fn decode_instead<'a>(packet: &Packet<'_>, data: &'a [u8]) -> Packet<'a> {
    let uncaptured = packet.frame.wire_len.saturating_sub(packet.frame.data.len() as u32);
    let frame = Frame::new(packet.frame.link, data, packet.time());
    let mut edited = Packet::decode(Frame { wire_len: frame.wire_len.saturating_add(uncaptured), ..frame });
    edited.mark_edited();
    edited
}

/// `packet`'s frame with the tags of `vlans`; or nothing if its own are not on its innermost Ethernet header, or if the
/// length inside a tunnel would change.
pub(crate) fn retag(packet: &Packet<'_>, vlans: Vlans) -> Option<Vec<u8>> {
    let ethernet = packet.ethernet_offset()?;
    let (head, mut rest) = packet.frame.data.split_at_checked(ethernet + MACS_LEN)?;
    while rest.len() > TAG_LEN && matches!(rest, [0x81 | 0x91 | 0x92, 0, ..] | [0x88, 0xa8, ..]) {
        rest = &rest[TAG_LEN..];
    }
    let mut frame = head.to_vec();
    for id in vlans.ids().into_iter().filter(|&id| id != 0) {
        frame.extend([0x81, 0]);
        frame.extend(id.to_be_bytes());
    }
    frame.extend(rest);
    // Tags on the outermost header lie outside every tunnel.
    if ethernet > 0 {
        if frame.len() != packet.frame.data.len() {
            return None;
        }
        mend_tunnels(packet, &mut frame);
    }
    (Vlans::of(&decode_instead(packet, &frame)) == vlans).then_some(frame)
}

/// What a TCP segment is to become.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Edit {
    pub(crate) seq: u32,
    pub(crate) ack: u32,
    pub(crate) timestamp: Option<u32>,
    /// Where the part of the payload that stays begins, and its length.
    pub(crate) from: u32,
    pub(crate) len: u32,
}

impl Edit {
    /// The frame of `packet`, which has a whole TCP header, after this edit. A wrong checksum stays wrong. Selective
    /// acknowledgments are blanked, since they name bytes that the sensor never saw.
    pub(crate) fn apply(&self, packet: &Packet<'_>) -> Vec<u8> {
        let mut frame = packet.frame.data.to_vec();
        let (ip, payload) = (packet.ip_offset(), packet.payload_offset());
        let tcp = payload - packet.transport_header().len();
        frame[tcp + 4..tcp + 8].copy_from_slice(&self.seq.to_be_bytes());
        frame[tcp + 8..tcp + 12].copy_from_slice(&self.ack.to_be_bytes());
        self.edit_options(&mut frame[tcp + TCP_HEADER_LEN..payload]);
        if packet.fault().is_some() {
            return frame;
        }

        let (old_end, end) = (payload + packet.payload().len(), payload + self.len as usize);
        frame.copy_within(payload + self.from as usize..end + self.from as usize, payload);
        frame[end..old_end].fill(0);
        if packet.is_ipv6() {
            put16(&mut frame, ip + 4, (end - ip - 40) as u16);
        } else {
            put16(&mut frame, ip + 2, (end - ip) as u16);
            put16(&mut frame, ip + 10, 0);
            let sum = checksum::of(&[&frame[ip..tcp]]);
            put16(&mut frame, ip + 10, spoil(sum, packet.ip_checksum_ok()));
        }
        put16(&mut frame, tcp + 16, 0);
        let sum = checksum::transport(&frame[ip..], protocol::TCP, &frame[tcp..end]);
        put16(&mut frame, tcp + 16, spoil(sum, packet.transport_checksum_ok()));

        // Where an outer header gives a length, what was cut off stays as padding.
        let follows_ether_type = packet.frame.link == LinkType::ETHERNET
            && matches!(frame[..ip].last_chunk(), Some([0x08, 0x00] | [0x86, 0xdd]));
        if packet.tunnel().is_none() && (ip == 0 || follows_ether_type) && end < old_end {
            frame.truncate(end);
        }
        mend_tunnels(packet, &mut frame);
        frame
    }

    fn edit_options(&self, mut options: &mut [u8]) {
        loop {
            let len = match *options {
                [NOP, ..] => 1,
                [2..=u8::MAX, len @ 2..=u8::MAX, ..] => usize::from(len),
                _ => return,
            };
            let Some((option, rest)) = options.split_at_mut_checked(len) else { return };
            match (option[0], self.timestamp) {
                (SACK, _) if len % 8 == 2 && len > 2 => option.fill(NOP),
                (TIMESTAMP, Some(timestamp)) if len == 10 => option[2..6].copy_from_slice(&timestamp.to_be_bytes()),
                _ => {}
            }
            options = rest;
        }
    }
}

/// Renews the UDP checksums of the tunnels around `packet` in `frame`, which is its frame with the inside changed.
fn mend_tunnels(packet: &Packet<'_>, frame: &mut [u8]) {
    for outer in (0..packet.tunnel_depth()).rev().map(|depth| packet.at_depth(depth)) {
        if outer.is_udp() && outer.fault().is_none() && outer.transport_header()[6..] != [0, 0] {
            let udp = outer.payload_offset() - 8;
            put16(frame, udp + 6, 0);
            let datagram = &frame[udp..outer.payload_offset() + outer.payload().len()];
            let sum = checksum::transport(outer.ip_header(), protocol::UDP, datagram);
            put16(frame, udp + 6, spoil(if sum == 0 { u16::MAX } else { sum }, outer.transport_checksum_ok()));
        }
    }
}

fn spoil(checksum: u16, was_right: bool) -> u16 {
    if was_right { checksum } else { checksum ^ 0x5555 }
}

fn put16(frame: &mut [u8], at: usize, value: u16) {
    frame[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

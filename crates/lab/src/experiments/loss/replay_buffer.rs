//! The frames of a replay, in memory, so that reading them does not slow the sender.

use std::ops::Range;
use std::time::Duration;

use weir_io::{Read, Source, SourceStats};
use weir_packet::{Frame, LinkType, Packet, Time};

use crate::trace::{MAX_GAP, Trace};
use crate::{Error, Result};

const MAX_BYTES: f64 = (1u64 << 30) as f64;
const BATCH: usize = 256;
const ADDRESSES_LEN: usize = 12;
const VLAN_ETHERTYPE: [u8; 2] = [0x81, 0x00];
/// Each pass over the sample changes this many low bits of a client's port.
const PASS_BITS: u16 = 10;

pub(super) struct ReplayBuffer {
    bytes: Vec<u8>,
    frames: Vec<(Range<usize>, Time)>,
    /// Whether each frame has a VLAN tag of ours.
    is_tagged: bool,
    /// How often the sample was begun.
    pub(super) passes: u32,
}

impl ReplayBuffer {
    /// About `bytes` of Ethernet frames: the start of `trace`, or all of it several times over with other client ports.
    pub(super) fn new(trace: &Trace, bytes: f64, is_tagged: bool) -> Result<Self> {
        let wanted = bytes.clamp(1.0, MAX_BYTES) as usize;
        let mut buffer = Self { bytes: Vec::with_capacity(wanted), frames: Vec::new(), is_tagged, passes: 0 };
        let mut now = Time::ZERO;
        while buffer.bytes.len() < wanted {
            let mut latest: Option<Time> = None;
            trace.read(|packet| {
                now += latest.map_or(Duration::ZERO, |latest| (packet.time() - latest).min(MAX_GAP));
                latest = latest.max(Some(packet.time()));
                buffer.push(packet, now);
                buffer.bytes.len() < wanted
            })?;
            if buffer.frames.is_empty() {
                return Err(Error::failed("the capture has neither Ethernet frames nor IP packets to replay"));
            }
            buffer.passes += 1;
        }
        Ok(buffer)
    }

    fn push(&mut self, packet: &Packet<'_>, time: Time) {
        let (data, start) = (packet.frame.data, self.bytes.len());
        let ethertype: &[u8] = if packet.at_depth(0).is_ipv6() { &[0x86, 0xdd] } else { &[0x08, 0x00] };
        let (addresses, ethertype, rest): (&[u8], &[u8], _) = match data.split_at_checked(ADDRESSES_LEN) {
            Some((addresses, rest)) if packet.frame.link == LinkType::ETHERNET && rest.len() >= 2 => {
                (addresses, &[], rest)
            }
            _ if packet.is_ip() => {
                (&[2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1], ethertype, &data[packet.outer_ip_offset()..])
            }
            _ => return,
        };
        let tag: &[u8] = if self.is_tagged { &[VLAN_ETHERTYPE[0], VLAN_ETHERTYPE[1], 0, 1] } else { &[] };
        for part in [addresses, tag, ethertype, rest] {
            self.bytes.extend_from_slice(part);
        }
        let end = self.bytes.len();
        self.frames.push((start..end, time));

        // The higher port stays the higher, so that both directions change alike and services keep theirs.
        let (source, destination) = (packet.src_port(), packet.dst_port());
        if (packet.is_tcp() || packet.is_udp()) && source >> PASS_BITS != destination >> PASS_BITS {
            let header = packet.payload_offset() - packet.transport_header().len();
            let at = end - (data.len() - header) + if source > destination { 0 } else { 2 };
            let pass = (self.passes as u16).reverse_bits() >> (16 - PASS_BITS);
            self.bytes[at..at + 2].copy_from_slice(&(source.max(destination) ^ pass).to_be_bytes());
        }
    }

    /// Puts every frame in this VLAN, if the buffer is tagged.
    pub(super) fn set_vlan(&mut self, id: u16) {
        for (range, _) in self.frames.iter().filter(|_| self.is_tagged) {
            self.bytes[range.start + ADDRESSES_LEN + VLAN_ETHERTYPE.len()..][..2].copy_from_slice(&id.to_be_bytes());
        }
    }

    pub(super) fn bits(&self) -> f64 {
        8.0 * self.bytes.len() as f64
    }

    /// The time from the first frame to the last, as they were captured.
    pub(super) fn duration(&self) -> Duration {
        self.frames.last().map_or(Duration::ZERO, |(_, time)| *time - Time::ZERO)
    }

    /// A source of its frames that ends early on `stop`.
    pub(super) fn play<'a>(&'a self, stop: &'a weir_io::Stop) -> impl Source + 'a {
        BufferSource { buffer: self, next: 0, batch: Vec::new(), stop }
    }
}

struct BufferSource<'a> {
    buffer: &'a ReplayBuffer,
    next: usize,
    batch: Vec<Frame<'a>>,
    stop: &'a weir_io::Stop,
}

impl Source for BufferSource<'_> {
    fn read(&mut self, _: Duration) -> weir_io::Result<Read<'_>> {
        let (buffer, frames) = (self.buffer, self.buffer.frames[self.next..].iter().take(BATCH));
        self.batch.clear();
        self.batch.extend(frames.map(|(range, time)| Frame::ethernet(&buffer.bytes[range.clone()], *time)));
        self.next += self.batch.len();
        Ok(if self.batch.is_empty() || self.stop.is_requested() { Read::End } else { Read::Frames(&self.batch) })
    }

    fn stats(&mut self) -> SourceStats {
        SourceStats::default()
    }

    fn is_live(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use weir_io::{FileSource, Stop};
    use weir_packet::build::{self, Conversation};

    use super::*;
    use crate::scratch;

    #[test]
    fn each_pass_is_a_new_conversation_with_the_same_service() {
        let frames = Conversation::new("10.128.0.1:40000", "198.18.0.1:80").open().request(b"hello").close().take();
        let capture = build::pcap(frames.iter().map(|frame| (Time::new(9, 0), frame)));
        let mut source = FileSource::from_reader("test", std::io::Cursor::new(capture)).unwrap();
        let folder = scratch::folder().unwrap();
        let trace = Trace::sample(&mut source, u64::MAX, folder.path(), &Stop::default()).unwrap();
        let mut buffer = ReplayBuffer::new(&trace, 3.0 * (trace.bytes + 4 * trace.packets) as f64, true).unwrap();
        buffer.set_vlan(77);
        let packets: Vec<_> =
            buffer.frames.iter().map(|(range, _)| build::decode(&buffer.bytes[range.clone()])).collect();
        assert_eq!((packets.len(), buffer.passes), (3 * frames.len(), 3));
        assert!(packets.iter().all(|packet| packet.vlans() == [77] && packet.flow_key().0.ports.contains(&80)));
        assert_eq!(packets.iter().map(|packet| packet.flow_key().0).collect::<BTreeSet<_>>().len(), 3);
    }
}

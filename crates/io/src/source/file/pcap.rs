//! The pcap format (draft-ietf-opsawg-pcap).

use weir_packet::{Frame, LinkType, Time};

use super::format::{Halt, Magic, Order, check_frame_length};

const FILE_HEADER_LEN: usize = 24;

/// Each magic number, with the nanoseconds in its unit of time and the length of its record header.
const VARIANTS: [(u32, u64, usize); 3] = [
    (0xa1b2_c3d4, 1000, 16),
    (0xa1b2_3c4d, 1, 16),
    // Written by the patched tcpdump of old Linux distributions, and by some routers still.
    (0xa1b2_cd34, 1000, 24),
];

pub(super) struct Pcap {
    order: Order,
    nanos_per_tick: u64,
    record_header_len: usize,
    link: LinkType,
    past_file_header: bool,
}

impl Pcap {
    pub(super) fn recognise(magic: Magic) -> Option<Self> {
        VARIANTS.into_iter().find_map(|(value, nanos_per_tick, record_header_len)| {
            let order = Order::of(magic, value)?;
            Some(Self { order, nanos_per_tick, record_header_len, link: LinkType::ETHERNET, past_file_header: false })
        })
    }

    /// Takes the file's header, unless that has been done.
    pub(super) fn file_header(&mut self, data: &mut &[u8]) -> Result<(), Halt> {
        if !self.past_file_header {
            let header = data.split_off(..FILE_HEADER_LEN).ok_or(Halt::Needs(FILE_HEADER_LEN))?;
            // The upper half of the field describes the frame check sequence.
            self.link = crate::bpf::link_type(self.order.u32(header, 20) as u16);
            self.past_file_header = true;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn record<'a>(&self, data: &mut &'a [u8]) -> Result<Frame<'a>, Halt> {
        let header = data.first_chunk::<16>().ok_or(Halt::Needs(16))?;
        let field = |index: usize| self.order.u32(header, 4 * index);
        let end = self.record_header_len + check_frame_length(field(2))?;
        let record = data.split_off(..end).ok_or(Halt::Needs(end))?;
        let time = Time::from_nanos(u64::from(field(0)) * 1_000_000_000 + u64::from(field(1)) * self.nanos_per_tick);
        Ok(Frame { data: &record[self.record_header_len..], time, wire_len: field(3), link: self.link })
    }
}

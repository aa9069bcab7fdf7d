//! The pcap format (draft-ietf-opsawg-pcap).

use weir_packet::{Frame, LinkType, Time};

use super::record::{Magic, Order, ParseError, check_frame_length, remove_fcs};

const FILE_HEADER_LEN: usize = 24;
/// In the link type's field: its top four bits give the length of a frame check sequence, in 16-bit words.
const FCS_DECLARED: u32 = 1 << 26;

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
    fcs_len: u32,
    past_file_header: bool,
}

impl Pcap {
    pub(super) fn recognise(magic: Magic) -> Option<Self> {
        VARIANTS.into_iter().find_map(|(value, nanos_per_tick, record_header_len)| {
            let order = Order::of(magic, value)?;
            Some(Self {
                order,
                nanos_per_tick,
                record_header_len,
                link: LinkType::ETHERNET,
                fcs_len: 0,
                past_file_header: false,
            })
        })
    }

    /// Takes the file's header, unless that has been done.
    pub(super) fn file_header(&mut self, data: &mut &[u8]) -> Result<(), ParseError> {
        if !self.past_file_header {
            let header = data.split_off(..FILE_HEADER_LEN).ok_or(ParseError::Needs(FILE_HEADER_LEN))?;
            let field = self.order.u32(header, 20);
            self.link = crate::bpf::link_type(field as u16);
            self.fcs_len = if field & FCS_DECLARED != 0 { 2 * (field >> 28) } else { 0 };
            self.past_file_header = true;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn record<'a>(&self, data: &mut &'a [u8]) -> Result<Frame<'a>, ParseError> {
        let header = data.first_chunk::<16>().ok_or(ParseError::Needs(16))?;
        let field = |index: usize| self.order.u32(header, 4 * index);
        let end = self.record_header_len + check_frame_length(field(2))?;
        let record = data.split_off(..end).ok_or(ParseError::Needs(end))?;
        let time = Time::from_nanos(u64::from(field(0)) * 1_000_000_000 + u64::from(field(1)) * self.nanos_per_tick);
        let mut frame = Frame { data: &record[self.record_header_len..], time, wire_len: field(3), link: self.link };
        if self.fcs_len > 0 {
            remove_fcs(&mut frame, self.fcs_len);
        }
        Ok(frame)
    }
}

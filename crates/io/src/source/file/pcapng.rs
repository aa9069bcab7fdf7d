//! The pcapng format (draft-ietf-opsawg-pcapng).

use weir_packet::{Frame, LinkType, Time};

use super::record::{Magic, Order, ParseError, check_frame_length, remove_fcs};

const SECTION_HEADER: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const ENHANCED_PACKET: u32 = 6;
const BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;
const TIME_RESOLUTION: u16 = 9;
const FCS_LENGTH: u16 = 13;
const TIME_OFFSET: u16 = 14;
const PACKET_FLAGS: u16 = 2;

/// A block's type and its length, twice.
const BLOCK_OVERHEAD: usize = 12;
/// Bounds the buffer that a file can make us allocate. libpcap has the same limit.
const MAX_BLOCK: usize = 16 << 20;
/// Bounds the table that a file can make us build.
const MAX_INTERFACES: usize = 4096;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub(super) struct Pcapng {
    order: Order,
    interfaces: Vec<Interface>,
    /// Simple packet blocks have no time of their own, and are given their predecessor's.
    last_time: Time,
}

struct Interface {
    link: LinkType,
    snap_len: u32,
    fcs_len: u32,
    ticks_per_second: u128,
    /// The length of a tick, if that is a whole number, which saves a 128-bit division.
    nanos_per_tick: Option<u64>,
    offset_seconds: i64,
}

impl Pcapng {
    pub(super) fn recognise(magic: Magic) -> Option<Self> {
        Order::of(magic, SECTION_HEADER).map(|order| Self { order, interfaces: Vec::new(), last_time: Time::ZERO })
    }

    /// Takes one block, and returns its frame if it has one.
    #[inline]
    pub(super) fn block<'a>(&mut self, data: &mut &'a [u8]) -> Result<Option<Frame<'a>>, ParseError> {
        let head = data.first_chunk::<BLOCK_OVERHEAD>().ok_or(ParseError::Needs(BLOCK_OVERHEAD))?;
        let kind = self.order.u32(head, 0);
        if kind == SECTION_HEADER {
            let order = Order::of([head[8], head[9], head[10], head[11]], BYTE_ORDER_MAGIC);
            self.order = order.ok_or_else(|| damaged("a section header has no byte-order mark"))?;
            self.interfaces.clear();
        }
        let length = self.order.u32(head, 4) as usize;
        if length > MAX_BLOCK {
            return Err(damaged(format!("a block of {length} bytes is over the block limit of {MAX_BLOCK}")));
        }
        if length < BLOCK_OVERHEAD || !length.is_multiple_of(4) {
            return Err(damaged(format!("a block cannot be {length} bytes long")));
        }
        let (block, rest) = data.split_at_checked(length).ok_or(ParseError::Needs(length))?;
        if self.order.u32(block, length - 4) as usize != length {
            return Err(damaged("a block's two lengths differ"));
        }
        let body = &block[8..length - 4];
        let frame = match kind {
            ENHANCED_PACKET | OBSOLETE_PACKET => Some(self.packet(kind, body)?),
            SIMPLE_PACKET => Some(self.simple_packet(body)?),
            INTERFACE => self.add_interface(body).map(|()| None)?,
            _ => None,
        };
        *data = rest;
        Ok(frame)
    }

    #[inline]
    fn packet<'a>(&mut self, kind: u32, body: &'a [u8]) -> Result<Frame<'a>, ParseError> {
        let (header, rest) = body.split_first_chunk::<20>().ok_or_else(too_short)?;
        let field = |index: usize| self.order.u32(header, 4 * index);
        let interface =
            self.interface(if kind == ENHANCED_PACKET { field(0) } else { self.order.u16(header, 0).into() })?;
        let data = rest.get(..check_frame_length(field(3))?).ok_or_else(too_short)?;
        let time = interface.time(u64::from(field(1)) << 32 | u64::from(field(2)));
        let mut frame = Frame { data, time, wire_len: field(4), link: interface.link };
        let mut options = options(self.order, rest.get(data.len().next_multiple_of(4)..).unwrap_or_default());
        let flags = options.find(|&(code, value)| code == PACKET_FLAGS && value.len() == 4);
        // Bits 5 to 8 of a packet's flags override its interface's length, unless they are zero.
        let own_fcs_len = flags.map_or(0, |(_, flags)| self.order.u32(flags, 0) >> 5 & 0xf);
        let fcs_len = if own_fcs_len > 0 { own_fcs_len } else { interface.fcs_len };
        if fcs_len > 0 {
            remove_fcs(&mut frame, fcs_len);
        }
        self.last_time = time;
        Ok(frame)
    }

    fn simple_packet<'a>(&self, body: &'a [u8]) -> Result<Frame<'a>, ParseError> {
        let (header, rest) = body.split_first_chunk::<4>().ok_or_else(too_short)?;
        let (interface, wire_len) = (self.interface(0)?, self.order.u32(header, 0));
        let length = check_frame_length(wire_len.min(interface.snap_len).min(rest.len() as u32))?;
        let mut frame = Frame { data: &rest[..length], time: self.last_time, wire_len, link: interface.link };
        remove_fcs(&mut frame, interface.fcs_len);
        Ok(frame)
    }

    fn interface(&self, id: u32) -> Result<&Interface, ParseError> {
        self.interfaces.get(id as usize).ok_or_else(|| damaged(format!("a packet names the undeclared interface {id}")))
    }

    fn add_interface(&mut self, body: &[u8]) -> Result<(), ParseError> {
        if self.interfaces.len() == MAX_INTERFACES {
            return Err(damaged(format!("a section is over the interface limit of {MAX_INTERFACES}")));
        }
        let (header, rest) = body.split_first_chunk::<8>().ok_or_else(too_short)?;
        let (mut ticks_per_second, mut offset_seconds, mut fcs_len) = (1_000_000, 0, 0);
        for option in options(self.order, rest) {
            match option {
                (TIME_RESOLUTION, &[power @ 0x80..=0xff]) => ticks_per_second = 1 << (power & 0x7f),
                (TIME_RESOLUTION, &[power]) => ticks_per_second = 10u128.saturating_pow(power.into()),
                (TIME_OFFSET, value) if value.len() == 8 => offset_seconds = self.order.u64(value, 0) as i64,
                // The draft says bits and gives 4 as its example, so writers use either unit.
                (FCS_LENGTH, &[bytes @ ..8]) => fcs_len = bytes.into(),
                (FCS_LENGTH, &[bits]) => fcs_len = u32::from(bits / 8),
                _ => {}
            }
        }
        let whole = u128::from(NANOS_PER_SECOND).is_multiple_of(ticks_per_second);
        self.interfaces.push(Interface {
            link: crate::bpf::link_type(self.order.u16(header, 0)),
            snap_len: Some(self.order.u32(header, 4)).filter(|&length| length != 0).unwrap_or(u32::MAX),
            fcs_len,
            ticks_per_second,
            nanos_per_tick: whole.then(|| NANOS_PER_SECOND / ticks_per_second as u64),
            offset_seconds,
        });
        Ok(())
    }
}

impl Interface {
    #[inline]
    fn time(&self, ticks: u64) -> Time {
        let nanos = match self.nanos_per_tick {
            Some(tick) => u128::from(ticks) * u128::from(tick),
            None => u128::from(ticks) * u128::from(NANOS_PER_SECOND) / self.ticks_per_second,
        };
        let nanos = nanos as i128 + i128::from(self.offset_seconds) * i128::from(NANOS_PER_SECOND);
        Time::from_nanos(nanos.clamp(0, u64::MAX.into()) as u64)
    }
}

/// The code and value of each option in a list, up to its end or the first that does not fit.
#[inline]
fn options(order: Order, mut list: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (head, rest) = list.split_first_chunk::<4>()?;
        let (code, length) = (order.u16(head, 0), usize::from(order.u16(head, 2)));
        list = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        rest.get(..length).filter(|_| code != 0).map(|value| (code, value))
    })
}

#[cold]
fn damaged(reason: impl Into<String>) -> ParseError {
    ParseError::Damaged(reason.into())
}

fn too_short() -> ParseError {
    damaged("a block is too short for what it holds")
}

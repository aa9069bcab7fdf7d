//! The recent packets of many flows.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weir_packet::{Frame, LinkType, Origin, Reread, Time};

/// The flow's previous position, the note, the time, the two lengths and the link type.
const RECORD_HEADER: usize = 34;
/// In a record's captured length: an offset in the segment's capture follows, in place of the bytes.
const IN_CAPTURE: u32 = 1 << 31;
const OFFSET_BITS: u32 = 24;
/// A history has about this many segments, so that dropping one loses little.
const SEGMENTS: usize = 64;
/// The largest is one huge page.
const SEGMENT_SIZES: (usize, usize) = (16 << 10, 2 << 20);

/// Where a packet is in a [`History`]. Later packets have greater positions. The default is that of no packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

impl Position {
    /// Comes before a flow's first packet.
    pub const NONE: Position = Position(0);

    fn segment(self) -> u64 {
        self.0 >> OFFSET_BITS
    }

    fn offset(self) -> usize {
        (self.0 & ((1 << OFFSET_BITS) - 1)) as usize
    }
}

/// A frame out of a [`History`].
pub struct Recorded<'a> {
    data: Cow<'a, [u8]>,
    time: Time,
    wire_len: u32,
    link: LinkType,
    note: u64,
}

impl Recorded<'_> {
    /// What would add it to a history again.
    pub fn entry(&self) -> Entry<'_> {
        Entry { frame: self.frame(), origin: None, note: self.note }
    }

    /// The same with bytes of its own.
    pub fn into_owned(self) -> Recorded<'static> {
        Recorded { data: self.data.into_owned().into(), ..self }
    }

    /// The frame.
    #[inline]
    pub fn frame(&self) -> Frame<'_> {
        Frame { data: &self.data, time: self.time, wire_len: self.wire_len, link: self.link }
    }
}

/// What goes into a [`History`].
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The frame.
    pub frame: Frame<'a>,
    /// Where it can be read again, if it can.
    pub origin: Option<Origin<'a>>,
    /// What its owner wants to know of it without reading it.
    pub note: u64,
}

impl<'a> From<Frame<'a>> for Entry<'a> {
    #[inline]
    fn from(frame: Frame<'a>) -> Self {
        Entry { frame, origin: None, note: 0 }
    }
}

struct Segment<F> {
    records: Vec<u8>,
    /// What they would take if all had their bytes. Files and links thus fill a history alike.
    size: usize,
    /// Where the bytes of some of them have stayed.
    capture: Option<Arc<dyn Reread>>,
    /// The flows that have packets in it.
    flows: Vec<F>,
}

impl<F> Segment<F> {
    fn memory(&self) -> usize {
        self.records.capacity().max(self.size) + self.flows.capacity() * size_of::<F>()
    }
}

/// The segments that a history has set aside and has yet to use.
#[derive(Default)]
struct Reserve {
    ready: Vec<Vec<u8>>,
    /// Those for which the system has given no pages yet.
    untouched: Vec<Vec<u8>>,
}

impl Reserve {
    fn take(&mut self) -> Vec<u8> {
        self.ready.pop().or_else(|| self.untouched.pop()).unwrap_or_default()
    }
}

fn lock(reserve: &Mutex<Reserve>) -> MutexGuard<'_, Reserve> {
    reserve.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A log of packets, in which each points to the one before it in its flow. Flows are named by an `F`.
///
/// Packets are written one after another, so keeping one costs a copy and no allocation, and a flow needs to remember
/// only its last position. Of a frame that can be read again from its file, only the place is kept. Memory comes back a
/// segment at a time, the oldest first, and is used again. The owner decides when: it calls
/// [`drop_oldest`](Self::drop_oldest) while the history [`is_full`](Self::is_full).
pub struct History<F> {
    segments: VecDeque<Segment<F>>,
    /// The number of the oldest segment. None has the number 0.
    first: u64,
    spare: Vec<u8>,
    reserve: Arc<Mutex<Reserve>>,
    segment_size: usize,
    limit: usize,
    /// That of all segments but the newest.
    closed_memory: usize,
}

impl<F: Copy> History<F> {
    /// An empty history that is full at `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let segment_size = (limit / SEGMENTS).clamp(SEGMENT_SIZES.0, SEGMENT_SIZES.1);
        History {
            segments: VecDeque::new(),
            first: 1,
            spare: Vec::new(),
            reserve: Arc::default(),
            segment_size,
            limit,
            closed_memory: 0,
        }
    }

    /// Allocates the rest of its memory, and gives work for another thread: that takes the pages from the system, so that
    /// no packet waits for one. Call it once.
    pub fn reservation(&self) -> impl FnOnce() + Send + use<F> {
        let size = self.segment_size;
        let lacking = ((self.limit - self.limit / 32) / size).saturating_sub(4 + self.segments.len());
        lock(&self.reserve).untouched.resize_with(lacking, || Vec::with_capacity(size));
        let reserve = Arc::downgrade(&self.reserve);
        move || {
            while let Some(reserve) = reserve.upgrade() {
                let Some(mut records) = lock(&reserve).untouched.pop() else { break };
                records.resize(size, 1);
                std::hint::black_box(&mut records).clear();
                lock(&reserve).ready.push(records);
            }
        }
    }

    /// What so many frames take, if they have so many bytes together.
    #[inline]
    pub fn size_of(frames: usize, bytes: usize) -> usize {
        frames * RECORD_HEADER + bytes
    }

    /// How much it gives back at a time.
    pub fn segment_size(&self) -> usize {
        self.segment_size
    }

    /// The bytes that it has in use, apart from those that are only [reserved](Self::reservation).
    pub fn memory(&self) -> usize {
        self.closed_memory + self.segments.back().map_or(0, Segment::memory) + self.spare.capacity()
    }

    /// Whether one more segment would take it, and `others` bytes of its owner's, past the limit.
    #[inline]
    pub fn is_full(&self, others: usize) -> bool {
        self.closed_memory + 3 * self.segment_size + others > self.limit && self.segments.len() > 1
    }

    /// Adds a frame behind the one at `previous`, which is the last of `flow`.
    #[inline]
    pub fn append(&mut self, flow: F, previous: Position, Entry { frame, origin, note }: Entry<'_>) -> Position {
        let size = Self::size_of(1, frame.data.len());
        if self.segments.back().is_none_or(|last| last.size + size > self.segment_size) {
            self.add_segment(size, origin.is_some());
        }
        let number = self.first + self.segments.len() as u64 - 1;
        let segment = self.segments.back_mut().expect("a segment has just been added");
        if previous.segment() != number {
            segment.flows.push(flow);
        }
        let position = Position(number << OFFSET_BITS | segment.records.len() as u64);
        let origin = origin.filter(|origin| {
            frame.data.len() > size_of::<u64>()
                && Arc::ptr_eq(segment.capture.get_or_insert_with(|| origin.capture.clone()), origin.capture)
        });
        let len = frame.data.len() as u32 | if origin.is_some() { IN_CAPTURE } else { 0 };
        let mut header = [0; RECORD_HEADER];
        header[..8].copy_from_slice(&previous.0.to_le_bytes());
        header[8..16].copy_from_slice(&note.to_le_bytes());
        header[16..24].copy_from_slice(&frame.time.as_nanos().to_le_bytes());
        header[24..28].copy_from_slice(&len.to_le_bytes());
        header[28..32].copy_from_slice(&frame.wire_len.to_le_bytes());
        header[32..].copy_from_slice(&frame.link.0.to_le_bytes());
        segment.records.extend_from_slice(&header);
        match origin {
            Some(origin) => segment.records.extend_from_slice(&origin.offset.to_le_bytes()),
            None => segment.records.extend_from_slice(frame.data),
        }
        segment.size += size;
        position
    }

    #[cold]
    fn add_segment(&mut self, least: usize, is_of_file: bool) {
        self.closed_memory += self.segments.back().map_or(0, Segment::memory);
        // Of frames that stay in their file, a segment takes about as much as the last one did.
        let like_last =
            self.segments.back().map_or(0, |last| last.records.len() + last.records.len() / 4).min(self.segment_size);
        let mut records = std::mem::take(&mut self.spare);
        if records.capacity() == 0 {
            records = lock(&self.reserve).take();
        }
        records.reserve_exact(if is_of_file { like_last } else { least.max(self.segment_size) });
        self.segments.push_back(Segment { records, size: 0, capture: None, flows: Vec::new() });
    }

    /// The frame at `position` and the position before it, unless it has been dropped.
    fn record(&self, position: Position) -> Option<(Recorded<'_>, Position)> {
        let segment = self.segments.get(position.segment().checked_sub(self.first)? as usize)?;
        let (previous, rest) = segment.records.get(position.offset()..)?.split_first_chunk()?;
        let (note, rest) = rest.split_first_chunk()?;
        let (time, rest) = rest.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (wire_len, rest) = rest.split_first_chunk()?;
        let (link, rest) = rest.split_first_chunk()?;
        let len = u32::from_le_bytes(*len);
        let data = if len & IN_CAPTURE == 0 {
            Cow::Borrowed(rest.get(..len as usize)?)
        } else {
            let mut data = vec![0; (len - IN_CAPTURE) as usize];
            segment
                .capture
                .as_ref()?
                .read_at(&mut data, u64::from_le_bytes(*rest.first_chunk()?))
                .then_some(data)?
                .into()
        };
        let frame = Recorded {
            data,
            time: Time::from_nanos(u64::from_le_bytes(*time)),
            wire_len: u32::from_le_bytes(*wire_len),
            link: LinkType(u16::from_le_bytes(*link)),
            note: u64::from_le_bytes(*note),
        };
        Some((frame, Position(u64::from_le_bytes(*previous))))
    }

    /// The frame at `position`, unless it has been dropped.
    pub fn get(&self, position: Position) -> Option<Recorded<'_>> {
        self.record(position).map(|record| record.0)
    }

    /// The positions and notes of a flow's frames from the one at `last` back, as far as they have not been dropped.
    pub fn backwards(&self, last: Position) -> impl Iterator<Item = (Position, u64)> {
        std::iter::repeat(()).scan(last, |next, ()| {
            let segment = self.segments.get(next.segment().checked_sub(self.first)? as usize)?;
            let (previous, rest) = segment.records.get(next.offset()..)?.split_first_chunk()?;
            Some((
                std::mem::replace(next, Position(u64::from_le_bytes(*previous))),
                u64::from_le_bytes(*rest.first_chunk()?),
            ))
        })
    }

    /// A flow's frames that follow `after` and end with `last`, oldest first, and whether none has been dropped.
    pub fn read(&self, after: Position, mut last: Position) -> (Vec<(Position, Recorded<'_>)>, bool) {
        let mut frames = Vec::new();
        while last > after
            && let Some((frame, previous)) = self.record(last)
        {
            frames.push((last, frame));
            last = previous;
        }
        frames.reverse();
        (frames, last <= after)
    }

    /// The flows that have had packets in the oldest segment. One may be listed more than once.
    pub fn oldest_flows(&self) -> &[F] {
        self.segments.front().map_or(&[], |segment| &segment.flows)
    }

    /// Whether `position` is in the oldest segment.
    pub fn is_in_oldest(&self, position: Position) -> bool {
        position.segment() == self.first
    }

    /// Drops the oldest segment, unless it is the only one.
    pub fn drop_oldest(&mut self) {
        if self.segments.len() > 1
            && let Some(mut oldest) = self.segments.pop_front()
        {
            self.first += 1;
            self.closed_memory -= oldest.memory();
            oldest.records.clear();
            oldest.records.shrink_to(self.segment_size);
            self.spare = oldest.records;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flow_reads_back_in_order_until_its_oldest_packets_are_dropped() {
        let (mut history, mut last) = (History::new(256 << 10), [Position::NONE; 3]);
        for number in 0..3000u64 {
            let (flow, data) = (number as usize % 3, vec![number as u8; 60 + number as usize % 900]);
            last[flow] = history.append(flow, last[flow], Frame::ethernet(&data, Time::from_nanos(number)).into());
            while history.is_full(0) {
                assert!(history.oldest_flows().contains(&flow));
                history.drop_oldest();
            }
            assert!(history.memory() <= 256 << 10);
            let (frames, is_whole) = history.read(Position::NONE, last[flow]);
            assert_eq!(is_whole, frames.len() as u64 == number / 3 + 1);
            assert!(frames.windows(2).all(|pair| pair[1].1.time.as_nanos() == pair[0].1.time.as_nanos() + 3));
            assert_eq!(frames.last().unwrap().1.frame().data, data);
        }
        assert!(!history.read(Position::NONE, last[0]).1);
    }

    #[test]
    fn a_reservation_is_used_and_stays_within_the_limit() {
        let (mut history, mut last) = (History::new(1 << 20), Position::NONE);
        let reserved =
            |history: &History<()>| history.reserve.lock().unwrap().ready.iter().map(Vec::capacity).sum::<usize>();
        for number in 0..2000 {
            if number == 100 {
                history.reservation()();
                assert!(reserved(&history) > 700 << 10);
            }
            last = history.append((), last, Frame::ethernet(&[0; 1000], Time::ZERO).into());
            while history.is_full(0) {
                history.drop_oldest();
            }
            assert!(history.memory() + reserved(&history) <= 1 << 20);
        }
        assert_eq!(reserved(&history), 0);
    }

    #[test]
    fn a_frame_may_be_larger_than_a_segment() {
        let (mut history, data) = (History::new(0), vec![7; 200_000]);
        let first = history.append((), Position::NONE, Frame::ethernet(&data, Time::ZERO).into());
        let second = history.append((), first, Frame::ethernet(b"next", Time::ZERO).into());
        assert_eq!(history.get(first).unwrap().frame().data, data);
        assert_eq!(history.read(first, second).0.len(), 1);
    }
}

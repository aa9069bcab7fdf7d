//! Every sensor's buffers, and when they leave.

use std::collections::VecDeque;

use weir_flow::{NEVER, Tick, ticks};
use weir_packet::{Burst, BurstPool, Packet};

use super::buffer::{Buffer, Capacity, Sorter};
use super::plan::Plan;
use crate::config::{LocalityConfig, StripConfig};
use crate::counters::{Flush, Runs, Tally};
use crate::flow::{Place, Slot, UNBUFFERED};
use crate::strip::strip;

/// Buffers are flushed a tenth of the timeout early, but no more than this, to leave time for delivery.
const MAX_HEAD_START: Tick = 10_000_000;

/// One sensor's buffers. The first is the unbuffered path, which is emptied after each batch.
struct Lane {
    buffers: Vec<Buffer>,
    last_in: Option<u16>,
    last_out: Option<u16>,
}

pub(crate) struct Locality {
    lanes: Vec<Lane>,
    buffers: usize,
    capacity: Capacity,
    timeout: Tick,
    /// By buffer, so that a quiet one does not tie up the memory that a busy one has grown.
    pools: Vec<BurstPool>,
    serial: u32,
    sorter: Sorter,
    /// No buffer is due before this.
    due: Tick,
    ready: VecDeque<(Slot, Burst)>,
    /// What is removed from packets on their way in, and where that is done.
    pub(crate) strip: StripConfig,
    scratch: Vec<u8>,
    pub(crate) flushes: Tally<Flush>,
    /// The runs of one service among the packets as they came.
    runs_before: u64,
    pub(crate) runs_after: Runs,
}

impl Locality {
    pub(crate) fn new(config: &LocalityConfig, strip: StripConfig) -> Locality {
        let mut locality = Locality {
            lanes: Vec::new(),
            buffers: 0,
            capacity: Capacity::default(),
            timeout: 0,
            pools: Vec::new(),
            serial: 0,
            sorter: Sorter::default(),
            due: NEVER,
            ready: VecDeque::new(),
            strip,
            scratch: Vec::new(),
            flushes: Tally::default(),
            runs_before: 0,
            runs_after: Runs::default(),
        };
        locality.configure(config);
        locality
    }

    /// Flushes every buffer, so that flows can change buffers without overtaking themselves.
    pub(crate) fn configure(&mut self, config: &LocalityConfig) {
        self.flush_all(Flush::Change);
        let timeout = ticks(config.timeout);
        self.timeout = timeout - (timeout / 10).min(MAX_HEAD_START);
        self.capacity = Capacity::new(config.size.as_u64());
        self.buffers = Plan::buffers(config);
        self.pools.resize_with(1 + self.buffers, BurstPool::new);
        self.grow(self.lanes.len());
    }

    /// Makes room for so many sensors.
    pub(crate) fn grow(&mut self, sensors: usize) {
        let lane = || Lane { buffers: Vec::new(), last_in: None, last_out: None };
        self.lanes.resize_with(sensors.max(self.lanes.len()), lane);
        for lane in &mut self.lanes {
            lane.buffers.resize_with(1 + self.buffers, Buffer::default);
        }
    }

    /// Adds a packet that reached the splitter at `arrived`.
    #[inline(always)]
    pub(crate) fn push(&mut self, slot: Slot, place: &mut Place, packet: &Packet<'_>, arrived: Tick) {
        if self.strip.vlan || self.strip.tunnels {
            self.push_stripped(slot, place, packet, arrived);
        } else {
            self.append(slot, place, packet, arrived);
        }
    }

    #[inline(never)]
    fn push_stripped(&mut self, slot: Slot, place: &mut Place, packet: &Packet<'_>, arrived: Tick) {
        let mut scratch = std::mem::take(&mut self.scratch);
        self.append(slot, place, &strip(self.strip, packet, &mut scratch).unwrap_or(*packet), arrived);
        self.scratch = scratch;
    }

    #[inline(always)]
    fn append(&mut self, slot: Slot, place: &mut Place, packet: &Packet<'_>, arrived: Tick) {
        let lane = &mut self.lanes[usize::from(slot)];
        self.runs_before += u64::from(lane.last_in.replace(place.service) != Some(place.service));
        let mut buffer = &mut lane.buffers[usize::from(place.buffer)];
        if !buffer.takes(packet, self.capacity) {
            buffer = self.begin(slot, place.buffer);
        }
        buffer.push(place, packet);
        if arrived < buffer.oldest {
            buffer.oldest = arrived;
            if place.buffer != UNBUFFERED {
                self.due = self.due.min(arrived.saturating_add(self.timeout));
            }
        }
    }

    /// Whether the flow at `place` has packets in its buffer.
    pub(crate) fn is_buffering(&self, slot: Slot, place: &Place) -> bool {
        self.lanes.get(usize::from(slot)).is_some_and(|lane| lane.buffers[usize::from(place.buffer)].has(place))
    }

    /// How long a packet waits in a buffer.
    pub(crate) fn timeout(&self) -> Tick {
        self.timeout
    }

    /// Starts a new burst in a buffer that is empty or full.
    #[inline(never)]
    fn begin(&mut self, slot: Slot, index: u8) -> &mut Buffer {
        self.flush(slot, index, Flush::Full);
        self.serial = self.serial.checked_add(1).unwrap_or(1);
        let buffer = &mut self.lanes[usize::from(slot)].buffers[usize::from(index)];
        buffer.begin(self.pools[usize::from(index)].take(), self.serial);
        buffer
    }

    /// Lets one buffer go, behind the sensor's unbuffered packets, which may announce flows in it.
    pub(crate) fn flush(&mut self, slot: Slot, index: u8, why: Flush) {
        let lane = &mut self.lanes[usize::from(slot)];
        if lane.buffers[usize::from(index)].len() == 0 {
            return;
        }
        for (index, why) in [(UNBUFFERED, Flush::Unbuffered), (index, why)] {
            let buffer = &mut lane.buffers[usize::from(index)];
            if buffer.len() > 0 {
                let burst = buffer.take(&mut self.sorter, &mut self.runs_after, &mut lane.last_out);
                self.ready.push_back((slot, burst));
                self.flushes.count(why);
            }
        }
    }

    pub(crate) fn flush_unbuffered(&mut self) {
        for slot in 0..self.lanes.len() {
            self.flush(slot as Slot, UNBUFFERED, Flush::Unbuffered);
        }
    }

    /// Lets go of a sensor's buffers whose oldest packet came by `limit`, the oldest first. Returns when the oldest
    /// packet came that is left.
    fn flush_until(&mut self, slot: Slot, limit: Tick, why: Flush) -> Tick {
        loop {
            let buffers = &self.lanes[usize::from(slot)].buffers[1..];
            let oldest = buffers.iter().fold(NEVER, |oldest, buffer| oldest.min(buffer.oldest));
            if oldest > limit {
                return oldest;
            }
            match buffers.iter().position(|buffer| buffer.oldest == oldest && buffer.len() > 0) {
                Some(index) => self.flush(slot, 1 + index as u8, why),
                None => return oldest,
            }
        }
    }

    pub(crate) fn flush_sensor(&mut self, slot: Slot, why: Flush) {
        self.flush(slot, UNBUFFERED, Flush::Unbuffered);
        self.flush_until(slot, NEVER, why);
    }

    pub(crate) fn flush_all(&mut self, why: Flush) {
        for slot in 0..self.lanes.len() {
            self.flush_sensor(slot as Slot, why);
        }
        self.due = NEVER;
    }

    #[inline]
    pub(crate) fn due(&self) -> Tick {
        self.due
    }

    /// Makes it due by `tick`, so that the one test which every packet makes serves a stage before it too.
    #[inline]
    pub(crate) fn wake_at(&mut self, tick: Tick) {
        self.due = self.due.min(tick);
    }

    pub(crate) fn handle_timeout(&mut self, now: Tick) {
        if now < self.due {
            return;
        }
        let limit = now.saturating_sub(self.timeout);
        let oldest = (0..self.lanes.len()).map(|slot| self.flush_until(slot as Slot, limit, Flush::Timeout)).min();
        self.due = oldest.unwrap_or(NEVER).saturating_add(self.timeout);
    }

    pub(crate) fn poll(&mut self) -> Option<(Slot, Burst)> {
        self.ready.pop_front()
    }

    /// The packets in buffers and in bursts not yet polled.
    pub(crate) fn held(&self) -> usize {
        self.buffered() + self.ready.iter().map(|(_, burst)| burst.len()).sum::<usize>()
    }

    fn buffered(&self) -> usize {
        self.lanes.iter().flat_map(|lane| &lane.buffers).map(Buffer::len).sum()
    }

    pub(crate) fn runs_before(&self) -> Runs {
        Runs { packets: self.runs_after.packets + self.buffered() as u64, runs: self.runs_before }
    }
}

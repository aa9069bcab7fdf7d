//! Owned runs of packets, and the pool that recycles their memory.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, mem};

use prefetch_index::prefetch_index;

use crate::{CACHE_LINE, Chunk, Frame, Headers, LinkType, Origin, Packet, Time};

/// The most memory that a pool keeps for reuse, so that a backlog's peak is given back.
const MAX_IDLE_BYTES: usize = 64 << 20;
/// A burst's own bytes lie in blocks of this size. One buffer that grew would be copied, and would keep the size of its
/// longest burst. Blocks go to whichever burst fills next, so all together take little more than their packets.
const BLOCK: usize = 32 << 10;
/// Half of a full Ethernet frame.
const LONG_FRAME: usize = 768;
/// The most chunks that a burst keeps from being used again. It copies the frames of further ones.
const MAX_CHUNKS: usize = 48;

/// It fills one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Entry {
    time: Time,
    /// The block that `start` is in, if that is no chunk.
    block: u32,
    start: u32,
    len: u32,
    wire_len: u32,
    link: LinkType,
    /// The chunk that `start` is in, counted from 1, or 0 for the burst's own bytes.
    chunk: u8,
    headers: Headers,
}

#[derive(Default)]
struct Storage {
    /// The block that is being filled, and those before it.
    data: Vec<u8>,
    blocks: Vec<Vec<u8>>,
    chunks: Vec<Arc<Chunk>>,
    /// The bytes of the frames that do not lie in `data`.
    other_bytes: usize,
    entries: Vec<Entry>,
    /// Indexes into `entries` for the packets that have been reordered. Those pushed since follow in order.
    order: Vec<u32>,
}

impl Storage {
    /// Makes room for `more` bytes. Doubling from the length of a first packet would give each burst sizes of its own,
    /// and the allocator takes new pages for each size.
    #[cold]
    fn grow(&mut self, more: usize) {
        let needed = self.data.len() + more;
        if needed <= BLOCK || self.data.is_empty() {
            self.data.reserve_exact(needed.next_power_of_two() - self.data.len());
        } else {
            self.other_bytes += self.data.len();
            self.blocks.push(mem::replace(&mut self.data, Vec::with_capacity(more.next_power_of_two().max(BLOCK))));
        }
    }

    /// The bytes that an entry's `start` counts in.
    #[inline(always)]
    fn bytes_of(&self, entry: &Entry) -> &[u8] {
        match self.chunks.get(usize::from(entry.chunk).wrapping_sub(1)) {
            Some(chunk) => &chunk.bytes,
            None => self.blocks.get(entry.block as usize).unwrap_or(&self.data),
        }
    }

    fn allocated(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes.len()).sum::<usize>()
            + self.data.capacity()
            + self.blocks.iter().map(Vec::capacity).sum::<usize>()
            + self.entries.capacity() * size_of::<Entry>()
            + self.order.capacity() * size_of::<u32>()
    }
}

#[derive(Default)]
struct Idle {
    storage: Vec<Storage>,
    bytes: usize,
}

/// Hands out empty bursts, and takes their memory back when they are dropped, on any thread. Clones share the pool.
#[derive(Clone, Default)]
pub struct BurstPool(Arc<Mutex<Idle>>);

impl BurstPool {
    /// An empty pool.
    pub fn new() -> BurstPool {
        BurstPool::default()
    }

    /// An empty burst.
    pub fn take(&self) -> Burst {
        let mut idle = self.idle();
        let storage = idle.storage.pop().unwrap_or_default();
        idle.bytes -= storage.allocated();
        Burst { storage, pool: Some(self.clone()) }
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Packets with their decoded headers, to be delivered together.
///
/// To share one between threads, put it in an [`Arc`]: its memory returns to the pool with the last reference.
/// The default value belongs to no pool.
#[derive(Default)]
pub struct Burst {
    storage: Storage,
    pool: Option<BurstPool>,
}

impl Burst {
    /// Appends a copy of `packet`.
    #[inline(always)]
    pub fn push(&mut self, packet: &Packet<'_>) {
        let Frame { data, time, wire_len, link } = packet.frame;
        if data.len() > self.storage.data.capacity() - self.storage.data.len() {
            self.storage.grow(data.len());
        }
        self.storage.entries.push(Entry {
            time,
            block: self.storage.blocks.len() as u32,
            start: self.storage.data.len() as u32,
            len: data.len() as u32,
            wire_len,
            link,
            chunk: 0,
            headers: packet.headers,
        });
        self.storage.data.extend_from_slice(data);
        // Dozens of bursts fill at once, in memory that has gone cold: more streams than a processor follows by itself.
        prefetch_index(&self.storage.entries, self.len() + 3);
        for line in 1..4 {
            prefetch_index(&self.storage.data, self.storage.data.len() + line * CACHE_LINE);
        }
        // A long frame is mostly followed by another.
        if data.len() > LONG_FRAME {
            for line in 4..=2 * LONG_FRAME / CACHE_LINE {
                prefetch_index(&self.storage.data, self.storage.data.len() + line * CACHE_LINE);
            }
        }
    }

    /// Appends `packet`, and copies it only if it does not lie in `chunk`.
    #[inline(always)]
    pub fn push_from(&mut self, packet: &Packet<'_>, chunk: Option<&Arc<Chunk>>) {
        let Frame { data, time, wire_len, link } = packet.frame;
        let Storage { chunks, entries, other_bytes, .. } = &mut self.storage;
        let Some((chunk, start)) = chunk.and_then(|chunk| Some((chunk, chunk.position_of(data)?))) else {
            return self.push_copy(packet);
        };
        if chunks.last().is_none_or(|last| !Arc::ptr_eq(last, chunk)) {
            if chunks.len() == MAX_CHUNKS {
                return self.push_copy(packet);
            }
            chunks.push(chunk.clone());
        }
        *other_bytes += data.len();
        entries.push(Entry {
            time,
            block: 0,
            start,
            len: data.len() as u32,
            wire_len,
            link,
            chunk: chunks.len() as u8,
            headers: packet.headers,
        });
    }

    /// The same for frames, which are decoded in their places. Headers that had just been written would be slow to copy.
    pub fn push_frames(&mut self, mut frames: &[Frame<'_>], chunk: Option<&Arc<Chunk>>) {
        while let Some(&first) = frames.split_off_first() {
            self.push_from(&Packet::decode(first), chunk);
            let Storage { entries, other_bytes, .. } = &mut self.storage;
            // Once the chunk has its number, the frames that follow in it need less.
            let Some((chunk, &like)) = chunk.zip(entries.last()).filter(|(_, last)| last.chunk != 0) else { continue };
            let before = entries.len();
            entries.resize(before + frames.len(), like);
            let mut added = 0;
            for (entry, frame) in entries[before..].iter_mut().zip(frames) {
                let Some(start) = chunk.position_of(frame.data) else { break };
                entry.time = frame.time;
                entry.start = start;
                entry.len = frame.data.len() as u32;
                entry.wire_len = frame.wire_len;
                entry.link = frame.link;
                entry.headers.decode_from(frame);
                *other_bytes += frame.data.len();
                added += 1;
            }
            entries.truncate(before + added);
            frames = &frames[added..];
        }
    }

    #[inline(never)]
    fn push_copy(&mut self, packet: &Packet<'_>) {
        self.push(packet);
    }

    /// Where the frame at `index` can be read again, if it can.
    #[inline]
    pub fn origin(&self, index: usize) -> Option<Origin<'_>> {
        let entry = self.storage.entries.get(self.place(index))?;
        let (capture, offset) = self.storage.chunks.get(usize::from(entry.chunk).wrapping_sub(1))?.place.as_ref()?;
        Some(Origin { capture, offset: offset.wrapping_add(entry.start.into()) })
    }

    /// The number of packets.
    #[inline]
    pub fn len(&self) -> usize {
        self.storage.entries.len()
    }

    /// Whether it has no packet.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.storage.entries.is_empty()
    }

    /// The captured bytes of all its packets.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.storage.data.len() + self.storage.other_bytes
    }

    /// The memory that it occupies. Recycled storage may be much larger than what is in it.
    pub fn allocated(&self) -> usize {
        self.storage.allocated()
    }

    /// The packet at `index` in delivery order.
    ///
    /// # Panics
    ///
    /// If `index` is not below [`len`](Self::len).
    #[inline]
    pub fn get(&self, index: usize) -> Packet<'_> {
        let entry @ &Entry { time, start, len, wire_len, link, headers, .. } = &self.storage.entries[self.place(index)];
        Packet {
            frame: Frame {
                data: &self.storage.bytes_of(entry)[start as usize..][..len as usize],
                time,
                wire_len,
                link,
            },
            headers,
        }
    }

    #[inline]
    fn place(&self, index: usize) -> usize {
        self.storage.order.get(index).map_or(index, |&moved| moved as usize)
    }

    /// Starts to fetch what [`get`](Self::get) reads, for a reader that does not go in order.
    #[inline]
    pub fn prefetch_headers(&self, index: usize) {
        prefetch_index(&self.storage.entries, self.place(index));
    }

    /// Starts to fetch the two cache lines that a frame's own headers usually lie in.
    #[inline(always)]
    pub fn prefetch_frame_start(&self, index: usize) {
        self.prefetch_frame(index, 2 * CACHE_LINE);
    }

    /// Starts to fetch the first `bytes` of a packet's frame, if there is such a packet.
    #[inline(always)]
    pub fn prefetch_frame(&self, index: usize, bytes: usize) {
        if let Some(entry) = self.storage.entries.get(self.place(index)) {
            let data = self.storage.bytes_of(entry);
            // The same number for every frame, so that the loop has no branch to mispredict.
            for offset in (0..bytes).step_by(CACHE_LINE).map(|offset| offset.min(entry.len as usize)) {
                prefetch_index(data, entry.start as usize + offset);
            }
        }
    }

    /// The packets in delivery order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Packet<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Sets the delivery order without moving a byte. `order` must list each packet once, by its place in push order.
    pub fn reorder(&mut self, order: &[u32]) {
        assert_eq!(order.len(), self.len(), "an order lists every packet");
        order.clone_into(&mut self.storage.order);
    }

    /// Removes every packet, and keeps memory for more.
    pub fn clear(&mut self) {
        self.storage.data.clear();
        self.storage.blocks.clear();
        self.storage.chunks.clear();
        self.storage.other_bytes = 0;
        self.storage.entries.clear();
        self.storage.order.clear();
    }
}

impl Drop for Burst {
    fn drop(&mut self) {
        let Some(pool) = self.pool.take() else { return };
        self.clear();
        let mut idle = pool.idle();
        let bytes = idle.bytes + self.storage.allocated();
        if bytes <= MAX_IDLE_BYTES {
            idle.bytes = bytes;
            idle.storage.push(mem::take(&mut self.storage));
        }
    }
}

impl fmt::Debug for Burst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Burst").field("packets", &self.len()).field("bytes", &self.bytes()).finish()
    }
}

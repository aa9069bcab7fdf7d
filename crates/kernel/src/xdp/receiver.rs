//! Receiving from every queue of an interface.
//!
//! Each queue has its own memory, and a socket for each capture thread. The XDP program chooses the thread, so a flow
//! stays on one whatever the card's own hash does. A thread merges its sockets by the frames' times.
//!
//! Safety: a chunk is ours from its descriptor's arrival until it is put on the fill ring. That is done at the start
//! of the next `refresh`, whose `&mut self` proves that no frame is still on loan. The kernel's addresses
//! and lengths are trusted to lie within the memory, and a frame's first chunk to hold its stamp.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, PoisonError};

use libc::{sock_filter, xdp_desc};
use memmap2::MmapRaw;
use prefetch_index::prefetch_index;
use weir_packet::{CACHE_LINE, Frame};

use super::redirect::{Redirect, STAMP_LEN};
use super::ring::Ring;
use super::socket::{Link, Socket};
use crate::clock::Clocks;

/// What the kernel leaves free at the start of each chunk, and the stamp.
const HEADROOM: u32 = 256 + STAMP_LEN as u32;
/// A card takes some thousands of chunks to fill its own ring.
const MIN_CHUNKS: u32 = 4096;
/// Each frame is in a chunk of its own, which no processor foresees. So its headers are fetched this many frames early.
const PREFETCH_DISTANCE: u32 = 8;

/// One queue's memory.
struct Pool {
    memory: MmapRaw,
    fill: Mutex<Ring<u64>>,
}

/// One thread's socket on one queue.
struct Queue {
    socket: Socket,
    ring: Ring<xdp_desc>,
    pool: Arc<Pool>,
    lent: Vec<u64>,
}

/// One capture thread's share of an interface's frames.
pub struct Receiver {
    queues: Vec<Queue>,
    chunks: u32,
    /// The frames on loan that came in several chunks, and each one's position in the batch and in these bytes.
    joined: Vec<u8>,
    joined_places: Vec<(usize, Range<usize>)>,
    _redirect: Arc<Redirect>,
}

/// Takes every frame that arrives on an interface, away from this machine's own network stack.
///
/// Each of the `threads` receivers adds `bytes` of buffer. With several, the classic BPF program `spread` says which
/// gets a frame. Its result has a hash of the innermost addresses in bits 0 to 15, and of the outermost in bits 16
/// to 30. Bit 31 marks a fragment of a tunnel, and from then on that tunnel goes by the second hash.
pub fn receive(link: &Link, bytes: u64, threads: u32, spread: &[sock_filter]) -> io::Result<Vec<Receiver>> {
    let mut redirect = Redirect::attach(link, threads, spread)?;
    let chunk_size = if link.longest_frame() + HEADROOM <= 2048 { 2048 } else { 4096 };
    let wanted = bytes * u64::from(threads) / u64::from(link.queues * chunk_size);
    let chunks = 1 << wanted.clamp(MIN_CHUNKS.into(), 1 << 19).ilog2();
    let flags = if link.longest_frame() + HEADROOM > chunk_size { libc::XDP_USE_SG } else { 0 }
        | if redirect.is_native { 0 } else { libc::XDP_COPY };

    let mut by_thread: Vec<Vec<Queue>> = (0..threads).map(|_| Vec::new()).collect();
    for queue in 0..link.queues {
        let first = Socket::open()?;
        let mut umem = first.add_memory(chunks, chunk_size, chunks, 1)?;
        for chunk in 0..u64::from(chunks) {
            umem.fill.push(chunk * u64::from(chunk_size));
        }
        umem.fill.publish();
        let pool = Arc::new(Pool { memory: umem.memory, fill: Mutex::new(umem.fill) });
        let mut sockets = vec![Queue::new(first, &pool, chunks)?];
        sockets[0].socket.bind(link, queue..queue + 1, flags)?;
        for _ in 1..threads {
            let other = Queue::new(Socket::open()?, &pool, chunks)?;
            other.socket.bind_beside(&sockets[0].socket, link, queue)?;
            sockets.push(other);
        }
        for (thread, socket) in (0..threads).zip(sockets) {
            redirect.add(queue, thread, &socket.socket)?;
            by_thread[thread as usize].push(socket);
        }
    }
    let redirect = Arc::new(redirect);
    let receiver = |queues| Receiver {
        queues,
        chunks,
        joined: Vec::new(),
        joined_places: Vec::new(),
        _redirect: redirect.clone(),
    };
    Ok(by_thread.into_iter().map(receiver).collect())
}

impl Receiver {
    /// Gives the frames on loan back to the kernel, and returns about how many wait to be lent.
    pub fn refresh(&mut self) -> u32 {
        let refresh = |queue: &mut Queue| {
            queue.give_back();
            queue.ring.refresh()
        };
        self.queues.iter_mut().map(refresh).sum()
    }

    /// Adds frames that [`refresh`](Self::refresh) found, oldest first, until there are `limit`.
    pub fn lend<'a>(&'a mut self, limit: usize, frames: &mut Vec<Frame<'a>>) {
        let clocks = Clocks::read();
        self.joined.clear();
        while frames.len() < limit {
            let queue = match &mut self.queues[..] {
                [only] => Some(only),
                all => all.iter_mut().filter(|queue| queue.next_stamp().is_some()).min_by_key(|q| q.next_stamp()),
            };
            let Some((stamp, queue)) = queue.and_then(|queue| Some((queue.next_stamp()?, queue))) else { break };
            let time = clocks.time_of_day(stamp);
            // SAFETY: see the module's comment.
            let (data, mut continues) = unsafe { queue.take() };
            let data = &data[STAMP_LEN..];
            if continues {
                let start = self.joined.len();
                self.joined.extend_from_slice(data);
                while continues {
                    let piece;
                    // SAFETY: see the module's comment.
                    (piece, continues) = unsafe { queue.take() };
                    self.joined.extend_from_slice(piece);
                }
                self.joined_places.push((frames.len(), start..self.joined.len()));
            }
            frames.push(Frame::ethernet(data, time));
        }
        for (index, place) in self.joined_places.drain(..) {
            frames[index] = Frame::ethernet(&self.joined[place], frames[index].time);
        }
    }

    /// The sockets, one of which is readable when there is a frame.
    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.queues.iter().map(|queue| queue.socket.as_fd())
    }

    /// How many frames can wait in each queue.
    pub fn capacity(&self) -> u32 {
        self.chunks
    }

    /// Frames that the kernel had no room for.
    pub fn dropped(&self) -> u64 {
        self.queues.iter().map(|queue| queue.socket.dropped()).sum()
    }

    /// Whether the card writes frames straight into our memory.
    pub fn is_zero_copy(&self) -> bool {
        self.queues.iter().all(|queue| queue.socket.is_zero_copy())
    }
}

impl Queue {
    fn new(socket: Socket, pool: &Arc<Pool>, chunks: u32) -> io::Result<Self> {
        Ok(Self { ring: socket.add_receive_ring(chunks)?, socket, pool: pool.clone(), lent: Vec::new() })
    }

    fn give_back(&mut self) {
        if !self.lent.is_empty() {
            self.ring.release();
            let mut fill = self.pool.fill.lock().unwrap_or_else(PoisonError::into_inner);
            for address in self.lent.drain(..) {
                fill.push(address);
            }
            fill.publish();
        }
    }

    #[inline]
    fn next_stamp(&self) -> Option<u64> {
        let start = self.ring.peek(0)?.addr as usize;
        // SAFETY: see the module's comment.
        Some(unsafe { self.pool.memory.as_ptr().add(start).cast::<u64>().read_unaligned() })
    }

    /// The next chunk's bytes, and whether its frame goes on in another. The kernel publishes only whole frames.
    ///
    /// # Safety
    ///
    /// The bytes must not be used after the next `give_back`.
    #[inline]
    unsafe fn take<'a>(&mut self) -> (&'a [u8], bool) {
        let Some(descriptor) = self.ring.pop() else { return (&[], false) };
        self.lent.push(descriptor.addr);
        if let Some(later) = self.ring.peek(PREFETCH_DISTANCE) {
            // SAFETY: the slice is empty.
            let memory = unsafe { std::slice::from_raw_parts(self.pool.memory.as_ptr(), 0) };
            prefetch_index(memory, later.addr as usize);
            prefetch_index(memory, later.addr as usize + CACHE_LINE);
        }
        // SAFETY: by the contract, and see the module's comment.
        let data = unsafe {
            std::slice::from_raw_parts(self.pool.memory.as_ptr().add(descriptor.addr as usize), descriptor.len as usize)
        };
        (data, descriptor.options & libc::XDP_PKT_CONTD != 0)
    }
}

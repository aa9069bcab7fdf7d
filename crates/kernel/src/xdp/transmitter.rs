//! Sending on one queue of an interface.
//!
//! Frames are packed one after another, so that small ones share pages and stay in the cache. A chunk is written
//! again once the kernel has completed every descriptor that points into it.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use libc::xdp_desc;
use nix::errno::Errno;
use weir_packet::CACHE_LINE;

use super::ring::Ring;
use super::socket::{Link, Socket, Umem};
use crate::sys;

const CHUNK_SIZE: usize = 4096;
const CHUNKS: usize = 512;
const DESCRIPTORS: u32 = 2048;
/// The pieces that the kernel takes for one frame: `MAX_SKB_FRAGS` is at least this.
const MAX_PIECES: usize = 17;
/// From <linux/if_xdp.h> of Linux 6.17. Older kernels copy 32 frames in a system call.
const XDP_MAX_TX_SKB_BUDGET: libc::c_int = 9;

/// A socket that sends.
pub struct Transmitter {
    socket: Socket,
    ring: Ring<xdp_desc>,
    umem: Umem,
    /// Where the next frame may start.
    cursor: usize,
    /// For each chunk, the descriptors that are not completed.
    in_flight: Vec<u16>,
    longest_frame: usize,
    is_zero_copy: bool,
}

/// What a call of [`Transmitter::kick`] achieved.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The kernel has taken every frame up to this [`position`](Transmitter::position).
    pub taken: u32,
    /// Whether the device discarded the last of them.
    pub discarded: bool,
}

impl Transmitter {
    /// Binds to the first queue that has no AF_XDP socket.
    pub fn open(link: &Link) -> io::Result<Self> {
        let socket = Socket::open()?;
        let umem = socket.add_memory(CHUNKS as u32, CHUNK_SIZE as u32, 1, DESCRIPTORS)?;
        let ring = socket.add_transmit_ring(DESCRIPTORS)?;
        let in_pieces = link.longest_frame() as usize > CHUNK_SIZE;
        let flags = libc::XDP_USE_NEED_WAKEUP | if in_pieces { libc::XDP_USE_SG } else { 0 };
        socket.bind(link, 0..link.queues, flags)?;
        sys::set_option(&socket, libc::SOL_XDP, XDP_MAX_TX_SKB_BUDGET, &256u32).ok();
        let is_zero_copy = socket.is_zero_copy();
        // A driver that takes frames in pieces without a copy promises no more than a jumbo frame's three.
        let pieces = match (in_pieces, is_zero_copy) {
            (false, _) => 1,
            (true, true) => 3,
            (true, false) => MAX_PIECES,
        };
        let in_flight = vec![0; CHUNKS];
        Ok(Self { socket, ring, umem, cursor: 0, in_flight, longest_frame: pieces * CHUNK_SIZE, is_zero_copy })
    }

    /// The longest frame that [`push`](Self::push) takes.
    pub fn longest_frame(&self) -> usize {
        self.longest_frame
    }

    /// Whether the card reads frames straight from our memory.
    pub fn is_zero_copy(&self) -> bool {
        self.is_zero_copy
    }

    /// A count, which wraps, of the descriptors pushed so far.
    #[inline]
    pub fn position(&self) -> u32 {
        self.ring.position()
    }

    /// The [`position`](Self::position) up to which the kernel has taken frames.
    pub fn taken(&self) -> u32 {
        self.ring.consumed()
    }

    /// Whether the device had finished with every frame at the last [`kick`](Self::kick).
    pub fn is_idle(&self) -> bool {
        self.ring.position() == self.umem.completions.position()
    }

    /// Queues the frame that `parts` make up, if there is room.
    ///
    /// # Panics
    ///
    /// If the frame is empty, or longer than [`longest_frame`](Self::longest_frame).
    #[inline]
    pub fn push(&mut self, parts: &[&[u8]]) -> bool {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        assert!((1..=self.longest_frame).contains(&length));
        let Some(start) = self.find_room(length) else { return false };
        let mut end = start;
        for part in parts.iter().filter(|part| !part.is_empty()) {
            // SAFETY: `find_room` gave bytes within the memory that no descriptor points to.
            unsafe { self.umem.memory.as_mut_ptr().add(end).copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            end += part.len();
        }
        let mut piece = start;
        while piece < end {
            let options = if end - piece > CHUNK_SIZE { libc::XDP_PKT_CONTD } else { 0 };
            self.ring.push(xdp_desc { addr: piece as u64, len: (end - piece).min(CHUNK_SIZE) as u32, options });
            self.in_flight[piece / CHUNK_SIZE] += 1;
            piece += CHUNK_SIZE;
        }
        self.cursor = end.next_multiple_of(CACHE_LINE);
        true
    }

    /// A frame goes in the rest of the current chunk, or else starts at a chunk's beginning.
    #[inline]
    fn find_room(&self, length: usize) -> Option<usize> {
        let pieces = length.div_ceil(CHUNK_SIZE);
        let uncompleted = self.ring.position().wrapping_sub(self.umem.completions.position());
        if uncompleted + pieces as u32 > DESCRIPTORS {
            return None;
        }
        let next_chunk = self.cursor.div_ceil(CHUNK_SIZE);
        if self.cursor + length <= next_chunk * CHUNK_SIZE {
            return Some(self.cursor);
        }
        let first = if next_chunk + pieces <= CHUNKS { next_chunk } else { 0 };
        self.in_flight[first..first + pieces].iter().all(|&count| count == 0).then_some(first * CHUNK_SIZE)
    }

    /// Has the kernel send some of what is queued, and takes back the room that it has finished with.
    pub fn kick(&mut self) -> io::Result<Progress> {
        self.ring.publish();
        let mut sent = Ok(0);
        if self.ring.consumed() != self.ring.position() && (!self.is_zero_copy || self.ring.needs_wakeup()) {
            let fd = self.socket.as_fd().as_raw_fd();
            // SAFETY: the call passes no memory.
            sent = Errno::result(unsafe { libc::send(fd, std::ptr::null(), 0, libc::MSG_DONTWAIT) });
        }
        self.umem.completions.refresh();
        while let Some(address) = self.umem.completions.pop() {
            let count = &mut self.in_flight[address as usize / CHUNK_SIZE];
            *count = count.saturating_sub(1);
        }
        self.umem.completions.release();
        match sent {
            Ok(_) | Err(Errno::EAGAIN | Errno::EBUSY | Errno::ENOBUFS | Errno::EINTR) => {
                Ok(Progress { taken: self.ring.consumed(), discarded: sent == Err(Errno::EBUSY) })
            }
            Err(error) => Err(error.into()),
        }
    }
}

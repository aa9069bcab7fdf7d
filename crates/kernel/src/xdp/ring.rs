//! The rings through which a socket and the kernel pass descriptors. Each has one producer and one consumer.
//!
//! Safety: the kernel gives the offsets of a ring's counters and slots within its mapping. A slot belongs to the
//! producer until its counter has moved past (release), and then to the consumer, which has seen that (acquire).

use std::io;
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libc::xdp_ring_offset;
use memmap2::{MmapOptions, MmapRaw};

/// A ring of `T`, which is made of integers. We either `push` to it or `pop` from it.
pub(super) struct Ring<T> {
    memory: MmapRaw,
    offsets: xdp_ring_offset,
    size: u32,
    /// How many we have pushed or popped, which the kernel learns at the next `publish` or `release`.
    position: u32,
    /// The producer's counter, as last seen by `refresh`.
    available_until: u32,
    slot: PhantomData<T>,
}

impl<T: Copy> Ring<T> {
    /// Maps a ring of `size` slots, a power of two, that the socket has been told to make.
    pub(super) fn map(socket: BorrowedFd<'_>, page: u64, offsets: xdp_ring_offset, size: u32) -> io::Result<Self> {
        let length = offsets.desc as usize + size as usize * size_of::<T>();
        let memory = MmapOptions::new().offset(page).len(length).populate().map_raw(&socket)?;
        Ok(Self { memory, offsets, size, position: 0, available_until: 0, slot: PhantomData })
    }

    #[inline]
    fn counter(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: see the module's comment.
        unsafe { AtomicU32::from_ptr(self.memory.as_mut_ptr().add(offset as usize).cast()) }
    }

    #[inline]
    fn slot(&self, position: u32) -> *mut T {
        let first = self.memory.as_mut_ptr().wrapping_add(self.offsets.desc as usize).cast::<T>();
        first.wrapping_add((position & (self.size - 1)) as usize)
    }

    #[inline]
    pub(super) fn position(&self) -> u32 {
        self.position
    }

    /// How many the consumer has taken.
    #[inline]
    pub(super) fn consumed(&self) -> u32 {
        self.counter(self.offsets.consumer).load(Acquire)
    }

    /// The caller knows that there is room, from the number of descriptors that it has handed out.
    #[inline]
    pub(super) fn push(&mut self, value: T) {
        // SAFETY: see the module's comment.
        unsafe { self.slot(self.position).write(value) };
        self.position = self.position.wrapping_add(1);
    }

    pub(super) fn publish(&self) {
        self.counter(self.offsets.producer).store(self.position, Release);
    }

    /// Whether the kernel waits for a system call before it looks at the ring again.
    pub(super) fn needs_wakeup(&self) -> bool {
        self.counter(self.offsets.flags).load(Relaxed) & libc::XDP_RING_NEED_WAKEUP != 0
    }

    /// Looks for what the kernel has added, and returns how many there are to pop.
    pub(super) fn refresh(&mut self) -> u32 {
        self.available_until = self.counter(self.offsets.producer).load(Acquire);
        self.available_until.wrapping_sub(self.position)
    }

    /// What would be popped after `skipped` others.
    #[inline]
    pub(super) fn peek(&self, skipped: u32) -> Option<T> {
        // SAFETY: see the module's comment.
        (skipped < self.available_until.wrapping_sub(self.position))
            .then(|| unsafe { self.slot(self.position.wrapping_add(skipped)).read() })
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        self.peek(0).inspect(|_| self.position = self.position.wrapping_add(1))
    }

    pub(super) fn release(&self) {
        self.counter(self.offsets.consumer).store(self.position, Release);
    }
}

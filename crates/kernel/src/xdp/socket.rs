//! Making an AF_XDP socket, its memory and its rings.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};

use libc::{SOL_XDP, c_int, xdp_desc, xdp_mmap_offsets, xdp_ring_offset};
use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::errno::Errno;

use super::ring::Ring;
use crate::sys;

/// The kernel frees a queue some time after its last socket has closed, as in a restart.
const RELEASE_PATIENCE: Duration = Duration::from_secs(1);
/// An Ethernet header and two VLAN tags, which the MTU leaves out.
const LINK_HEADER_ROOM: u32 = 22;

/// The interface that sockets are bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// Its index.
    pub index: u32,
    /// Its MTU.
    pub mtu: u32,
    /// How many queues it has.
    pub queues: u32,
}

/// How frames pass between a driver and an AF_XDP socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DriverMode {
    /// The driver has no XDP, so the network stack copies them.
    Generic,
    /// The driver copies them.
    Copy,
    /// The card reads and writes the socket's memory.
    ZeroCopy,
}

impl Link {
    /// Describes an interface.
    pub fn new(index: u32, mtu: u32, queues: u32) -> Self {
        Self { index, mtu, queues: queues.max(1) }
    }

    /// What its driver offers. Linux says so from 6.3 on.
    pub fn driver_mode(&self) -> Option<DriverMode> {
        let features = xdp::nic::NicIndex::new(self.index).query_capabilities().ok()?.xdp_features;
        Some(match (features.redirect(), features.zero_copy()) {
            (true, true) => DriverMode::ZeroCopy,
            (true, false) => DriverMode::Copy,
            (false, _) => DriverMode::Generic,
        })
    }

    pub(super) fn longest_frame(&self) -> u32 {
        self.mtu + LINK_HEADER_ROOM
    }
}

/// Checks that this process may open AF_XDP sockets. It touches no interface.
pub fn probe() -> io::Result<()> {
    Socket::open().map(drop)
}

pub(super) struct Socket(OwnedFd);

/// The memory that frames lie in, and the rings that pass its chunks to the kernel and back.
pub(super) struct Umem {
    pub(super) memory: MmapRaw,
    pub(super) fill: Ring<u64>,
    pub(super) completions: Ring<u64>,
}

impl Socket {
    pub(super) fn open() -> io::Result<Self> {
        // SAFETY: the descriptor is new, so nothing else owns it.
        unsafe {
            let fd = Errno::result(libc::socket(libc::AF_XDP, libc::SOCK_RAW | libc::SOCK_CLOEXEC, 0))?;
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    pub(super) fn add_memory(&self, chunks: u32, chunk_size: u32, fill: u32, completions: u32) -> io::Result<Umem> {
        let memory = MmapRaw::from(MmapOptions::new().len(chunks as usize * chunk_size as usize).map_anon()?);
        // Huge pages save a TLB miss for each frame, where the system has them.
        memory.advise(Advice::HugePage).ok();
        memory.advise(Advice::DontFork)?;
        let (addr, len) = (memory.as_ptr() as u64, memory.len() as u64);
        let request = libc::xdp_umem_reg { addr, len, chunk_size, headroom: 0, flags: 0, tx_metadata_len: 0 };
        sys::set_option(self, SOL_XDP, libc::XDP_UMEM_REG, &request).map_err(|error| match error.raw_os_error() {
            Some(libc::ENOBUFS) => io::Error::other(format!(
                "{} MiB of memory cannot be locked: raise `ulimit -l`, or grant CAP_IPC_LOCK",
                len >> 20
            )),
            _ => error,
        })?;
        let fill = self.ring(libc::XDP_UMEM_FILL_RING, libc::XDP_UMEM_PGOFF_FILL_RING, |all| all.fr, fill)?;
        let page = libc::XDP_UMEM_PGOFF_COMPLETION_RING;
        let completions = self.ring(libc::XDP_UMEM_COMPLETION_RING, page, |all| all.cr, completions)?;
        Ok(Umem { memory, fill, completions })
    }

    pub(super) fn add_receive_ring(&self, size: u32) -> io::Result<Ring<xdp_desc>> {
        self.ring(libc::XDP_RX_RING, libc::XDP_PGOFF_RX_RING as u64, |all| all.rx, size)
    }

    pub(super) fn add_transmit_ring(&self, size: u32) -> io::Result<Ring<xdp_desc>> {
        self.ring(libc::XDP_TX_RING, libc::XDP_PGOFF_TX_RING as u64, |all| all.tx, size)
    }

    fn ring<T: Copy>(
        &self,
        option: c_int,
        page: u64,
        offsets: fn(xdp_mmap_offsets) -> xdp_ring_offset,
        size: u32,
    ) -> io::Result<Ring<T>> {
        sys::set_option(self, SOL_XDP, option, &size)?;
        // SAFETY: the type is made of integers.
        let all = unsafe { sys::xdp_option(self, libc::XDP_MMAP_OFFSETS)? };
        Ring::map(self.as_fd(), page, offsets(all), size)
    }

    /// Binds to the first of `queues` that is free. Without `XDP_COPY`, the kernel tries zero-copy first.
    pub(super) fn bind(&self, link: &Link, queues: std::ops::Range<u32>, flags: u16) -> io::Result<()> {
        let start = Instant::now();
        while start.elapsed() < RELEASE_PATIENCE {
            for queue in queues.clone() {
                match self.bind_once(link, queue, flags, 0) {
                    Err(Errno::EBUSY) => {}
                    Err(Errno::EINVAL) if flags & libc::XDP_USE_SG != 0 => {
                        let why = format!("with an MTU of {}, AF_XDP needs Linux 6.6; lower it to 3500", link.mtu);
                        return Err(io::Error::other(why));
                    }
                    bound => return Ok(bound?),
                }
            }
            std::thread::sleep(RELEASE_PATIENCE / 50);
        }
        Err(io::Error::new(io::ErrorKind::ResourceBusy, "another AF_XDP socket has its queue"))
    }

    /// Binds to the queue of `owner`, and shares its memory.
    pub(super) fn bind_beside(&self, owner: &Self, link: &Link, queue: u32) -> io::Result<()> {
        Ok(self.bind_once(link, queue, libc::XDP_SHARED_UMEM, owner.0.as_raw_fd() as u32)?)
    }

    fn bind_once(&self, link: &Link, queue: u32, flags: u16, shared: u32) -> nix::Result<()> {
        let address = libc::sockaddr_xdp {
            sxdp_family: libc::AF_XDP as u16,
            sxdp_flags: flags,
            sxdp_ifindex: link.index,
            sxdp_queue_id: queue,
            sxdp_shared_umem_fd: shared,
        };
        let size = size_of_val(&address) as libc::socklen_t;
        // SAFETY: the pointer and the size belong together.
        Errno::result(unsafe { libc::bind(self.0.as_raw_fd(), (&raw const address).cast(), size) }).map(drop)
    }

    pub(super) fn is_zero_copy(&self) -> bool {
        // SAFETY: the type is an integer.
        unsafe { sys::xdp_option::<u32>(self, libc::XDP_OPTIONS) }.is_ok_and(|on| on & libc::XDP_OPTIONS_ZEROCOPY != 0)
    }

    /// Frames that the kernel had no chunk or no slot for, or that were too long.
    pub(super) fn dropped(&self) -> u64 {
        // SAFETY: the type is made of integers.
        let counts = unsafe { sys::xdp_option::<libc::xdp_statistics>(self, libc::XDP_STATISTICS) };
        counts.map_or(0, |counts| counts.rx_dropped + counts.rx_ring_full)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

//! Capture from a `TPACKET_V3` ring; see packet(7).
//!
//! Safety: the ring is a row of blocks, each of which belongs either to the kernel or to us, as its status word says.
//! We touch a block's contents only between seeing it ours (acquire) and handing it back (release). That is done at
//! the start of a later `read`, whose `&mut self` proves that no frame is still on loan. The kernel's offsets and
//! lengths are trusted to stay within the block.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use libc::{SOL_PACKET, c_int, tpacket_block_desc, tpacket3_hdr};
use nix::poll::PollFlags;
use prefetch_index::prefetch_index;
use weir_packet::{CACHE_LINE, Frame, LinkType, Packet, Time, checksum};

use super::config::CaptureConfig;
use super::link_watch::LinkWatch;
use super::socket_filter;
use crate::error::{Context, Result};
use crate::socket;
use crate::source::{BATCH, Batch, MAX_FRAME, Read, Source, SourceStats};

/// A frame cannot span blocks, and the kernel cuts one that is longer than a block.
const BLOCK_SIZE: usize = MAX_FRAME;
const VLAN_TAG_LEN: usize = 4;
/// The two addresses, after which a VLAN tag belongs.
const ADDRESSES_LEN: usize = 12;
/// Each frame says where the next one is, and none is in this core's cache. Waiting for them one by one costs more
/// than fetching every byte, this far ahead.
const READ_AHEAD: usize = 8 << 10;

pub(super) struct AfPacket {
    socket: OwnedFd,
    ring: Ring,
    link: LinkType,
    watch: LinkWatch,
    /// The block being read or waited for.
    block: usize,
    /// In a block that is ours, the offset of the next frame and the number left.
    cursor: Option<(usize, u32)>,
    batch: Batch,
    stats: SourceStats,
}

impl AfPacket {
    /// Opens a socket whose filter takes nothing.
    pub(super) fn open(name: &str, link: LinkType, config: &CaptureConfig) -> Result<Self> {
        let what = format!("cannot capture from {name}");
        let socket = socket::open(libc::AF_PACKET, libc::SOCK_RAW, 0).needs("CAP_NET_RAW", &what)?;
        let ring = Ring::map(&socket, config).context(&what)?;
        socket_filter::attach(&socket, &socket_filter::NOTHING).context(&what)?;
        let watch = LinkWatch::new(name, config.promiscuous)?;
        watch.bind(&socket).context(&what)?;
        Ok(Self {
            socket,
            ring,
            link,
            watch,
            block: 0,
            cursor: None,
            batch: Batch::default(),
            stats: Default::default(),
        })
    }

    /// Hands back a finished block, and returns the cursor in one that has frames left.
    fn claim(&mut self) -> Option<(usize, u32)> {
        if let Some((_, 0)) = self.cursor {
            self.ring.status(self.block).store(libc::TP_STATUS_KERNEL, Ordering::Release);
            self.block = (self.block + 1) % self.ring.blocks;
            self.cursor = None;
        }
        if self.cursor.is_none() && self.ring.status(self.block).load(Ordering::Acquire) & libc::TP_STATUS_USER != 0 {
            // SAFETY: the block is ours.
            let header = unsafe { &(*self.ring.block(self.block)).hdr.bh1 };
            self.cursor = Some((header.offset_to_first_pkt as usize, header.num_pkts));
        }
        self.cursor
    }
}

impl Source for AfPacket {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        if self.claim().is_none() {
            let events = socket::wait(&self.socket, PollFlags::POLLIN, timeout).context("cannot wait for frames")?;
            self.watch.follow(&self.socket, events)?;
        }
        let Some((mut offset, left)) = self.claim() else { return Ok(Read::Idle) };
        let (block, count) = (self.ring.block(self.block).cast::<u8>(), left.min(BATCH as u32));
        let (frames, mut statuses) = (self.batch.start(), 0);
        // SAFETY: the block is ours.
        let (mut fetched, filled) = (offset, unsafe { (*self.ring.block(self.block)).hdr.bh1.blk_len } as usize);
        for _ in 0..count {
            while fetched < filled.min(offset + READ_AHEAD) {
                // SAFETY: the slice is empty.
                prefetch_index(unsafe { std::slice::from_raw_parts(block, 0) }, fetched);
                fetched += CACHE_LINE;
            }
            // SAFETY: the block is ours, and this is the start of a frame in it that has not been lent yet.
            let (header, frame) = unsafe { take_frame(block.add(offset), self.link) };
            frames.push(frame);
            statuses |= header.tp_status;
            offset += header.tp_next_offset as usize;
        }
        self.cursor = Some((offset, left - count));
        self.stats.offloaded_checksums |= statuses & libc::TP_STATUS_CSUMNOTREADY != 0;
        Ok(Read::Frames(frames))
    }

    fn stats(&mut self) -> SourceStats {
        // Reading the kernel's counters resets them.
        let counts = socket::get::<libc::tpacket_stats_v3>(&self.socket, SOL_PACKET, libc::PACKET_STATISTICS);
        self.stats.dropped += counts.map_or(0, |counts| u64::from(counts.tp_drops));
        self.stats
    }

    fn is_live(&self) -> bool {
        true
    }

    fn poll_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }
}

impl AsFd for AfPacket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Reads a frame as it is on the wire: with the VLAN tag that the kernel took out, and the checksum that it left out.
///
/// # Safety
///
/// `start` must be a frame header in a block that stays ours for `'a`, with no other reference to that frame.
#[inline]
unsafe fn take_frame<'a>(start: *mut u8, link: LinkType) -> (tpacket3_hdr, Frame<'a>) {
    // SAFETY: by the contract. `PACKET_RESERVE` left room for a tag between the header and the frame.
    let (header, room) = unsafe {
        let header = start.cast::<tpacket3_hdr>().read();
        let room = start.add(usize::from(header.tp_mac) - VLAN_TAG_LEN);
        (header, std::slice::from_raw_parts_mut(room, VLAN_TAG_LEN + header.tp_snaplen as usize))
    };
    if header.tp_status & libc::TP_STATUS_CSUMNOTREADY != 0 {
        finish_checksum(&mut room[VLAN_TAG_LEN..], link);
    }
    let time = Time::new(header.tp_sec.into(), header.tp_nsec);
    if header.tp_status & libc::TP_STATUS_VLAN_VALID == 0 || room.len() < VLAN_TAG_LEN + ADDRESSES_LEN {
        return (header, Frame { data: &room[VLAN_TAG_LEN..], time, wire_len: header.tp_len, link });
    }
    let has_protocol = header.tp_status & libc::TP_STATUS_VLAN_TPID_VALID != 0;
    let protocol = if has_protocol { header.hv1.tp_vlan_tpid } else { libc::ETH_P_8021Q as u16 };
    let tag = u32::from(protocol) << 16 | header.hv1.tp_vlan_tci;
    room.copy_within(VLAN_TAG_LEN..VLAN_TAG_LEN + ADDRESSES_LEN, 0);
    room[ADDRESSES_LEN..][..VLAN_TAG_LEN].copy_from_slice(&tag.to_be_bytes());
    (header, Frame { data: room, time, wire_len: header.tp_len + VLAN_TAG_LEN as u32, link })
}

/// A sensor on the interface itself is told which checksums are unfinished. One behind us would take them for damage.
#[inline(never)]
fn finish_checksum(frame: &mut [u8], link: LinkType) {
    let packet = Packet::decode(Frame::new(link, frame, Time::ZERO));
    if packet.fault().is_some() || !(packet.is_tcp() || packet.is_udp()) {
        return;
    }
    let (protocol, ip) = (packet.protocol(), packet.ip_offset());
    let (header_len, length, at) =
        (packet.ip_header().len(), packet.ip_packet().len(), if packet.is_tcp() { 16 } else { 6 });
    let (header, segment) = frame[ip..][..length].split_at_mut(header_len);
    segment[at..at + 2].fill(0);
    // In UDP, zero would mean that there is none (RFC 768).
    let sum = Some(checksum::transport(header, protocol, segment)).filter(|&sum| sum != 0).unwrap_or(0xffff);
    segment[at..at + 2].copy_from_slice(&sum.to_be_bytes());
}

/// The mapping of a socket's ring.
struct Ring {
    start: *mut u8,
    blocks: usize,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Ring {}

impl Ring {
    fn map(socket: &OwnedFd, config: &CaptureConfig) -> io::Result<Self> {
        let blocks = config.ring_size.as_u64() as usize / BLOCK_SIZE;
        let request = libc::tpacket_req3 {
            tp_block_size: BLOCK_SIZE as u32,
            tp_block_nr: blocks as u32,
            // Version 3 packs frames of any size, but still checks that these two describe the blocks.
            tp_frame_size: BLOCK_SIZE as u32,
            tp_frame_nr: blocks as u32,
            tp_retire_blk_tov: config.batch_timeout.as_millis() as u32,
            tp_sizeof_priv: 0,
            tp_feature_req_word: 0,
        };
        socket::set(socket, SOL_PACKET, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V3 as c_int))?;
        socket::set(socket, SOL_PACKET, libc::PACKET_RESERVE, &(VLAN_TAG_LEN as c_int))?;
        socket::set(socket, SOL_PACKET, libc::PACKET_RX_RING, &request)?;
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, socket.as_raw_fd());
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        match unsafe { libc::mmap(std::ptr::null_mut(), blocks * BLOCK_SIZE, access, libc::MAP_SHARED, fd, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.cast(), blocks }),
        }
    }

    fn block(&self, index: usize) -> *mut tpacket_block_desc {
        assert!(index < self.blocks);
        self.start.wrapping_add(index * BLOCK_SIZE).cast()
    }

    fn status(&self, index: usize) -> &AtomicU32 {
        // SAFETY: the word is aligned and mapped for as long as `self` lives, and we only reach it through here.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.block(index)).hdr.bh1.block_status) }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing borrows from it any longer.
        unsafe { libc::munmap(self.start.cast(), self.blocks * BLOCK_SIZE) };
    }
}

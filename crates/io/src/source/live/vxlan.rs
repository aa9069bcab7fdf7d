//! Frames that arrive wrapped in VXLAN (RFC 7348), from a cloud's traffic mirror or another Weir.

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use nix::poll::PollFlags;
use weir_packet::Frame;

use super::config::CaptureConfig;
use crate::error::{Context, Error, Result};
use crate::socket::{self, Buffer, Plain};
use crate::source::{Batch, Read, Selector, Source, SourceStats};

const DATAGRAMS: usize = 64;
/// Room for the longest datagram. The odd size keeps the slots from sharing cache sets.
const SLOT: usize = (64 << 10) + 64;
const HEADER_LEN: usize = 8;
/// The flag that says that the header holds a network identifier (§5).
const VALID: u8 = 0x08;
/// The place of the drop count in `SO_MEMINFO`'s answer.
const MEMINFO_DROPS: usize = 8;

pub(super) struct VxlanSource {
    socket: UdpSocket,
    slots: Vec<u8>,
    batch: Batch,
    selector: Selector,
    stats: SourceStats,
    /// The kernel's own count of drops, which wraps.
    last_drops: u32,
}

impl VxlanSource {
    pub(super) fn bind(address: &str, config: &CaptureConfig, bpf: Option<&str>) -> Result<Self> {
        let what = format!("cannot receive VXLAN on {address}");
        let socket = match UdpSocket::bind(address) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                return Err(Error::Invalid(format!("{what}: expected an address and a port, like 0.0.0.0:4789")));
            }
            other => other.needs("CAP_NET_BIND_SERVICE", &what)?,
        };
        socket::grow(&socket, Buffer::Receive, config.ring_size.as_u64() as usize).context(&what)?;
        let (slots, selector) = (vec![0; DATAGRAMS * SLOT], Selector::new(bpf)?);
        Ok(Self { socket, slots, batch: Batch::default(), selector, stats: SourceStats::default(), last_drops: 0 })
    }

    /// Fills slots without waiting, and returns how many, with each one's length in `lengths`.
    fn receive(&mut self, lengths: &mut [usize; DATAGRAMS]) -> io::Result<usize> {
        let slots = self.slots.as_mut_ptr();
        let mut vectors: [_; DATAGRAMS] = std::array::from_fn(|index| libc::iovec {
            iov_base: slots.wrapping_add(index * SLOT).cast(),
            iov_len: SLOT,
        });
        let mut messages = <[libc::mmsghdr; DATAGRAMS]>::zeroed();
        for (message, vector) in messages.iter_mut().zip(&mut vectors) {
            message.msg_hdr.msg_iov = vector;
            message.msg_hdr.msg_iovlen = 1;
        }
        let (fd, no_timeout) = (self.socket.as_raw_fd(), std::ptr::null_mut());
        // SAFETY: each message points to one vector, and that to a slot of its own, all of which outlive the call.
        let result =
            unsafe { libc::recvmmsg(fd, messages.as_mut_ptr(), DATAGRAMS as _, libc::MSG_DONTWAIT as _, no_timeout) };
        *lengths = messages.map(|message| message.msg_len as usize);
        match socket::check(result) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
            other => other.map(|count| count as usize),
        }
    }
}

impl Source for VxlanSource {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        let mut lengths = [0; DATAGRAMS];
        let mut receive = || match self.receive(&mut lengths)? {
            0 => socket::wait(&self.socket, PollFlags::POLLIN, timeout).and_then(|_| self.receive(&mut lengths)),
            count => Ok(count),
        };
        let count = receive().context("cannot receive VXLAN")?;
        if count == 0 {
            return Ok(Read::Idle);
        }
        let (frames, time) = (self.batch.start(), crate::now());
        for (slot, &length) in self.slots.chunks(SLOT).zip(&lengths[..count]) {
            match slot[..length].split_at_checked(HEADER_LEN) {
                Some((header, inner)) if header[0] & VALID != 0 => frames.push(Frame::ethernet(inner, time)),
                _ => self.stats.malformed += 1,
            }
        }
        Ok(self.selector.apply(frames))
    }

    fn stats(&mut self) -> SourceStats {
        if let Ok(info) = socket::get::<[u32; MEMINFO_DROPS + 1]>(&self.socket, libc::SOL_SOCKET, libc::SO_MEMINFO) {
            self.stats.dropped += u64::from(info[MEMINFO_DROPS].wrapping_sub(self.last_drops));
            self.last_drops = info[MEMINFO_DROPS];
        }
        // Nothing tells us whether the frames were mirrored before or after their checksums were filled in.
        SourceStats { bpf_filtered: self.selector.refused, offloaded_checksums: true, ..self.stats }
    }

    fn is_live(&self) -> bool {
        true
    }

    fn poll_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket.as_fd())
    }
}

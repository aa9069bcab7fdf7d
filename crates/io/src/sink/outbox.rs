//! Sending a burst's packets as Ethernet frames, many to a system call, and accounting for each.
//!
//! Safety: messages point into `prefixes` and into the burst. They are built and sent within one call of
//! [`Outbox::send`], which borrows the burst, and the pointers into `prefixes` are taken after it has stopped growing.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use weir_packet::{Burst, Packet};

use super::ethernet::Framing;
use super::segment::Segments;
use super::traits::{DropReason, SinkStats};
use crate::net::MacAddr;
use crate::socket::{self, Plain};
use crate::stop::WhenFull;

/// Messages per system call. Beyond this the call's own cost no longer shows.
const MESSAGES: usize = 128;
/// How long a live sink waits for a link that takes nothing, which lets a card's queue drain between bursts.
const LIVE_PATIENCE: Duration = Duration::from_millis(10);
/// The pause when there is no room. For a full device queue there is no event to wait on.
const QUEUE_PAUSE: Duration = Duration::from_micros(200);

/// What differs between the sinks that send on sockets.
pub(super) trait Route {
    /// What goes before each frame.
    fn header(&self) -> &[u8];
    /// The address to put in each frame.
    fn destination_mac(&self) -> Option<MacAddr>;
    /// The `sockaddr` to send to, or nothing if the socket knows.
    fn address(&self) -> &[u8];
    /// The length above which `packet`, as a frame, is cut into segments if it can be.
    fn preferred_limit(&self, packet: &Packet<'_>) -> usize;
    /// The length above which a frame cannot be sent, if that is greater.
    fn hard_limit(&self) -> usize;
    /// Which socket sends `packet`.
    fn lane(&self, packet: &Packet<'_>) -> usize;
    fn socket(&self, lane: usize) -> BorrowedFd<'_>;
}

struct Message<'a> {
    prefix: Range<usize>,
    body: &'a [u8],
    lane: usize,
    /// On a packet's last message, its captured length and whether it was cut.
    completes: Option<(usize, bool)>,
}

pub(super) struct Outbox {
    name: String,
    when_full: WhenFull,
    prefixes: Vec<u8>,
    segment_headers: Vec<u8>,
    /// Why a segment of the packet being accounted for was lost.
    lost_segment: Option<DropReason>,
    /// Since when the link has taken nothing.
    stalled_since: Option<Instant>,
    pub(super) may_segment: bool,
    pub(super) stats: SinkStats,
}

impl Outbox {
    pub(super) fn new(name: String, when_full: WhenFull) -> Self {
        let (prefixes, segment_headers, stats) = Default::default();
        Self {
            name,
            when_full,
            prefixes,
            segment_headers,
            lost_segment: None,
            stalled_since: None,
            may_segment: true,
            stats,
        }
    }

    pub(super) fn send(&mut self, route: &impl Route, burst: &Burst) {
        let mut messages = Vec::with_capacity(MESSAGES);
        for (index, packet) in burst.iter().enumerate() {
            self.prepare(route, packet, &mut messages);
            if messages.len() >= MESSAGES || index + 1 == burst.len() {
                for run in messages.chunk_by(|a, b| a.lane == b.lane).flat_map(|run| run.chunks(MESSAGES)) {
                    self.transmit(route, run);
                }
                messages.clear();
                self.prefixes.clear();
            }
        }
    }

    /// Counts packets as dropped, and explains the first for each reason.
    pub(super) fn drop_packets(&mut self, reason: DropReason, count: usize, why: impl std::fmt::Display) {
        if self.stats.dropped[reason] == 0 && count > 0 {
            tracing::warn!("{}: {why}; such packets are dropped and counted as {}", self.name, reason.name());
        }
        self.stats.dropped[reason] += count as u64;
    }

    #[inline]
    fn prepare<'a>(&mut self, route: &impl Route, packet: Packet<'a>, messages: &mut Vec<Message<'a>>) {
        let Some(framing) = Framing::of(&packet, route.destination_mac()) else {
            return self.drop_packets(DropReason::LinkType, 1, "a frame is neither Ethernet nor IP");
        };
        let (data, lane, limit) = (packet.frame.data, route.lane(&packet), route.preferred_limit(&packet));
        let length = framing.prefix().len() + data.len() - framing.replaced;
        let mut add = |headers: &[u8], body: &'a [u8], completes| {
            let start = self.prefixes.len();
            for part in [route.header(), framing.prefix(), headers].into_iter().filter(|part| !part.is_empty()) {
                self.prefixes.extend_from_slice(part);
            }
            messages.push(Message { prefix: start..self.prefixes.len(), body, lane, completes });
        };
        if length > limit
            && self.may_segment
            && let Some(segments) = Segments::plan(packet, (limit + data.len()).saturating_sub(length))
        {
            for index in 0..segments.count() {
                let payload = segments.build(index, &mut self.segment_headers);
                let completes = (index + 1 == segments.count()).then_some((data.len(), true));
                add(&self.segment_headers[framing.replaced..], payload, completes);
            }
        } else if length <= limit.max(route.hard_limit()) {
            add(&[], &data[framing.replaced..], Some((data.len(), false)));
        } else {
            let why = format_args!("a frame of {length} bytes is above the MTU, and is not TCP that may be cut to fit");
            self.drop_packets(DropReason::Oversize, 1, why);
        }
    }

    /// Sends messages of one lane.
    fn transmit(&mut self, route: &impl Route, mut messages: &[Message<'_>]) {
        while let Some(first) = messages.first() {
            let socket = route.socket(first.lane);
            let (count, failure) = match self.send_many(socket, route.address(), messages) {
                Ok(count) => {
                    self.stalled_since = None;
                    (count, None)
                }
                Err(error) => match self.diagnose(socket, &error) {
                    None => continue,
                    Some(reason @ DropReason::Full) => (messages.len(), Some((reason, error))),
                    Some(reason) => (1, Some((reason, error))),
                },
            };
            messages[..count].iter().for_each(|message| self.account(message, failure.as_ref()));
            messages = &messages[count..];
        }
    }

    /// Says why a message is lost, or else waits until it is worth trying again.
    fn diagnose(&mut self, socket: BorrowedFd<'_>, error: &io::Error) -> Option<DropReason> {
        let code = match error.raw_os_error() {
            // The second is news of an earlier datagram, from a host whose sensor only sniffs.
            Some(libc::EINTR | libc::ECONNREFUSED) => return None,
            Some(code @ (libc::EAGAIN | libc::ENOBUFS)) => code,
            Some(libc::EMSGSIZE) => return Some(DropReason::Oversize),
            Some(libc::ENETDOWN | libc::ENXIO | libc::ENETUNREACH | libc::EHOSTUNREACH) => {
                return Some(DropReason::LinkDown);
            }
            _ => return Some(DropReason::Failed),
        };
        let stalled = self.stalled_since.get_or_insert_with(Instant::now).elapsed();
        if stalled >= LIVE_PATIENCE {
            // With nothing of ours queued, the device is refusing this very frame: a veth peer's MTU is lower, say.
            if code == libc::ENOBUFS && unsent_bytes(socket) == 0 && stalled >= 2 * LIVE_PATIENCE {
                return Some(DropReason::Failed);
            }
            if unsent_bytes(socket) > 0 && !self.when_full.keeps_waiting(stalled) {
                return Some(DropReason::Full);
            }
        }
        std::thread::sleep(QUEUE_PAUSE);
        None
    }

    #[inline]
    fn account(&mut self, message: &Message<'_>, failure: Option<&(DropReason, io::Error)>) {
        match (message.completes, failure, self.lost_segment.take()) {
            (None, _, earlier) => self.lost_segment = earlier.or(failure.map(|(reason, _)| *reason)),
            (Some(_), Some((reason, error)), _) => self.drop_packets(*reason, 1, format_args!("cannot send: {error}")),
            (Some(_), None, Some(reason)) => self.drop_packets(reason, 1, "cannot send a segment"),
            (Some((length, was_cut)), None, None) => {
                self.stats.packets += 1;
                self.stats.bytes += length as u64;
                self.stats.segmented += u64::from(was_cut);
            }
        }
    }

    /// Returns how many of the messages the kernel took, or why it refused the first.
    fn send_many(&self, socket: BorrowedFd<'_>, address: &[u8], messages: &[Message<'_>]) -> io::Result<usize> {
        let vector = |bytes: &[u8]| libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let vectors: Vec<_> =
            messages.iter().map(|m| [vector(&self.prefixes[m.prefix.clone()]), vector(m.body)]).collect();
        let header = |pair: &[libc::iovec; 2]| {
            // The kernel has a faster path for a single vector.
            let parts = &pair[usize::from(pair[0].iov_len == 0)..];
            let mut header = libc::mmsghdr::zeroed();
            (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) = (parts.as_ptr().cast_mut(), parts.len() as _);
            if !address.is_empty() {
                (header.msg_hdr.msg_name, header.msg_hdr.msg_namelen) = (vector(address).iov_base, address.len() as _);
            }
            header
        };
        let mut headers: Vec<_> = vectors.iter().map(header).collect();
        let (fd, count) = (socket.as_raw_fd(), headers.len() as _);
        // SAFETY: see the module's comment. The kernel writes only to `headers`.
        let sent = unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), count, libc::MSG_DONTWAIT as _) };
        socket::check(sent).map(|sent| sent as usize)
    }
}

/// What the kernel still holds of all that was sent on a socket.
fn unsent_bytes(socket: BorrowedFd<'_>) -> libc::c_int {
    let mut bytes = 0;
    // SAFETY: the request writes one `int`.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes
}

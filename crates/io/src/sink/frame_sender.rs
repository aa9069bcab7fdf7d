//! Sending a burst's packets as Ethernet frames, many to a system call, and accounting for each.
//!
//! Safety: messages point into `prefixes` and into the burst. They are built and sent within one call of
//! [`FrameSender::send`], which borrows the burst, and the pointers into `prefixes` are taken after it has stopped growing.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use weir_packet::{Burst, Packet, TcpSegments};

use super::ethernet::Framing;
use super::qdisc_watch::QdiscWatch;
use super::traits::{DropReason, SinkStats};
use crate::socket::{self, Plain};
use crate::stop::WhenFull;

/// Messages per system call. Beyond this the call's own cost no longer shows.
const MESSAGES: usize = 128;
/// How long a live sink waits for a link that takes nothing, which lets a card's queue drain between bursts.
const LIVE_WAIT: Duration = Duration::from_millis(10);
/// The pause when there is no room. For a full device queue there is no event to wait on.
const QUEUE_PAUSE: Duration = Duration::from_micros(200);

/// What differs between the sinks that send on sockets.
pub(super) trait Route {
    /// What goes before each frame.
    fn header(&self) -> &[u8];
    /// How `packet` becomes an Ethernet frame, if it can.
    fn framing(&self, packet: &Packet<'_>) -> Option<Framing>;
    /// The `sockaddr` to send to, or nothing if the socket knows.
    fn address(&self) -> &[u8];
    /// The length above which `packet`, as a frame, is cut into segments if it can be.
    fn preferred_limit(&self, packet: &Packet<'_>) -> usize;
    /// The length above which a frame cannot be sent, if that is greater.
    fn hard_limit(&self) -> usize;
    /// Takes note of a frame of `length` bytes that is sent whole although it is above the preferred limit.
    fn note_uncut(&self, _length: usize) {}
    /// Which socket sends `packet`.
    fn socket_index(&self, packet: &Packet<'_>) -> usize;
    fn socket(&self, socket_index: usize) -> BorrowedFd<'_>;
    fn socket_count(&self) -> usize;
}

struct Message<'a> {
    prefix: Range<usize>,
    body: &'a [u8],
    socket_index: usize,
    /// On a packet's last message, its captured length and whether it was cut.
    completes: Option<(usize, bool)>,
}

pub(super) struct FrameSender {
    name: String,
    when_full: WhenFull,
    prefixes: Vec<u8>,
    segment_headers: Vec<u8>,
    /// Why a segment of the packet being accounted for was lost.
    lost_segment: Option<DropReason>,
    /// Since when the link has taken nothing.
    stalled_since: Option<Instant>,
    qdisc: QdiscWatch,
    /// The captured bytes of the packets in `stats.queued`, and how many of those were cut into segments.
    queued_bytes: u64,
    queued_segmented: u64,
    pub(super) may_segment: bool,
    pub(super) stats: SinkStats,
}

impl FrameSender {
    pub(super) fn new(name: String, when_full: WhenFull, qdisc: QdiscWatch) -> Self {
        Self {
            name,
            when_full,
            prefixes: Vec::new(),
            segment_headers: Vec::new(),
            lost_segment: None,
            stalled_since: None,
            qdisc,
            queued_bytes: 0,
            queued_segmented: 0,
            may_segment: true,
            stats: SinkStats::default(),
        }
    }

    pub(super) fn send(&mut self, route: &impl Route, burst: &Burst) {
        if self.qdisc.is_due() {
            self.settle(self.stats.queued > 0 && has_unsent(route));
        }
        let (mut messages, queued_before) = (Vec::with_capacity(MESSAGES), self.stats.queued);
        for (index, packet) in burst.iter().enumerate() {
            self.prepare(route, packet, &mut messages);
            if messages.len() >= MESSAGES || index + 1 == burst.len() {
                for run in
                    messages.chunk_by(|a, b| a.socket_index == b.socket_index).flat_map(|run| run.chunks(MESSAGES))
                {
                    self.transmit(route, run);
                }
                messages.clear();
                self.prefixes.clear();
            }
        }
        let unwatched = self.qdisc.accept(self.stats.queued - queued_before);
        self.deliver(unwatched);
    }

    /// Finds out what has become of the packets in the qdisc.
    pub(super) fn flush(&mut self, route: &impl Route) {
        if self.stats.queued > 0 {
            self.settle(has_unsent(route));
        }
    }

    /// Waits for the qdisc to empty, as long as a full link is waited for. The kernel sends the rest without us.
    pub(super) fn finish(&mut self, route: &impl Route) {
        let start = Instant::now();
        let may_wait = |sender: &Self| start.elapsed() < LIVE_WAIT || sender.when_full.keeps_waiting(start.elapsed());
        while self.stats.queued > 0 && has_unsent(route) && may_wait(self) {
            std::thread::sleep(QUEUE_PAUSE);
        }
        self.settle(false);
    }

    fn settle(&mut self, has_unsent: bool) {
        let settled = self.qdisc.settle(has_unsent);
        self.deliver(settled.delivered);
        self.dequeue(settled.dropped);
        self.drop_packets(DropReason::Full, settled.dropped as usize, "the interface's qdisc has no room");
    }

    fn deliver(&mut self, packets: u64) {
        let (bytes, segmented) = self.dequeue(packets);
        self.stats.packets += packets;
        self.stats.bytes += bytes;
        self.stats.segmented += segmented;
    }

    /// Takes packets out of the queued ones. Which they are is unknown, so they take their share of the bytes and of
    /// the segmented packets, which is returned.
    fn dequeue(&mut self, packets: u64) -> (u64, u64) {
        let share =
            |total: u64| (u128::from(total) * u128::from(packets) / u128::from(self.stats.queued.max(1))) as u64;
        let (bytes, segmented) = (share(self.queued_bytes), share(self.queued_segmented));
        self.stats.queued -= packets;
        self.queued_bytes -= bytes;
        self.queued_segmented -= segmented;
        (bytes, segmented)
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
        let Some(framing) = route.framing(&packet) else {
            return self.drop_packets(DropReason::LinkType, 1, "a frame is neither Ethernet nor IP");
        };
        let (data, socket_index, limit) =
            (packet.frame.data, route.socket_index(&packet), route.preferred_limit(&packet));
        let length = framing.prefix().len() + data.len() - framing.replaced;
        let mut add = |headers: &[u8], body: &'a [u8], completes| {
            let start = self.prefixes.len();
            for part in [route.header(), framing.prefix(), headers].into_iter().filter(|part| !part.is_empty()) {
                self.prefixes.extend_from_slice(part);
            }
            messages.push(Message { prefix: start..self.prefixes.len(), body, socket_index, completes });
        };
        if length > limit
            && self.may_segment
            && let Some(segments) = TcpSegments::plan(packet, (limit + data.len()).saturating_sub(length))
        {
            for index in 0..segments.count() {
                let payload = segments.build(index, &mut self.segment_headers);
                let completes = (index + 1 == segments.count()).then_some((data.len(), true));
                add(&self.segment_headers[framing.replaced..], payload, completes);
            }
        } else if length <= limit.max(route.hard_limit()) {
            if length > limit {
                route.note_uncut(length);
            }
            add(&[], &data[framing.replaced..], Some((data.len(), false)));
        } else {
            let why = format_args!("a frame of {length} bytes is above the MTU, and is not TCP that may be cut to fit");
            self.drop_packets(DropReason::Oversize, 1, why);
        }
    }

    /// Sends messages that share a socket.
    fn transmit(&mut self, route: &impl Route, mut messages: &[Message<'_>]) {
        while let Some(first) = messages.first() {
            let socket = route.socket(first.socket_index);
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
            for message in &messages[..count] {
                self.account(message, failure.as_ref());
            }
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
        if stalled >= LIVE_WAIT {
            // With nothing of ours queued, the device is refusing this very frame: a veth peer's MTU is lower, say.
            if code == libc::ENOBUFS && unsent_bytes(socket) == 0 && stalled >= 2 * LIVE_WAIT {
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
                self.stats.queued += 1;
                self.queued_bytes += length as u64;
                self.queued_segmented += u64::from(was_cut);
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
            header.msg_hdr.msg_iov = parts.as_ptr().cast_mut();
            header.msg_hdr.msg_iovlen = parts.len() as _;
            if !address.is_empty() {
                header.msg_hdr.msg_name = vector(address).iov_base;
                header.msg_hdr.msg_namelen = address.len() as _;
            }
            header
        };
        let mut headers: Vec<_> = vectors.iter().map(header).collect();
        let (fd, count) = (socket.as_raw_fd(), headers.len() as _);
        self.qdisc.sending(|| {
            // SAFETY: see the module's comment. The kernel writes only to `headers`.
            let sent = unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), count, libc::MSG_DONTWAIT as _) };
            let sent = socket::check(sent).map(|sent| sent as usize);
            let was_refused = match &sent {
                // sendmmsg(2) forgets the error that cut it short. It was the qdisc's, unless it has another cause.
                Ok(sent) => *sent < messages.len() && !take_icmp_errors(socket) && !is_nearly_full(socket),
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => true,
                Err(_) => {
                    take_icmp_errors(socket);
                    false
                }
            };
            (sent, was_refused)
        })
    }
}

fn has_unsent(route: &impl Route) -> bool {
    (0..route.socket_count()).any(|index| unsent_bytes(route.socket(index)) > 0)
}

/// Empties the socket's queue of errors about earlier datagrams, and says whether there were any.
fn take_icmp_errors(socket: BorrowedFd<'_>) -> bool {
    let flags = libc::MSG_ERRQUEUE | libc::MSG_DONTWAIT;
    // SAFETY: the buffer has no length, so nothing is written.
    let take = || unsafe { libc::recv(socket.as_raw_fd(), std::ptr::null_mut(), 0, flags) } >= 0;
    std::iter::repeat_with(take).take_while(|took| *took).count() > 0
}

fn is_nearly_full(socket: BorrowedFd<'_>) -> bool {
    let size = socket::get::<libc::c_int>(socket, libc::SOL_SOCKET, libc::SO_SNDBUF);
    size.is_ok_and(|size| unsent_bytes(socket) >= size - size / 16)
}

/// What the kernel still holds of all that was sent on a socket.
fn unsent_bytes(socket: BorrowedFd<'_>) -> libc::c_int {
    let mut bytes = 0;
    // SAFETY: the request writes one `int`.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes
}

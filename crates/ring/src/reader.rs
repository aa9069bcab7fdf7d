//! The side that reads a ring in place.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::control::{self, Listener, Peer, Reply};
use crate::layout::{self, ENDED, Record, WAITS};
use crate::memory::{Cursor, Ring};

/// How often a reader without a writer looks for one.
const SEARCH_INTERVAL: Duration = Duration::from_millis(50);
/// How long [`Reader::open`] waits for a writer's reply, in order to report a refusal at once.
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
/// A writer that waits for room is woken each time this share of the ring has been read, and a reader that gathers a
/// batch once this share has been written.
const WAKE_SHARE: usize = 8;

/// Reads the ring of one name, from whichever writer has it now or later.
///
/// Its descriptor is readable whenever [`refresh`](Self::refresh) should be called. It stays the same for life.
pub struct Reader {
    path: PathBuf,
    listener: Option<Listener>,
    link: Link,
    /// Holds the link's socket and `timer`.
    events: Epoll,
    /// Makes `events` readable when no wake-up from the writer can.
    timer: TimerFd,
    /// Whether the last writer ended its capture.
    ended: bool,
    /// Frames that earlier writers dropped while we were their reader.
    dropped: u64,
    batch_timeout: Duration,
}

/// What [`Reader::refresh`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// There are records.
    Ready,
    /// There are none for now, or there is no writer.
    Empty,
    /// The capture has ended. This holds until another writer starts.
    Ended,
}

enum Link {
    Searching,
    AwaitingReply(Peer),
    Attached(Attached),
}

struct Attached {
    peer: Peer,
    ring: Ring,
    cursor: Cursor,
    /// The first record that has not been lent.
    position: u64,
    /// The writer's position, as last seen.
    head: u64,
    /// The position at which to see next whether the writer waits.
    next_wake: u64,
    answered: u64,
    dropped_before: u64,
    /// Where the ring last ran empty, and until when the next batch gathers.
    batch: (u64, Instant),
}

impl Reader {
    /// Opens the ring `name`, which need not exist yet. It fails if the ring is closed to us or has a reader.
    pub fn open(name: &str) -> io::Result<Self> {
        let path = control::socket_path(name)?;
        let events = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?;
        events.add(&timer, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        let (link, batch_timeout) = (Link::Searching, Duration::ZERO);
        let mut reader = Self { path, listener: None, link, events, timer, ended: false, dropped: 0, batch_timeout };
        match Peer::connect_to_writer(&reader.path) {
            Ok(peer) => reader.await_reply(peer)?,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            Err(_) => {}
        }
        let start = Instant::now();
        while let Link::AwaitingReply(peer) = &reader.link
            && let Some(left) = REPLY_TIMEOUT.checked_sub(start.elapsed())
        {
            control::wait(peer.as_fd(), left);
            if reader.read_reply()? {
                return Err(io::Error::new(io::ErrorKind::ResourceBusy, "it has a reader already"));
            }
        }
        reader.listener = Listener::reader(&reader.path).ok();
        reader.set_timer(Some(Duration::ZERO))?;
        Ok(reader)
    }

    /// Lets a live writer's frames gather for up to `timeout` each time that the ring has been emptied, which saves both
    /// sides most wake-ups. The first frame after a silence is not delayed, nor is a batch that fills an eighth of the ring.
    pub fn set_batch_timeout(&mut self, timeout: Duration) {
        self.batch_timeout = timeout;
    }

    /// Gives back the records that were lent, and looks for more. While there are some it makes no system call, but
    /// to wake a writer that is waiting. After an error it looks for another writer.
    #[inline]
    pub fn refresh(&mut self) -> io::Result<Status> {
        if let Link::Attached(attached) = &mut self.link
            && attached.release_and_look()
        {
            return Ok(Status::Ready);
        }
        self.refresh_slowly().inspect_err(|_| self.disconnect())
    }

    /// Lends the records that [`refresh`](Self::refresh) found. Those not taken from the iterator come again.
    #[inline]
    pub fn records(&mut self) -> impl Iterator<Item = io::Result<Record<'_>>> {
        let (mut bytes, mut place) = match &mut self.link {
            Link::Attached(Attached { ring, position, head, .. }) => {
                let length = head.wrapping_sub(*position).min(ring.size as u64);
                (ring.bytes(*position, length as usize), Some(position))
            }
            _ => (&[][..], None),
        };
        std::iter::from_fn(move || {
            let (before, position) = (bytes.len(), place.as_mut().filter(|_| !bytes.is_empty())?);
            let record = Record::take(&mut bytes).inspect_err(|_| bytes = &[]);
            **position = position.wrapping_add((before - bytes.len()) as u64);
            Some(record)
        })
    }

    /// Sleeps until there may be something new, a signal arrives or the time is up.
    pub fn wait(&self, timeout: Duration) {
        control::wait(self.as_fd(), timeout);
    }

    /// Frames that writers had no room for while we were their reader. It never goes down.
    pub fn dropped(&self) -> u64 {
        let Link::Attached(attached) = &self.link else { return self.dropped };
        let all = attached.ring.header().dropped.load(Ordering::Relaxed);
        self.dropped.saturating_add(all.saturating_sub(attached.dropped_before))
    }

    /// Whether there is a writer that drops frames, rather than waiting, when the ring is full.
    pub fn is_live(&self) -> bool {
        matches!(&self.link, Link::Attached(attached) if attached.flags() & WAITS == 0)
    }

    #[cold]
    fn refresh_slowly(&mut self) -> io::Result<Status> {
        if let Link::Searching = self.link {
            let accepted = self.listener.as_ref().and_then(|listener| listener.accept_writer(&self.path));
            accepted
                .or_else(|| Peer::connect_to_writer(&self.path).ok())
                .map(|peer| self.await_reply(peer))
                .transpose()?;
        }
        self.read_reply()?;
        if let Link::Attached(attached) = &mut self.link {
            attached.wake_writer();
            // Both are read before the position, so that a writer's last records are never missed.
            let (is_there, has_ended) = (attached.peer.drain_wake_ups(), attached.flags() & ENDED != 0);
            let pause = attached.pause(self.batch_timeout);
            let wake_at = pause.map_or(0, |_| attached.next_wake);
            if !attached.cursor.progress().may_sleep(&attached.ring.header().writer, attached.position, wake_at) {
                if !attached.release_and_look() {
                    return Err(layout::corrupt());
                }
                // The wake-ups have been read, yet the descriptor must stay readable while there are records.
                return self.set_timer(Some(Duration::ZERO)).map(|()| Status::Ready);
            }
            self.ended = has_ended;
            if is_there {
                return self.set_timer(pause).map(|()| self.status());
            }
            self.disconnect();
        }
        self.set_timer(Some(SEARCH_INTERVAL)).map(|()| self.status())
    }

    fn status(&self) -> Status {
        if self.ended { Status::Ended } else { Status::Empty }
    }

    fn await_reply(&mut self, peer: Peer) -> io::Result<()> {
        self.events.add(&peer, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        self.link = Link::AwaitingReply(peer);
        Ok(())
    }

    /// Acts on the writer's reply, if it has come, and says whether it was a refusal.
    fn read_reply(&mut self) -> io::Result<bool> {
        let Link::AwaitingReply(peer) = &self.link else { return Ok(false) };
        match peer.reply() {
            Reply::Pending => {}
            Reply::Accepted([ring, cursor]) => {
                let (ring, cursor) = (Ring::open(ring)?, Cursor::open(cursor)?);
                if let Link::AwaitingReply(peer) = std::mem::replace(&mut self.link, Link::Searching) {
                    self.link = Link::Attached(Attached::new(peer, ring, cursor));
                    self.ended = false;
                }
            }
            Reply::Gone => self.disconnect(),
            Reply::Busy => {
                self.disconnect();
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn disconnect(&mut self) {
        self.dropped = self.dropped();
        if let Link::AwaitingReply(peer) | Link::Attached(Attached { peer, .. }) = &self.link {
            // Closing is not enough if a forked child has a copy.
            self.events.delete(peer).ok();
        }
        self.link = Link::Searching;
        self.set_timer(Some(SEARCH_INTERVAL)).ok();
    }

    /// Any change also clears an expiry that has happened.
    fn set_timer(&self, after: Option<Duration>) -> io::Result<()> {
        let nanos = after.map_or(Duration::ZERO, |after| after.max(Duration::from_nanos(1)));
        Ok(self.timer.set(Expiration::OneShot(nanos.into()), TimerSetTimeFlags::empty())?)
    }
}

impl AsFd for Reader {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.0.as_fd()
    }
}

impl Drop for Reader {
    /// What has been lent counts as read, so the next reader starts after it.
    fn drop(&mut self) {
        if let Link::Attached(attached) = &self.link {
            attached.cursor.progress().advance(attached.position);
        }
    }
}

impl Attached {
    fn new(peer: Peer, ring: Ring, cursor: Cursor) -> Self {
        let (position, dropped_before) = (cursor.progress().position(), ring.header().dropped.load(Ordering::Relaxed));
        if ring.header().flags.load(Ordering::Relaxed) & WAITS == 0 {
            ring.populate(false);
        }
        let batch = (position, Instant::now());
        Self { peer, ring, cursor, position, head: position, next_wake: position, answered: 0, dropped_before, batch }
    }

    /// For how much longer a batch gathers in the ring, which is empty now.
    fn pause(&mut self, timeout: Duration) -> Option<Duration> {
        let now = Instant::now();
        if self.batch.0 != self.position && self.flags() & WAITS == 0 {
            self.batch = (self.position, now + timeout);
        }
        Some(self.batch.1.saturating_duration_since(now)).filter(|left| !left.is_zero())
    }

    fn flags(&self) -> u32 {
        self.ring.header().flags.load(Ordering::Acquire)
    }

    /// Says whether there are records, and a believable amount of them.
    #[inline]
    fn release_and_look(&mut self) -> bool {
        self.cursor.progress().advance(self.position);
        if self.position >= self.next_wake {
            self.wake_writer();
        }
        if self.position == self.head {
            self.head = self.ring.header().writer.position();
        }
        (1..=self.ring.size as u64).contains(&self.head.wrapping_sub(self.position))
    }

    fn wake_writer(&mut self) {
        self.next_wake = self.position.saturating_add((self.ring.size / WAKE_SHARE) as u64);
        if self.ring.header().writer.needs_waking(self.position, &mut self.answered) {
            self.peer.wake();
        }
    }
}

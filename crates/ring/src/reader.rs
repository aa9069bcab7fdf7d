//! The side that reads a ring in place.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::layout::{self, ENDED, Record, WAITS};
use crate::memory::{Cursor, Ring};
use crate::rendezvous::{self, Door, Greeting, Peer};

/// How often a reader without a writer looks for one.
const SEARCH_INTERVAL: Duration = Duration::from_millis(50);
/// How long [`Reader::open`] waits for a writer's greeting, in order to report a refusal at once.
const GREETING_PATIENCE: Duration = Duration::from_secs(1);
/// A writer that waits for room is woken each time this share of the ring has been read.
const WAKE_SHARE: usize = 8;

/// Reads the ring of one name, from whichever writer has it now or later.
///
/// Its descriptor is readable whenever [`refresh`](Self::refresh) should be called. It stays the same for life.
pub struct Reader {
    path: PathBuf,
    card: Option<Door>,
    link: Link,
    /// Holds the link's socket and `timer`.
    events: Epoll,
    /// Makes `events` readable when the writer's bell cannot.
    timer: TimerFd,
    /// Whether the last writer ended its capture.
    ended: bool,
    /// Frames that earlier writers dropped while we were their reader.
    dropped: u64,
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
    Calling(Peer),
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
}

impl Reader {
    /// Opens the ring `name`, which need not exist yet. It fails if the ring is closed to us or has a reader.
    pub fn open(name: &str) -> io::Result<Self> {
        let path = rendezvous::socket_path(name)?;
        let events = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK)?;
        events.add(&timer, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        let mut reader = Self { path, card: None, link: Link::Searching, events, timer, ended: false, dropped: 0 };
        match Peer::call_writer(&reader.path) {
            Ok(peer) => reader.call(peer)?,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            Err(_) => {}
        }
        let start = Instant::now();
        while let Link::Calling(peer) = &reader.link
            && let Some(left) = GREETING_PATIENCE.checked_sub(start.elapsed())
        {
            rendezvous::wait(peer.as_fd(), left);
            if reader.hear_greeting()? {
                return Err(io::Error::new(io::ErrorKind::ResourceBusy, "it has a reader already"));
            }
        }
        reader.card = Door::card(&reader.path).ok();
        reader.set_timer(Some(Duration::ZERO))?;
        Ok(reader)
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
        self.refresh_slowly().inspect_err(|_| self.hang_up())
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
        rendezvous::wait(self.as_fd(), timeout);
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
            let caller = self.card.as_ref().and_then(|card| card.accept_writer(&self.path));
            caller.or_else(|| Peer::call_writer(&self.path).ok()).map(|peer| self.call(peer)).transpose()?;
        }
        self.hear_greeting()?;
        if let Link::Attached(attached) = &mut self.link {
            attached.wake_writer();
            // Both are read before the position, so that a writer's last records are never missed.
            let (is_there, has_ended) = (attached.peer.answer_bell(), attached.flags() & ENDED != 0);
            if !attached.cursor.progress().may_sleep(&attached.ring.header().writer, attached.position) {
                if !attached.release_and_look() {
                    return Err(layout::corrupt());
                }
                // The bell is silent, yet the descriptor must stay readable while there are records.
                return self.set_timer(Some(Duration::ZERO)).map(|()| Status::Ready);
            }
            self.ended = has_ended;
            if is_there {
                return self.set_timer(None).map(|()| self.status());
            }
            self.hang_up();
        }
        self.set_timer(Some(SEARCH_INTERVAL)).map(|()| self.status())
    }

    fn status(&self) -> Status {
        if self.ended { Status::Ended } else { Status::Empty }
    }

    fn call(&mut self, peer: Peer) -> io::Result<()> {
        self.events.add(&peer, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        self.link = Link::Calling(peer);
        Ok(())
    }

    /// Moves on from a call if the writer has answered, and says whether it turned us away.
    fn hear_greeting(&mut self) -> io::Result<bool> {
        let Link::Calling(peer) = &self.link else { return Ok(false) };
        match peer.greeting() {
            Greeting::Pending => {}
            Greeting::Welcome([ring, cursor]) => {
                let (ring, cursor) = (Ring::open(ring)?, Cursor::open(cursor)?);
                if let Link::Calling(peer) = std::mem::replace(&mut self.link, Link::Searching) {
                    (self.link, self.ended) = (Link::Attached(Attached::new(peer, ring, cursor)), false);
                }
            }
            Greeting::Gone => self.hang_up(),
            Greeting::Busy => {
                self.hang_up();
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn hang_up(&mut self) {
        self.dropped = self.dropped();
        if let Link::Calling(peer) | Link::Attached(Attached { peer, .. }) = &self.link {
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
        Self { peer, ring, cursor, position, head: position, next_wake: position, answered: 0, dropped_before }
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
        if self.ring.header().writer.needs_waking(&mut self.answered) {
            self.peer.ring_bell();
        }
    }
}

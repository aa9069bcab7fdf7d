//! The side that owns a ring.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::control::{self, Listener, Peer};
use crate::layout::{self, ENDED, MAX_FRAME, Record, WAITS};
use crate::memory::{Cursor, Ring};

/// Connections accepted in one [`Writer::tend`], so that a flood of them cannot stall the writer.
const MAX_ACCEPTS: usize = 8;

/// Writes frames into a ring. They wait there for a reader, and a reader's successor goes on where it stopped.
///
/// [`push`](Self::push) makes no system call, and nor does [`publish`](Self::publish) unless the reader is asleep.
pub struct Writer {
    ring: Ring,
    file: File,
    path: PathBuf,
    listener: Listener,
    reader: Option<Attached>,
    /// Where the next record goes.
    head: u64,
    published: u64,
    /// The first record that has not been read. It is ours, and only ever moves to the start of a record.
    tail: u64,
    counts: Counts,
}

struct Attached {
    peer: Peer,
    cursor: Cursor,
    answered: u64,
}

/// What has become of the frames pushed into a ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Frames that a reader has finished with.
    pub read: u64,
    /// Their bytes.
    pub read_bytes: u64,
    /// Frames in the ring.
    pub unread: u64,
    /// Their bytes.
    pub unread_bytes: u64,
    /// Frames given up because the reader's cursor made no sense.
    pub discarded: u64,
    /// Readers so far.
    pub readers: u64,
}

impl Writer {
    /// Creates the ring `name`, with `size` rounded up to a power of two, for its owner, root and the members of
    /// `group`. `waits` tells readers that the caller will wait for them rather than drop.
    pub fn create(name: &str, size: usize, group: Option<u32>, waits: bool) -> io::Result<Self> {
        let path = control::socket_path(name)?;
        let (ring, file) = Ring::create(size)?;
        ring.header().flags.store(if waits { WAITS } else { 0 }, Ordering::Relaxed);
        if !waits {
            ring.populate(true);
        }
        let listener = Listener::writer(&path, group)?;
        Ok(Self { ring, file, path, listener, reader: None, head: 0, published: 0, tail: 0, counts: Counts::default() })
    }

    /// Adds the frame that is `head` followed by `body`, if there is room. The reader sees it once it is published.
    ///
    /// # Panics
    ///
    /// If the frame is longer than [`MAX_FRAME`].
    #[inline]
    pub fn push(&mut self, nanos: u64, wire_len: u32, head: &[u8], body: &[u8]) -> bool {
        let length = head.len() + body.len();
        assert!(length <= MAX_FRAME);
        let size = layout::record_size(length);
        if (self.head - self.tail) as usize + size > self.ring.size {
            return false;
        }
        layout::put_record(self.ring.bytes_mut(self.head, size), nanos, wire_len, head, body);
        self.head += size as u64;
        self.counts.unread += 1;
        self.counts.unread_bytes += length as u64;
        true
    }

    /// Shows the reader what has been pushed, and takes back the room that it has finished with.
    pub fn publish(&mut self) {
        if self.published != self.head {
            self.published = self.head;
            self.ring.header().writer.advance(self.head);
            self.wake_reader();
        }
        self.reclaim();
    }

    /// Tells readers of frames for which there was no room.
    pub fn count_dropped(&mut self, frames: u64) {
        self.ring.header().dropped.fetch_add(frames, Ordering::Relaxed);
    }

    /// Tells readers that the capture ends with what has been pushed. Without this they wait for another writer.
    pub fn end(&mut self) {
        self.publish();
        self.ring.header().flags.fetch_or(ENDED, Ordering::Release);
        if let Some(reader) = &self.reader {
            reader.peer.wake();
        }
    }

    /// Notices a reader that has gone, and lets in a new one. Call it a few times a second.
    pub fn tend(&mut self) {
        let has_gone = self.reader.as_ref().is_some_and(|reader| !reader.peer.drain_wake_ups());
        self.reclaim();
        if has_gone {
            self.reader = None;
        }
        for _ in 0..MAX_ACCEPTS {
            let Some(peer) = self.listener.accept() else { break };
            if self.reader.is_some() { peer.refuse() } else { self.admit(peer) }
        }
        if self.reader.is_none()
            && let Some(peer) = Peer::connect_to_reader(&self.path)
        {
            self.admit(peer);
        }
    }

    /// Publishes, sleeps until the reader has made room, a reader comes or goes, or the time is up, and then tends.
    pub fn wait(&mut self, timeout: Duration) {
        let tail = self.tail;
        self.publish();
        match &self.reader {
            _ if self.tail != tail => {}
            Some(reader) if !self.ring.header().writer.may_sleep(reader.cursor.progress(), tail, 0) => {}
            Some(reader) => control::wait(reader.peer.as_fd(), timeout),
            None => control::wait(self.listener.as_fd(), timeout),
        }
        self.tend();
    }

    /// The bytes that are free, as of the last time that the ring was published or tended.
    pub fn room(&self) -> usize {
        self.ring.size - (self.head - self.tail) as usize
    }

    /// Whether there was a reader when the ring was last tended.
    pub fn has_reader(&self) -> bool {
        self.reader.is_some()
    }

    /// The counts, as of the last time that the ring was published or tended.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// A peer that cannot be sent the files has disconnected already, or will connect again.
    fn admit(&mut self, peer: Peer) {
        if let Ok((cursor, file)) = Cursor::create(self.tail)
            && peer.send_files(&self.file, &file).is_ok()
        {
            self.reader = Some(Attached { peer, cursor, answered: 0 });
            self.counts.readers += 1;
        }
    }

    fn wake_reader(&mut self) {
        if let Some(Attached { peer, cursor, answered }) = &mut self.reader
            && cursor.progress().needs_waking(self.published, answered)
        {
            peer.wake();
        }
    }

    /// Moves the tail to the reader's cursor. If that is not the start of a published record, the reader forfeits
    /// all of them, so that no value can hold the writer up.
    fn reclaim(&mut self) {
        let Some(reader) = &self.reader else { return };
        let (cursor, published) = (reader.cursor.progress().position(), self.published);
        let end = if (self.tail..=published).contains(&cursor) { cursor } else { self.tail };
        let (frames, bytes) = self.remove_until(end);
        self.counts.read += frames;
        self.counts.read_bytes += bytes;
        if self.tail != cursor {
            self.counts.discarded += self.remove_until(published).0;
        }
    }

    /// Removes the whole records before `end`, and returns their number and bytes.
    fn remove_until(&mut self, end: u64) -> (u64, u64) {
        let (mut rest, mut frames, mut bytes) = (self.ring.bytes(self.tail, (end - self.tail) as usize), 0, 0);
        while !rest.is_empty()
            && let Ok(record) = Record::take(&mut rest)
        {
            frames += 1;
            bytes += record.data.len() as u64;
        }
        self.tail = end - rest.len() as u64;
        self.counts.unread -= frames;
        self.counts.unread_bytes -= bytes;
        (frames, bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::MIN_SIZE;
    use crate::control::Reply;

    /// A writer, and what it hands to a reader.
    fn attached(name: &str) -> (Writer, Peer, [File; 2]) {
        let mut writer = Writer::create(&format!("{name}-{}", std::process::id()), MIN_SIZE, None, true).unwrap();
        let peer = Peer::connect_to_writer(&writer.path).unwrap();
        writer.tend();
        let Reply::Accepted(files) = peer.reply() else { panic!("not accepted") };
        (writer, peer, files.map(File::from))
    }

    #[test]
    fn a_reader_can_neither_write_packets_nor_pull_memory_away() {
        let (_writer, _peer, [mut ring, cursor]) = attached("sealed");
        assert!(ring.write(b"x").is_err() && ring.set_len(0).is_err() && cursor.set_len(0).is_err());
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, std::os::fd::AsRawFd::as_raw_fd(&ring));
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let mapping = unsafe { libc::mmap(std::ptr::null_mut(), 4096, access, libc::MAP_SHARED, fd, 0) };
        assert_eq!(mapping, libc::MAP_FAILED);
    }

    #[test]
    fn no_cursor_holds_the_writer_up() {
        for nonsense in [1, 24, 1 << 40, u64::MAX] {
            let (mut writer, _peer, [_, cursor]) = attached("cursor");
            Cursor::open(cursor.into()).unwrap().progress().advance(nonsense);
            for _ in 0..100 {
                assert!(writer.push(0, 0, &[], &[0; 60_000]), "stalled by {nonsense}");
                writer.publish();
            }
            assert_eq!(writer.counts(), Counts { discarded: 100, readers: 1, ..Counts::default() });
        }
    }

    #[test]
    fn another_format_version_is_refused() {
        let (writer, _peer, [ring, _]) = attached("version");
        writer.ring.header().version.store(99, Ordering::Relaxed);
        assert!(Ring::open(ring.into()).err().unwrap().to_string().contains("format version 99"));
    }
}

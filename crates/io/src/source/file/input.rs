//! A capture's bytes, decompressed if need be.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use flate2::bufread::MultiGzDecoder;

use super::compression::Compression;
use super::listing::Entry;
use super::record::Magic;
use super::zstd::ZstdDecoder;

/// Bytes asked for at a time. The kernel's copy leaves them in the second-level cache for the stages that follow,
/// and unlike a mapping it takes no page faults and cannot crash when the file shrinks.
pub(super) const CHUNK: usize = 128 << 10;

pub(super) enum Input {
    Plain(Counted<File>),
    /// Chunks from a thread of their own, so that a silent pipe cannot hold up a timeout or a stop.
    Stream(Receiver<io::Result<Vec<u8>>>),
}

impl Input {
    pub(super) fn open(entry: Entry, done: Arc<AtomicU64>) -> io::Result<Self> {
        if entry.is_stdin() {
            Self::stream(|| Ok(io::stdin()), done)
        } else if entry.is_plain {
            Ok(Self::Plain(Counted { inner: File::open(entry.path)?, done }))
        } else {
            Self::stream(|| File::open(entry.path), done)
        }
    }

    /// Opens on the new thread too, because opening a named pipe waits for its writer.
    pub(super) fn stream<R: Read + 'static>(
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
        done: Arc<AtomicU64>,
    ) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(8);
        std::thread::Builder::new().name("weir-input".into()).spawn(move || {
            if let Err(error) = open().and_then(|inner| pump(Counted { inner, done }, &sender)) {
                sender.send(Err(error)).ok();
            }
        })?;
        Ok(Self::Stream(chunks))
    }

    pub(super) fn file(&self) -> Option<&File> {
        if let Self::Plain(file) = self { Some(&file.inner) } else { None }
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self, Self::Stream(_))
    }

    /// As [`Read::read`] into a buffer of [`CHUNK`] bytes. A stream may time out.
    pub(super) fn read(&mut self, buffer: &mut [u8], timeout: Duration) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.read(buffer),
            Self::Stream(chunks) => match chunks.recv_timeout(timeout) {
                Ok(chunk) => chunk?.as_slice().read(buffer),
                Err(RecvTimeoutError::Timeout) => Err(io::ErrorKind::TimedOut.into()),
                Err(RecvTimeoutError::Disconnected) => Ok(0),
            },
        }
    }
}

fn pump(mut raw: impl Read + 'static, chunks: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut magic = Vec::new();
    raw.by_ref().take(size_of::<Magic>() as u64).read_to_end(&mut magic)?;
    let compression = magic.first_chunk().copied().and_then(Compression::recognise);
    let raw = BufReader::with_capacity(CHUNK, io::Cursor::new(magic).chain(raw));
    let mut plain: Box<dyn Read> = match compression {
        Some(Compression::Gzip) => Box::new(MultiGzDecoder::new(raw)),
        Some(Compression::Zstd) => Box::new(ZstdDecoder::new(raw)),
        None => Box::new(raw),
    };
    let mut buffer = vec![0; CHUNK];
    loop {
        match plain.read(&mut buffer) {
            Ok(length) if length > 0 && chunks.send(Ok(buffer[..length].to_vec())).is_ok() => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            ended => return ended.map(drop),
        }
    }
}

/// Adds what is read to a progress counter.
pub(super) struct Counted<R> {
    inner: R,
    done: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.done.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

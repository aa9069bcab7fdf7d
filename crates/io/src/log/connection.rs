//! An open log target, which is only ever left with whole lines.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::time::Duration;

use nix::poll::PollFlags;

use super::delivery::Delivery;
use super::redis::RedisClient;
use super::target::LogTarget;
use crate::error::shown;
use crate::socket;

/// A longer run without a newline is not one of our events, and is not ours to remove.
const LONGEST_LINE: u64 = 1 << 20;

pub(super) enum Connection {
    Lines(LineWriter),
    Redis(RedisClient),
}

impl Connection {
    pub(super) fn open(target: &LogTarget, delivery: &Delivery) -> io::Result<Self> {
        match target.redis_address() {
            Some(address) => RedisClient::connect(address, &delivery.redis).map(Self::Redis),
            None => LineWriter::open(target, delivery).map(Self::Lines),
        }
    }

    /// Opens `target` again, and first makes a file's folder if that has been deleted.
    pub(super) fn reopen(target: &LogTarget, delivery: &Delivery) -> io::Result<Self> {
        if let LogTarget::File(path) = target
            && let Some(folder) = delivery.path(path)?.parent()
        {
            std::fs::create_dir_all(folder)?;
        }
        Self::open(target, &Delivery { append: true, ..delivery.clone() })
    }

    /// Whether this is a file that has lost its last name. Writes to it still succeed, and nobody can read them.
    pub(super) fn is_deleted(&self) -> bool {
        matches!(self, Self::Lines(it) if it.is_file && it.out.metadata().is_ok_and(|file| file.nlink() == 0))
    }

    /// Writes `lines` and removes from its front the lines that were written whole, also on failure.
    pub(super) fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        match self {
            Self::Lines(it) => it.write(lines),
            Self::Redis(it) => it.write(lines),
        }
    }
}

pub(super) struct LineWriter {
    out: File,
    /// Whether `out` is a regular file, from which a partial line can be removed.
    is_file: bool,
    /// If each line is a message of its own, what goes before it.
    message_prefix: Option<String>,
}

impl LineWriter {
    fn open(target: &LogTarget, delivery: &Delivery) -> io::Result<Self> {
        let stream = |out, is_file| Self { out, is_file, message_prefix: None };
        Ok(match target {
            LogTarget::File(path) => {
                let path = &delivery.path(path)?;
                if let Some(folder) = path.parent().filter(|_| delivery.dated) {
                    std::fs::create_dir_all(folder)?;
                }
                let file = OpenOptions::new().create(true).append(true).open(path)?;
                let is_file = file.metadata()?.is_file();
                if is_file {
                    if !delivery.append {
                        file.set_len(0)?;
                    }
                    if let Some(mode) = delivery.file_mode {
                        file.set_permissions(PermissionsExt::from_mode(mode))?;
                    }
                    end_at_whole_line(&file, path)?;
                }
                stream(file, is_file)
            }
            LogTarget::Stdout => stream(io::stdout().as_fd().try_clone_to_owned()?.into(), false),
            LogTarget::Unix(path) => match connect_socket(path)? {
                (out, true) => stream(out, false),
                (out, false) => Self { out, is_file: false, message_prefix: Some(String::new()) },
            },
            LogTarget::Syslog(path) => {
                let prefix =
                    format!("<{}>{}[{}]: ", delivery.syslog_priority, delivery.syslog_identity, std::process::id());
                Self { out: connect_socket(path)?.0, is_file: false, message_prefix: Some(prefix) }
            }
        })
    }

    fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        if let Some(prefix) = &self.message_prefix {
            for line in lines.split_inclusive(|&byte| byte == b'\n') {
                self.out.write_all(&[prefix.as_bytes(), line].concat())?;
                *lines = &lines[line.len()..];
            }
            return Ok(());
        }
        let mut done = 0;
        let mut result = Ok(());
        while done < lines.len() && result.is_ok() {
            match self.out.write(&lines[done..]) {
                Ok(0) => result = Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => done += written,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Standard output may have been left non-blocking by whoever shares it.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    result = socket::wait(&self.out, PollFlags::POLLOUT, Duration::MAX).map(drop);
                }
                Err(error) => result = Err(error),
            }
        }
        let whole = memchr::memrchr(b'\n', &lines[..done]).map_or(0, |newline| newline + 1);
        if whole < done && self.is_file {
            self.out.set_len(self.out.metadata()?.len().saturating_sub((done - whole) as u64))?;
        }
        *lines = &lines[whole..];
        result
    }
}

/// Connects to either kind of socket, and says whether it is a stream.
fn connect_socket(path: &Path) -> io::Result<(File, bool)> {
    match UnixStream::connect(path) {
        Err(error) if error.raw_os_error() == Some(libc::EPROTOTYPE) => {
            let socket = UnixDatagram::unbound()?;
            socket.connect(path)?;
            Ok((OwnedFd::from(socket).into(), false))
        }
        stream => Ok((OwnedFd::from(stream?).into(), true)),
    }
}

/// Removes the unfinished line that a killed writer leaves, so that the next line does not join it.
fn end_at_whole_line(mut file: &File, path: &Path) -> io::Result<()> {
    // A log that may be written but not read cannot be examined.
    let Ok(reader) = File::open(path) else { return Ok(()) };
    let length = file.metadata()?.len();
    let start = length.saturating_sub(LONGEST_LINE);
    let mut tail = vec![0; (length - start) as usize];
    reader.read_exact_at(&mut tail, start)?;
    let end = match memchr::memrchr(b'\n', &tail) {
        Some(newline) => start + newline as u64 + 1,
        None if start == 0 => 0,
        None => return file.write_all(b"\n"),
    };
    if end < length {
        tracing::warn!("{}: removed an unfinished last line of {} bytes", shown(path), length - end);
        file.set_len(end)?;
    }
    Ok(())
}

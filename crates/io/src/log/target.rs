//! Where event lines go.

use std::fmt;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use nix::poll::PollFlags;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, shown};
use crate::socket;

/// A longer run without a newline is not one of our events, and is not ours to remove.
const LONGEST_LINE: u64 = 1 << 20;
const SYSLOG_SOCKET: &str = "/dev/log";
/// Facility local5 and severity info, which is where Suricata's events go by default.
const SYSLOG_PRIORITY: u8 = 21 * 8 + 6;

/// Where an [`EventLog`](super::EventLog) writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum LogTarget {
    /// A file, appended to. Written as its path.
    File(PathBuf),
    /// Standard output. Written `-`.
    Stdout,
    /// A Unix socket, stream or datagram, on which another program listens. Written `unix:PATH`.
    Unix(PathBuf),
    /// The system log's socket. Written `syslog`, or `syslog:PATH` if it is not `/dev/log`.
    Syslog(PathBuf),
}

impl FromStr for LogTarget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match (text, text.split_once(':')) {
            ("" | "unix:" | "syslog:", _) => {
                return Err(Error::Invalid(format!("the log target {text:?} lacks a path")));
            }
            ("-" | "stdout", _) => Self::Stdout,
            ("syslog", _) => Self::Syslog(SYSLOG_SOCKET.into()),
            (_, Some(("syslog", path))) => Self::Syslog(path.into()),
            (_, Some(("unix", path))) => Self::Unix(path.into()),
            _ => Self::File(text.into()),
        })
    }
}

impl fmt::Display for LogTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.write_str(&shown(path)),
            Self::Stdout => f.write_str("stdout"),
            Self::Unix(path) => write!(f, "unix:{}", shown(path)),
            Self::Syslog(path) if path == Path::new(SYSLOG_SOCKET) => f.write_str("syslog"),
            Self::Syslog(path) => write!(f, "syslog:{}", shown(path)),
        }
    }
}

impl TryFrom<String> for LogTarget {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<LogTarget> for String {
    fn from(target: LogTarget) -> Self {
        target.to_string()
    }
}

impl LogTarget {
    /// Whether another program is at the far end, and may come and go.
    pub(super) fn is_socket(&self) -> bool {
        matches!(self, Self::Unix(_) | Self::Syslog(_))
    }

    pub(super) fn connect(&self) -> io::Result<Connection> {
        let plain = |out, is_file| Connection { out, is_file, message_prefix: None };
        Ok(match self {
            Self::File(path) => {
                let file = OpenOptions::new().create(true).append(true).open(path)?;
                let is_file = file.metadata()?.is_file();
                if is_file {
                    end_at_whole_line(&file, path)?;
                }
                plain(file, is_file)
            }
            Self::Stdout => plain(io::stdout().as_fd().try_clone_to_owned()?.into(), false),
            Self::Unix(path) => match connect_socket(path)? {
                (out, true) => plain(out, false),
                (out, false) => Connection { out, is_file: false, message_prefix: Some(String::new()) },
            },
            Self::Syslog(path) => {
                let prefix = format!("<{SYSLOG_PRIORITY}>weir[{}]: ", std::process::id());
                Connection { out: connect_socket(path)?.0, is_file: false, message_prefix: Some(prefix) }
            }
        })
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

/// An open target.
pub(super) struct Connection {
    out: File,
    is_file: bool,
    /// If each line is a message of its own, what goes before it.
    message_prefix: Option<String>,
}

impl Connection {
    /// Writes `lines` and removes from its front the lines that were written whole, also on failure.
    pub(super) fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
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

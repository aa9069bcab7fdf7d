//! The crate's error type.

use std::fmt::Display;
use std::io;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that displays as one line, naming the file or interface and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused something.
    #[error("{what}: {cause}")]
    System {
        /// What was being done, and to what.
        what: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// The process lacks a capability.
    #[error("{what}: permission denied; this needs root or the {capability} capability")]
    Privilege {
        /// What was being done, and to what.
        what: String,
        /// The capability's name, such as `CAP_NET_RAW`.
        capability: &'static str,
    },
    /// No interface has this name.
    #[error("no such interface: {}", .0.escape_debug())]
    NoInterface(String),
    /// A file begins like no capture format.
    #[error("{0}: not a pcap or pcapng capture")]
    NotCapture(String),
    /// A capture cannot be read past some point.
    #[error("{file}: damaged at byte {offset}: {reason}")]
    Damaged {
        /// The file's name.
        file: String,
        /// Where the bad record starts, counted after decompression.
        offset: u64,
        /// What is wrong with it.
        reason: String,
    },
    /// A setting or an argument cannot be used. Programs report this as bad usage.
    #[error("{0}")]
    Invalid(String),
}

/// Turns a system error into an [`Error`] that says what was being done.
pub(crate) trait Context<T> {
    fn context(self, what: impl Display) -> Result<T>;

    /// As `context`, naming `capability` if permission was the problem.
    fn needs(self, capability: &'static str, what: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| Error::System { what: what.to_string(), cause: cause.into() })
    }

    fn needs(self, capability: &'static str, what: impl Display) -> Result<T> {
        self.context(what).map_err(|error| match error {
            Error::System { what, cause } if cause.kind() == io::ErrorKind::PermissionDenied => {
                Error::Privilege { what, capability }
            }
            other => other,
        })
    }
}

/// Says which ring failed. A bad name or size is bad usage.
pub(crate) fn ring_context<T>(result: io::Result<T>, verb: &str, name: &str) -> Result<T> {
    let what = || format!("cannot {verb} ring:{}", name.escape_debug());
    match result {
        Ok(value) => Ok(value),
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            Err(Error::Invalid(format!("{}: {error}", what())))
        }
        failed => failed.context(what()),
    }
}

/// A path as it appears in messages. Files in a folder are named by others, so control characters are escaped.
pub(crate) fn shown(path: &std::path::Path) -> String {
    weir_packet::text::Printable(&path.to_string_lossy()).to_string()
}

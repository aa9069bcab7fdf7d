//! What can go wrong.

use std::fmt;
use std::path::Path;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that displays as one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot be used.
    #[error(transparent)]
    Config(#[from] weir_engine::ConfigError),
    /// A run failed, or was refused.
    #[error(transparent)]
    Engine(#[from] weir_engine::Error),
    /// A stop was requested.
    #[error("stopped before the measurements were done")]
    Stopped,
}

impl Error {
    /// Whether the user has to ask for something else, rather than mend the machine or the input.
    pub fn is_bad_config(&self) -> bool {
        match self {
            Self::Config(_) => true,
            Self::Engine(error) => error.is_bad_config(),
            Self::Stopped => false,
        }
    }

    pub(crate) fn failed(message: impl fmt::Display) -> Self {
        weir_engine::Error::Failed(message.to_string()).into()
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        weir_engine::Error::Refused(message.to_string()).into()
    }

    /// For `map_err`: says that `action`, such as "write", failed on `path`.
    pub(crate) fn cannot<'a>(action: &'a str, path: &'a Path) -> impl Fn(std::io::Error) -> Self + 'a {
        move |error| Self::failed(format_args!("cannot {action} {}: {error}", path.display()))
    }

    pub(crate) fn if_stopped(stop: &weir_io::Stop) -> Result<()> {
        if stop.is_requested() { Err(Self::Stopped) } else { Ok(()) }
    }
}

impl From<weir_io::Error> for Error {
    fn from(error: weir_io::Error) -> Self {
        Self::Engine(error.into())
    }
}

impl From<weir_rules::Error> for Error {
    fn from(error: weir_rules::Error) -> Self {
        Self::Engine(error.into())
    }
}

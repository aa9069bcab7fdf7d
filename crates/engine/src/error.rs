//! The crate's error type.

/// The result of anything in this crate that can fail once the config is valid.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that displays as one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A source, a sink or the system failed.
    #[error(transparent)]
    Io(#[from] weir_io::Error),
    /// The rules or their variables could not be read.
    #[error(transparent)]
    Rules(#[from] weir_rules::Error),
    /// What was asked for cannot be done.
    #[error("{0}")]
    Refused(String),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Whether the user has to ask for something else, rather than mend the machine or the input.
    pub fn is_bad_config(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Io(weir_io::Error::Invalid(_)))
    }
}

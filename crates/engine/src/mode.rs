//! The two ways to run: to an end, or for good.

/// What a run does about a sink that fails, as on a full disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// It ends with the error.
    Job,
    /// It counts that sensor as down, goes on, and tries again. It also keeps the capture files of earlier runs.
    Service,
}

//! Settings for live capture.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// How interfaces are captured from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CaptureConfig {
    /// Which code reads the interface.
    pub backend: Backend,
    /// The kernel's buffer, for each input and capture thread: 1 MiB to 1 GiB.
    pub ring_size: ByteSize,
    /// The longest that the kernel gathers frames before it hands them over: 1 ms to 1 s.
    #[serde(with = "humantime_serde")]
    pub batch_timeout: Duration,
    /// Whether to take frames addressed to other machines.
    pub promiscuous: bool,
    /// Whether to take what this machine sends too. What Weir's own sinks send is never taken.
    pub direction: Direction,
}

/// The code that reads an interface.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// A `TPACKET_V3` ring, read in place. libpcap takes over on interfaces that are neither Ethernet nor raw IP.
    #[default]
    AfPacket,
    /// libpcap, at the cost of a copy.
    Libpcap,
}

/// Which of an interface's frames are captured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    /// Received and sent.
    #[default]
    Both,
    /// Received only, as on joined ports, where each frame leaves again.
    In,
}

impl Default for CaptureConfig {
    fn default() -> Self {
        Self {
            backend: Backend::default(),
            ring_size: ByteSize::mib(64),
            batch_timeout: Duration::from_millis(8),
            promiscuous: true,
            direction: Direction::default(),
        }
    }
}

impl CaptureConfig {
    /// Checks that each value is in its range.
    pub fn validate(&self) -> Result<()> {
        self.invalid_key().map_or(Ok(()), |(key, cause)| Err(Error::Invalid(format!("capture.{key} {cause}"))))
    }

    /// The first key whose value is out of range, and what is wrong with it.
    pub fn invalid_key(&self) -> Option<(&'static str, &'static str)> {
        if !(ByteSize::mib(1)..=ByteSize::gib(1)).contains(&self.ring_size) {
            return Some(("ring_size", "must be from 1MiB to 1GiB"));
        }
        if !(Duration::from_millis(1)..=Duration::from_secs(1)).contains(&self.batch_timeout) {
            return Some(("batch_timeout", "must be from 1ms to 1s"));
        }
        None
    }

    /// The longest that a frame stays unseen. The kernel's timer may miss a block once, and older kernels round it
    /// up to their tick, of at most 10 ms.
    pub fn longest_delay(&self) -> Duration {
        2 * self.batch_timeout + Duration::from_millis(20)
    }
}

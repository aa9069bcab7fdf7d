//! The experiments. Each turns a [`Context`] into a [`Report`].

mod balance;
mod filter;
mod fleet;
mod locality;
mod loss;
mod parallel;
mod size;

use bytesize::ByteSize;

use crate::config::LabConfig;
use crate::context::Context;
use crate::report::Report;
use crate::{Error, Result, With};

/// A question that the lab can answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Experiment {
    /// What each filter mode saves, and what it costs in findings.
    Filter,
    /// How evenly each mode spreads traffic.
    Balance,
    /// What locality buffers save.
    Locality,
    /// What more workers gain.
    Parallel,
    /// At what rate packets are lost, and what helps. It needs root.
    Loss,
    /// What a link of `lab.size.gbps` needs.
    Size,
}

impl Experiment {
    /// Every experiment.
    pub const ALL: &[Self] = &[Self::Filter, Self::Balance, Self::Locality, Self::Parallel, Self::Loss, Self::Size];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Balance => "balance",
            Self::Locality => "locality",
            Self::Parallel => "parallel",
            Self::Loss => "loss",
            Self::Size => "size",
        }
    }

    /// What it measures, in one line.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Filter => "Packets removed and sensor CPU saved, for each filter mode",
            Self::Balance => "The busiest sensor against its fair share, for each mode and size of fleet",
            Self::Locality => "Sensor CPU and run length, by locality policy, buffers, size and sensors",
            Self::Parallel => "Speed-up by mode and workers, with many flows and with one",
            Self::Loss => "Packet loss and missed findings against offered rate, and what helps; needs root",
            Self::Size => "An estimate of the cores and sensors that a link of --gbps needs",
        }
    }

    /// As much as keeps it to a few minutes with a rule set like Emerging Threats Open.
    pub(crate) fn default_sample(self, with: &With) -> ByteSize {
        ByteSize::mib(match (self, with) {
            (Self::Balance, _) => 2048,
            (Self::Locality, With::Weir) => 256,
            (Self::Locality, With::Suricata { .. }) => 64,
            (_, With::Weir) => 512,
            (_, With::Suricata { .. }) => 256,
        })
    }

    /// Fails now if it would fail later.
    pub(crate) fn check(self, lab: &LabConfig) -> Result<()> {
        match self {
            Self::Size if lab.size.gbps.is_none() => Err(Error::refused("give the link's rate with --gbps")),
            Self::Loss => Ok(weir_io::net::Namespace::new().map(drop)?),
            _ => Ok(()),
        }
    }

    pub(crate) fn run(self, cx: &Context<'_>) -> Result<Report> {
        match self {
            Self::Filter => filter::run(cx),
            Self::Balance => balance::run(cx),
            Self::Locality => locality::run(cx),
            Self::Parallel => parallel::run(cx),
            Self::Loss => loss::run(cx),
            Self::Size => size::run(cx),
        }
    }
}

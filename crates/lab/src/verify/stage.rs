//! The parts of the splitter on which a lost finding can be blamed.

use std::fmt;

use weir_splitter::{FilterMode, LocalityPolicy, Profile};

/// A part of the splitter that can be blamed. They are switched on in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Spreading flows over several sensors.
    Balance,
    /// Removing mirrored copies.
    Dedup,
    /// Removing tags and tunnels.
    Strip,
    /// The early filter.
    Filter,
    /// Shunting.
    Shunt,
    /// Locality buffers.
    Locality,
}

impl Stage {
    pub(super) const ALL: [Self; 6] =
        [Self::Balance, Self::Dedup, Self::Strip, Self::Filter, Self::Shunt, Self::Locality];

    /// The settings of `all` for this stage and those before it, with the later ones off.
    pub(super) fn up_to(self, all: &weir_splitter::Config) -> weir_splitter::Config {
        let (mut config, off) = (all.clone(), Profile::Recorder.config());
        config.filter.dedup &= self >= Self::Dedup;
        if self < Self::Strip {
            config.strip = off.strip;
        }
        if self < Self::Filter {
            config.filter.mode = FilterMode::Off;
        }
        if self < Self::Shunt || !(all.shunt.encrypted || all.shunt.after.is_some() || all.shunt.bpf.is_some()) {
            config.shunt = off.shunt;
        }
        if self < Self::Locality {
            config.locality.policy = LocalityPolicy::Off;
        }
        config.shunt.log = false;
        config
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

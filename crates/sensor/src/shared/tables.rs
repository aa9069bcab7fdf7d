//! The tables that every worker of every bundled sensor shares. A reload keeps them.

use weir_packet::Address;
use weir_protocols::Expectation;

use super::expiring::Table;
use crate::config::{Config, DetectConfig};
use crate::detector::{Name, RuleKey};
use crate::tag::Tag;

/// The most that an announced flow takes, which is mostly its file name.
const EXPECTATION_MEMORY: u64 = 4300;
/// The fraction of `flow.memory` that announced flows may take.
const EXPECTATION_SHARE: u64 = 8;
/// However little that is, there is room for this many.
const MIN_EXPECTATIONS: usize = 256;

/// One host, twice, or a pair.
pub(super) type Hosts = [Address; 2];

/// Thresholds, host bits, tagged hosts and announced flows.
pub struct Shared {
    /// By rule, which of its thresholds, hosts and flow.
    pub(super) counts: Table<(RuleKey, usize, Hosts, u64), u32>,
    pub(super) bits: Table<(Name, Hosts), ()>,
    pub(super) tags: Table<Address, Tag>,
    pub(super) expectations: Table<(Hosts, u16), Expectation>,
}

impl Shared {
    /// Empty tables.
    pub fn new(config: &DetectConfig) -> Shared {
        Shared {
            counts: Table::new(config.host_entries),
            bits: Table::new(config.host_entries),
            tags: Table::new(config.host_entries),
            expectations: Table::new(config.host_entries),
        }
    }

    /// Empty tables, in which announced flows are also held to a share of `flow.memory`.
    pub fn for_config(config: &Config) -> Shared {
        let fitting = (config.flow.memory.0 / EXPECTATION_SHARE / EXPECTATION_MEMORY) as usize;
        let expectations = Table::new(config.detect.host_entries.min(fitting.max(MIN_EXPECTATIONS)));
        Shared { expectations, ..Shared::new(&config.detect) }
    }

    /// How many live entries its tables have dropped to stay under their cap.
    pub fn evicted(&self) -> u64 {
        self.counts.evicted() + self.bits.evicted() + self.tags.evicted() + self.expectations.evicted()
    }
}

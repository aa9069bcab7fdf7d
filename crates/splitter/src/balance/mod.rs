//! Choosing a new flow's sensor: hash, then bucket, then member; or the least loaded member.

mod buckets;
mod hash;

use buckets::Buckets;
use hash::FlowHash;
use weir_packet::FlowKey;
use weir_rules::AddressSet;

use crate::flows::{NO_SLOT, Slot};
use crate::{BalanceConfig, BalanceMode};

/// The packets that a new flow is charged in advance, so that flows which start together do not all pick one sensor,
/// and the seconds after which half of that is refunded.
const FLOW_DEPOSIT: f64 = 4.0;
const DEPOSIT_HALF_LIFE: f64 = 0.1;
/// The seconds after which half of a sensor's load is forgotten.
const LOAD_HALF_LIFE: f64 = 10.0;

/// One sensor of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// What decides its buckets. Splitters with the same names and weights agree, in whatever order they list them.
    pub name: String,
    /// Its share of new flows, against the other members'. With 0 it is as if draining.
    pub weight: u32,
    /// Which flows it takes.
    pub state: MemberState,
}

impl Member {
    /// A member that is up, with weight 1.
    pub fn new(name: impl Into<String>) -> Member {
        Member { name: name.into(), weight: 1, state: MemberState::Up }
    }
}

/// Which flows a member takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    /// Its share of new ones.
    Up,
    /// Only those that it has, unless no member is up.
    Draining,
    /// None: its flows move to the others.
    Down,
}

pub(crate) struct Balancer {
    mode: BalanceMode,
    hash: FlowHash,
    buckets: Buckets,
    /// By slot: whether flows may stay.
    alive: Vec<bool>,
    /// The members that take new flows, with their weights.
    open: Vec<(Slot, f64)>,
    /// By slot: recent packets, and the deposits of recent flows.
    loads: Vec<f64>,
    deposits: Vec<f64>,
}

impl Balancer {
    pub(crate) fn new(config: &BalanceConfig) -> Balancer {
        Balancer {
            mode: config.mode,
            hash: FlowHash::new(config, None),
            buckets: Buckets::new(std::iter::empty()),
            alive: Vec::new(),
            open: Vec::new(),
            loads: Vec::new(),
            deposits: Vec::new(),
        }
    }

    pub(crate) fn configure(&mut self, config: &BalanceConfig, home_net: Option<AddressSet>) {
        self.mode = config.mode;
        self.hash = FlowHash::new(config, home_net);
    }

    pub(crate) fn set_members(&mut self, members: &[Member]) {
        let up = |member: &Member| member.state == MemberState::Up && member.weight > 0;
        let any_up = members.iter().any(up);
        let open = (0..)
            .zip(members)
            .filter(|(_, member)| if any_up { up(member) } else { member.state != MemberState::Down });
        self.buckets = Buckets::new(open.clone());
        // A newcomer starts level with the others. From nothing, it would get every new flow until it had caught up.
        let level = self.least_loaded().map_or(0.0, |(_, load)| load);
        self.loads.resize(members.len().max(self.loads.len()), 0.0);
        self.deposits.resize(self.loads.len(), 0.0);
        let open: Vec<_> = open.map(|(slot, member)| (slot, f64::from(member.weight.max(1)))).collect();
        for &(slot, weight) in &open {
            let load = &mut self.loads[usize::from(slot)];
            *load = load.max(level * weight);
        }
        self.open = open;
        self.alive = members.iter().map(|member| member.state != MemberState::Down).collect();
    }

    /// Whether a flow on `slot` stays there.
    #[inline]
    pub(crate) fn is_alive(&self, slot: Slot) -> bool {
        self.alive.get(usize::from(slot)).is_some_and(|alive| *alive)
    }

    /// Whether there is more than one sensor that a packet could belong to.
    pub(crate) fn has_choice(&self) -> bool {
        self.alive.iter().filter(|alive| **alive).nth(1).is_some()
    }

    /// The sensor for a flow that will be remembered.
    pub(crate) fn place(&mut self, key: &FlowKey) -> Slot {
        if self.mode == BalanceMode::Hash {
            return self.by_hash(key);
        }
        let Some((slot, _)) = self.least_loaded() else { return NO_SLOT };
        self.deposits[usize::from(slot)] += FLOW_DEPOSIT;
        slot
    }

    /// The sensor that `key` hashes to.
    pub(crate) fn by_hash(&mut self, key: &FlowKey) -> Slot {
        self.buckets.owner(self.hash.of(key))
    }

    /// The sensor for a frame that is not IP, by its two MAC addresses if it has them.
    pub(crate) fn by_link(&mut self, macs: &[u8]) -> Slot {
        self.buckets.owner(self.hash.of_macs(macs))
    }

    fn least_loaded(&self) -> Option<(Slot, f64)> {
        let load = |slot: usize| self.loads[slot] + self.deposits[slot];
        let loads = self.open.iter().map(|&(slot, weight)| (slot, load(slot.into()) / weight));
        loads.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Charges `slot` for a packet.
    #[inline]
    pub(crate) fn charge(&mut self, slot: Slot) {
        self.loads[usize::from(slot)] += 1.0;
    }

    /// Forgets as much load as `seconds` do.
    pub(crate) fn decay(&mut self, seconds: f64) {
        for (values, half_life) in [(&mut self.loads, LOAD_HALF_LIFE), (&mut self.deposits, DEPOSIT_HALF_LIFE)] {
            let kept = (-seconds / half_life).exp2();
            values.iter_mut().for_each(|value| *value *= kept);
        }
    }
}

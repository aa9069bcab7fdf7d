//! A new flow's sensor: that of a flow which it is related to; or by hash, then bucket, then member; or the least loaded.

use weir_packet::{FlowKey, Packet, Side, Time};
use weir_rules::{AddressSet, HeaderRules};

use super::buckets::Buckets;
use super::ftp::CONTROL_PORT;
use super::hash::FlowHash;
use super::member::{Member, MemberState};
use super::related::RelatedFlows;
use crate::config::{BalanceConfig, BalanceKey, BalanceMode};
use crate::cue::{Cue, data_port};
use crate::flow::{NO_SLOT, Slot};

/// The packets that a new flow is charged in advance, so that flows which start together do not all pick one sensor,
/// and the seconds after which half of that is refunded.
const FLOW_DEPOSIT: f64 = 4.0;
const DEPOSIT_HALF_LIFE: f64 = 0.1;
/// The seconds after which half of a sensor's load is forgotten.
const LOAD_HALF_LIFE: f64 = 10.0;

/// A sensor is given the tracked hosts that hash to it until its load is this many times its share, and this many
/// packets more.
const MAX_HASHED_LOAD: (f64, f64) = (1.01, 2000.0);
/// A sensor is given flows that a rule only might match until its load is this many times its share, and this many
/// packets more. Otherwise one address that hides a whole network, as a NAT gateway's does, would swamp it.
const MAX_STEERED_LOAD: (f64, f64) = (1.25, 20_000.0);

/// The packet with which a flow comes to need a sensor.
pub(crate) struct Opening<'a> {
    pub(crate) key: FlowKey,
    /// The side that is taken to have opened the flow.
    pub(crate) client: Side,
    pub(crate) packet: &'a Packet<'a>,
}

pub(crate) struct Balancer {
    pub(crate) related: RelatedFlows,
    /// Whether FTP sessions are followed even with one sensor.
    pub(crate) follows_ftp: bool,
    /// The SYN-ACKs whose SYN was seen, less those whose SYN was not.
    two_way_lead: i8,
    /// Whether flows are steered by the hosts that rules track. The other keys and modes promise something else.
    steers: bool,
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
            related: RelatedFlows::default(),
            follows_ftp: false,
            two_way_lead: 0,
            steers: steers(config),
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
        self.steers = steers(config);
        self.hash = FlowHash::new(config, home_net);
    }

    pub(crate) fn set_members(&mut self, members: &[Member]) {
        let up = |member: &Member| member.state == MemberState::Up && member.weight > 0;
        let any_up = members.iter().any(up);
        let open = (0..)
            .zip(members)
            .filter(|(_, member)| if any_up { up(member) } else { member.state != MemberState::Down });
        let mut before = std::mem::replace(&mut self.buckets, Buckets::new(open.clone()));
        self.related.hosts.free(|bucket| before.owner(bucket) != self.buckets.owner(bucket));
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

    /// The sensor for a flow that will be remembered. `uncharged` are the packets of each since the last call.
    pub(crate) fn place(&mut self, opening: &Opening<'_>, rules: &HeaderRules, uncharged: &mut [u64]) -> Slot {
        if self.has_choice()
            && let Some(slot) = self.by_relation(opening, rules, uncharged)
        {
            return slot;
        }
        if self.mode == BalanceMode::Hash {
            return self.by_hash(&opening.key);
        }
        self.charge(uncharged);
        let Some((slot, _)) = self.least_loaded() else { return NO_SLOT };
        self.deposits[usize::from(slot)] += FLOW_DEPOSIT;
        slot
    }

    /// The sensor that has the flows which this one must meet, if there are any.
    fn by_relation(&mut self, opening: &Opening<'_>, rules: &HeaderRules, uncharged: &mut [u64]) -> Option<Slot> {
        let Opening { key, client, packet } = *opening;
        if let Some(slot) = self.related.ftp.sensor_of(&key, packet.time()).filter(|&slot| self.is_alive(slot)) {
            return Some(slot);
        }
        let affinity = self.steers.then(|| rules.affinity(&key, client, packet))??;
        let bucket = self.hash.of_hosts(affinity.hosts());
        let hashed = self.buckets.owner(bucket);
        // Another splitter has the other direction, and can agree only with a hash.
        if self.two_way_lead < 0 {
            return Some(hashed);
        }
        self.charge(uncharged);
        let choose = || match self.is_above(hashed, MAX_HASHED_LOAD) {
            true => self.least_loaded().map_or(hashed, |(slot, _)| slot),
            false => hashed,
        };
        let is_open = |slot| self.open.binary_search_by_key(&slot, |open| open.0).is_ok();
        let slot = self.related.hosts.sensor(bucket, packet.time(), is_open, choose);
        (affinity.is_evident() || !self.is_above(slot, MAX_STEERED_LOAD)).then_some(slot)
    }

    /// Takes note of a SYN-ACK, and of whether the SYN that it answers was seen.
    pub(crate) fn handle_answer(&mut self, saw_syn: bool) {
        self.two_way_lead = self.two_way_lead.saturating_add(if saw_syn { 1 } else { -1 });
    }

    /// Whether a sensor's load is more than `factor` times its share and `packets` more.
    fn is_above(&self, slot: Slot, (factor, packets): (f64, f64)) -> bool {
        let (mut load, mut weight, mut all_load, mut all_weight) = (0.0, 0.0, 0.0, 0.0);
        for &(open, open_weight) in &self.open {
            all_load += self.loads[usize::from(open)];
            all_weight += open_weight;
            if open == slot {
                load = self.loads[usize::from(open)];
                weight = open_weight;
            }
        }
        load > all_load * weight / all_weight * factor + packets
    }

    /// Takes note of an FTP command or reply in the flow `key`, whose sensor is in `slot`.
    pub(crate) fn handle_ftp(&self, cue: Cue, key: &FlowKey, slot: Slot, payload: &[u8], now: Time) {
        match cue {
            _ if !self.has_choice() && !self.follows_ftp => {}
            Cue::DataChannel => self.related.ftp.learn(key, data_port(payload), slot, now),
            Cue::Login if key.ports.contains(&CONTROL_PORT) => self.related.ftp.learn(key, None, slot, now),
            _ => {}
        }
    }

    /// Whether a new flow may be the data channel of an FTP session.
    pub(crate) fn may_be_ftp_data(&self, key: &FlowKey, now: Time) -> bool {
        !key.ports.contains(&CONTROL_PORT) && self.related.ftp.sensor_of(key, now).is_some()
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

    /// Charges each slot for its `uncharged` packets.
    pub(crate) fn charge(&mut self, uncharged: &mut [u64]) {
        for (load, packets) in self.loads.iter_mut().zip(uncharged) {
            *load += std::mem::take(packets) as f64;
        }
    }

    /// Forgets as much load as `seconds` do.
    pub(crate) fn decay(&mut self, seconds: f64) {
        for (values, half_life) in [(&mut self.loads, LOAD_HALF_LIFE), (&mut self.deposits, DEPOSIT_HALF_LIFE)] {
            let kept = (-seconds / half_life).exp2();
            for value in values {
                *value *= kept;
            }
        }
    }
}

fn steers(config: &BalanceConfig) -> bool {
    config.mode == BalanceMode::Hash && config.key == BalanceKey::FiveTuple
}

//! The order in which a worker takes a job's steps.
//!
//! The rules for all protocols together outgrow a core's cache, so in the order of arrival nearly every packet finds its
//! tables cold. Steps are therefore grouped by service, and then by flow. Only unrelated steps overtake each other: two
//! that share a host keep their order, which is all that host bits, thresholds by host and announced flows can tell.

use weir_packet::{CACHE_LINE, FlowKey, Time};

use crate::shared::StepOrder;

/// No step overtakes one that came more than so many nanoseconds before it.
const SPAN: u64 = 100_000_000;
/// Hosts that share a slot are taken for one, which only keeps more steps in order.
const HOST_BITS: u32 = 13;
const SERVICE_BITS: u32 = 8;
const FLOW_BITS: u32 = 7;

/// A step's place: lower ranks go first, and equal ones in the order of arrival.
pub(super) type Rank = u32;

pub(super) struct Ranks {
    /// The rank of each host's latest step.
    hosts: Box<[Rank; 1 << HOST_BITS]>,
    /// The lowest rank of the present span, and when that began.
    base: Rank,
    began: Time,
}

#[inline]
fn mix(value: u64, bits: u32) -> u32 {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as u32
}

/// The hashes of a flow's key that choose its worker and rank its steps. They are made once for each flow.
#[derive(Clone, Copy)]
pub(super) struct KeyHashes {
    pub(super) hosts: [u16; 2],
    /// Of its hosts and its ports.
    pub(super) whole: u16,
    /// Its service, above its pair of hosts.
    group: u16,
}

impl KeyHashes {
    pub(super) fn of(key: &FlowKey) -> KeyHashes {
        let (hosts, [low, high]) = (key.addresses.map(StepOrder::hash), key.ports);
        let service = u32::from(key.protocol & 1) << SERVICE_BITS | mix(low.min(high).into(), SERVICE_BITS);
        let pair = mix((slot(hosts[0]) ^ slot(hosts[1])) as u64, FLOW_BITS);
        let whole = [hosts[0], hosts[1], low, high].into_iter().fold(0, |all, part| all << 16 | u64::from(part));
        KeyHashes { hosts, whole: mix(whole, u16::BITS) as u16, group: (service << FLOW_BITS | pair) as u16 }
    }
}

#[inline]
fn slot(host: u16) -> usize {
    usize::from(host >> (u16::BITS - HOST_BITS))
}

impl Default for Ranks {
    fn default() -> Self {
        Ranks { hosts: Box::new([0; 1 << HOST_BITS]), base: 0, began: Time::ZERO }
    }
}

impl Ranks {
    const PER_SPAN: Rank = 2 << (SERVICE_BITS + FLOW_BITS);

    /// Forgets the steps so far, which must all have been dealt out. About so many `packets` follow.
    pub(super) fn begin_round(&mut self, packets: usize) {
        // The last round's work has pushed the table out of the cache, and it comes back quicker in order.
        if packets * CACHE_LINE > size_of_val(&*self.hosts) {
            weir_matcher::prefetch(&*self.hosts);
        }
        if self.base > Rank::MAX / 2 {
            *self = Ranks::default();
        }
        self.base += Ranks::PER_SPAN;
    }

    #[inline]
    pub(super) fn pass_time(&mut self, now: Time) {
        if now.as_nanos().abs_diff(self.began.as_nanos()) > SPAN {
            self.base = self.base.saturating_add(Ranks::PER_SPAN);
            self.began = now;
        }
    }

    /// The rank of the next step, which is about the flow with these hashes.
    #[inline]
    pub(super) fn next(&mut self, flow: &KeyHashes) -> Rank {
        let hosts = [slot(flow.hosts[0]), slot(flow.hosts[1])];
        let rank = self.base.saturating_add(flow.group.into()).max(self.hosts[hosts[0]]).max(self.hosts[hosts[1]]);
        for host in hosts {
            self.hosts[host] = rank;
        }
        rank
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use weir_packet::Address;

    use super::*;

    #[test]
    fn steps_overtake_only_unrelated_steps_of_about_their_time() {
        let (mut rng, mut ranks) = (fastrand::Rng::with_seed(1), Ranks::default());
        let mut overtaken = 0;
        for _ in 0..4 {
            ranks.begin_round(0);
            let mut steps: Vec<(FlowKey, Time, Rank)> = Vec::new();
            for millis in 0..500 {
                let addresses = [(); 2].map(|()| Address(rng.u128(..400)));
                let key = FlowKey { addresses, ports: [rng.u16(..9), 40_000], ..FlowKey::default() };
                let now = Time::ZERO + Duration::from_millis(millis);
                ranks.pass_time(now);
                let rank = ranks.next(&KeyHashes::of(&key));
                for (earlier, then, _) in steps.iter().filter(|step| step.2 > rank) {
                    assert!(now - *then <= Duration::from_nanos(SPAN));
                    assert!(!earlier.addresses.iter().any(|host| addresses.contains(host)));
                    overtaken += 1;
                }
                steps.push((key, now, rank));
            }
            ranks.base = Rank::MAX - 1;
        }
        assert!(overtaken > 10_000, "{overtaken}");
    }
}

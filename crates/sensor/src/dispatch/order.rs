//! The order in which a worker takes a job's steps.
//!
//! The rules for all protocols together outgrow a core's cache, so in the order of arrival nearly every packet finds its
//! tables cold. Steps are therefore grouped by service, and then by flow. Only unrelated steps overtake each other: two
//! that share a host keep their order, which is all that host bits, thresholds by host and announced flows can tell.

use std::time::Duration;

use weir_packet::{Address, CACHE_LINE, FlowKey, Time};

use crate::shared::StepOrder;

/// No step overtakes one that came more than this before it.
const SPAN: Duration = Duration::from_millis(100);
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

#[inline]
fn slot(host: Address) -> usize {
    usize::from(StepOrder::hash(host) >> (u16::BITS - HOST_BITS))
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
        if now > self.began + SPAN || now + SPAN < self.began {
            self.base = self.base.saturating_add(Ranks::PER_SPAN);
            self.began = now;
        }
    }

    /// The rank of the next step, which is about the flow of `key`.
    #[inline]
    pub(super) fn next(&mut self, key: &FlowKey) -> Rank {
        let (hosts, [low, high]) = (key.addresses.map(slot), key.ports);
        let service = u32::from(key.protocol & 1) << SERVICE_BITS | mix(low.min(high).into(), SERVICE_BITS);
        let flow = mix((hosts[0] ^ hosts[1]) as u64, FLOW_BITS);
        let rank =
            self.base.saturating_add(service << FLOW_BITS | flow).max(self.hosts[hosts[0]]).max(self.hosts[hosts[1]]);
        for host in hosts {
            self.hosts[host] = rank;
        }
        rank
    }
}

#[cfg(test)]
mod tests {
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
                let rank = ranks.next(&key);
                for (earlier, then, _) in steps.iter().filter(|step| step.2 > rank) {
                    assert!(now - *then <= SPAN && !earlier.addresses.iter().any(|host| addresses.contains(host)));
                    overtaken += 1;
                }
                steps.push((key, now, rank));
            }
            ranks.base = Rank::MAX - 1;
        }
        assert!(overtaken > 10_000, "{overtaken}");
    }
}

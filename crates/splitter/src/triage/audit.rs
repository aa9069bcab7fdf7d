//! The flows that were released only as a sample, so that an alert on one shows what triage costs.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::HashSet;
use weir_packet::{FlowKey, Side, protocol};

/// The most flows that are remembered. Past it the oldest is forgotten, and an alert on that is not counted.
const MAX_FLOWS: usize = 1 << 18;
/// The most rules whose misses are counted apart. Those of others count under sid 0.
const MAX_RULES: usize = 1024;

/// Two ends, the lesser first. The ports are 0 unless it is TCP or UDP.
type Conversation = [SocketAddr; 2];

/// The audit of one group. Clones share it.
#[derive(Clone, Default)]
pub struct Audit(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The sampled flows in which the screen has found nothing.
    clear: HashSet<Conversation, ahash::RandomState>,
    oldest_first: VecDeque<Conversation>,
    /// The rules that have alerted on each of them, so that a finding counts once.
    counted: HashSet<(Conversation, u32), ahash::RandomState>,
    misses: BTreeMap<u32, u64>,
}

fn sorted([a, b]: Conversation) -> Conversation {
    [a.min(b), a.max(b)]
}

fn conversation(key: &FlowKey) -> Conversation {
    let has_ports = matches!(key.protocol, protocol::TCP | protocol::UDP);
    let end = |side| {
        let end = SocketAddr::from(key.end(side));
        SocketAddr::new(end.ip(), if has_ports { end.port() } else { 0 })
    };
    sorted([end(Side::Low), end(Side::High)])
}

impl Audit {
    /// Whether any flow is under audit.
    pub fn has_flows(&self) -> bool {
        !self.lock().clear.is_empty()
    }

    /// Takes an alert of the fleet's between two `ends`, whose ports are 0 unless it is about TCP or UDP. Answers
    /// whether it is a new miss: a finding that would have been lost had its flow not been drawn.
    pub fn handle_alert(&self, sid: u32, ends: [SocketAddr; 2]) -> bool {
        let (mut state, ends) = (self.lock(), sorted(ends));
        if state.counted.len() >= MAX_FLOWS {
            state.counted.clear();
        }
        let is_miss = state.clear.contains(&ends) && state.counted.insert((ends, sid));
        if is_miss {
            let has_room = state.misses.len() < MAX_RULES || state.misses.contains_key(&sid);
            *state.misses.entry(if has_room { sid } else { 0 }).or_default() += 1;
        }
        is_miss
    }

    /// The misses so far, by sid.
    pub fn misses(&self) -> BTreeMap<u32, u64> {
        self.lock().misses.clone()
    }

    pub(super) fn add(&self, key: &FlowKey) {
        let mut state = self.lock();
        if state.oldest_first.len() >= MAX_FLOWS
            && let Some(oldest) = state.oldest_first.pop_front()
        {
            state.clear.remove(&oldest);
        }
        state.clear.insert(conversation(key));
        state.oldest_first.push_back(conversation(key));
    }

    /// Takes note that a flow between these ends has been released for another cause.
    pub(super) fn remove(&self, key: &FlowKey) {
        self.lock().clear.remove(&conversation(key));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

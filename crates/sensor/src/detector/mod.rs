//! A rule set compiled for speed.
//!
//! Each rule becomes a [`Signature`] and gets one [`Trigger`](trigger::Trigger): the cheapest sign that it is worth
//! checking. Triggers are gathered in [`Prefilter`]s, which [`RawIndex`] arranges for packets and streams, and
//! [`BufferIndex`] for transactions.

mod buffer_index;
mod columns;
mod event_index;
mod groups;
mod ids;
mod interest;
mod prefilter;
mod raw_index;
mod signature;
mod trigger;
mod zones;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use weir_matcher::Backend;
use weir_rules::{Action, AppProto, BufferSet, Condition, Effect, Endpoints, Refusal, Rule, RuleSet};

pub(crate) use buffer_index::{BufferIndex, Engine};
pub(crate) use event_index::{BAD_CHECKSUM, EventIndex};
pub(crate) use groups::{Groups, PortGroups};
pub use ids::CompileError;
pub(crate) use ids::{RuleId, RuleKey};
pub(crate) use prefilter::{Hit, Prefilter};
pub(crate) use raw_index::{RawIndex, RawRules, Selection};
pub(crate) use signature::{Amount, Kind, Name, Search, Signature, StateChange, StateTest};
pub(crate) use trigger::MAX_LITERAL;

use crate::search::Regexes;
use crate::tuple::Tuple;
use ids::Map;
use trigger::Rarity;

static GENERATIONS: AtomicU32 = AtomicU32::new(0);

/// Compiled rules. Workers share one, and a reload makes a new one.
pub struct Detector {
    pub(crate) rules: Arc<RuleSet>,
    refusals: Vec<Refusal>,
    pub(crate) signatures: Vec<Signature>,
    pub(crate) endpoints: Vec<Endpoints>,
    pub(crate) raw: RawIndex,
    pub(crate) buffers: BufferIndex,
    pub(crate) wanted: BufferSet,
    pub(crate) events: EventIndex,
    pub(crate) frames: Map<&'static str, Vec<RuleId>>,
    pub(crate) interest: weir_protocols::Interest,
    pub(crate) stores_files: bool,
    /// The flowbits and flowints that rules write, as they spell them.
    pub(crate) names: Map<Name, String>,
    /// Tells flows that the [`RuleId`]s they hold belong to an earlier detector.
    pub(crate) generation: u32,
}

impl Detector {
    /// Compiles `rules`.
    pub fn new(rules: Arc<RuleSet>) -> Result<Detector, CompileError> {
        let mut order: Vec<usize> = (0..rules.rules().len()).collect();
        order.sort_by_cached_key(|&index| rank(&rules.rules()[index]));
        let rarity = Rarity::new(rules.rules());
        let (mut regexes, mut endpoint_ids) = (Regexes::default(), Map::default());
        let (mut signatures, mut endpoints, mut refusals) = (Vec::with_capacity(order.len()), Vec::new(), Vec::new());
        let (mut raw, mut buffers) = (raw_index::Builder::new(rules.rules()), buffer_index::Builder::default());
        let (mut events, mut frames) = (EventIndex::default(), Map::<_, Vec<_>>::default());
        for index in order {
            let rule = &rules.rules()[index];
            let ends = *endpoint_ids.entry(&rule.endpoints).or_insert_with(|| {
                endpoints.push(rule.endpoints.clone());
                endpoints.len() as u32 - 1
            });
            match Signature::new(rule, index, ends, &mut regexes) {
                Ok(signature) => {
                    let (id, trigger) = (signatures.len() as RuleId, rarity.trigger(rule));
                    match signature.kind {
                        Kind::Frame => frames
                            .entry(signature.searches.iter().find_map(|it| it.name).unwrap_or_default())
                            .or_default()
                            .push(id),
                        Kind::Header | Kind::Packet if events.add(id, rule, rules.rules()) => {}
                        Kind::Transaction
                            if !rule.searches[trigger.search].buffer.is_raw() || trigger.literal.is_none() =>
                        {
                            buffers.add(id, rule, &signature, trigger)
                        }
                        _ => raw.add(id, rule, &signature, trigger),
                    }
                    signatures.push(signature);
                }
                Err(error) => refusals.push(rule.refuse(format!("pcre: {error}"))),
            }
        }
        let backend = Backend::best();
        let (raw, buffers) = (raw.build(backend)?, buffers.build(backend)?);
        drop(endpoint_ids);
        events.of_protocols = interest::protocols_with_events(rules.rules());
        let written = rules.rules().iter().flat_map(|rule| &rule.effects).filter_map(|effect| match effect {
            Effect::Flowbit { name, .. } | Effect::Flowint { name, .. } => {
                Some((signature::name_of(name), name.to_string()))
            }
            _ => None,
        });
        Ok(Detector {
            names: written.collect(),
            interest: interest::of(rules.rules()),
            stores_files: rules.rules().iter().any(|rule| rule.extension().is_some_and(|it| it.store.is_some())),
            events,
            frames,
            wanted: signatures.iter().flat_map(Signature::buffers).collect(),
            generation: GENERATIONS.fetch_add(1, Ordering::Relaxed),
            rules,
            refusals,
            signatures,
            endpoints,
            raw,
            buffers,
        })
    }

    /// How many rules it runs.
    pub fn len(&self) -> usize {
        self.signatures.len()
    }

    /// Whether it runs no rule.
    pub fn is_empty(&self) -> bool {
        self.signatures.is_empty()
    }

    /// The rules as they were loaded.
    pub fn rule_set(&self) -> &Arc<RuleSet> {
        &self.rules
    }

    /// Whether a rule asks for a file's type, which takes libmagic.
    pub fn reads_magic(&self) -> bool {
        self.interest.files.magic.is_some()
    }

    /// The rules that parsed but that it cannot run.
    pub fn refusals(&self) -> &[Refusal] {
        &self.refusals
    }

    pub(crate) fn rules(&self) -> &[Rule] {
        self.rules.rules()
    }

    #[inline]
    pub(crate) fn signature(&self, id: RuleId) -> &Signature {
        &self.signatures[id as usize]
    }

    #[inline]
    pub(crate) fn rule(&self, signature: &Signature) -> &Rule {
        &self.rules.rules()[signature.index]
    }

    /// Calls `each` with the rules in `groups` that need no literal and that cover a flow of `tuple` and `app`.
    #[inline]
    pub(crate) fn for_each_covering(
        &self,
        groups: &Groups,
        tuple: &Tuple,
        app: Option<AppProto>,
        mut each: impl FnMut(RuleId),
    ) {
        groups.for_each(tuple, app, |prefilter| {
            prefilter.probe(&[], |hit| {
                if hit.gate.admits(&self.endpoints, tuple, app) {
                    each(hit.rule);
                }
            });
        });
    }

    /// For each signature, the literal that triggers it, if it has one, and whether that is a common one.
    pub(crate) fn triggers(&self) -> impl Iterator<Item = Option<(Vec<u8>, bool)>> {
        let rarity = Rarity::new(self.rules());
        self.signatures.iter().map(move |signature| {
            let literal = rarity.trigger(self.rule(signature)).literal?;
            Some((literal.text.bytes, !literal.is_strong))
        })
    }
}

/// Within one packet, `pass` rules come first, then those that only write state, then those that also read it.
fn rank(rule: &Rule) -> impl Ord + use<> {
    let reads = rule.conditions.iter().any(|it| !matches!(it, Condition::StreamSize { .. } | Condition::FlowAge(_)));
    let writes = rule.effects.iter().any(|effect| !matches!(effect, Effect::Tag { .. }));
    let stage = match (writes, reads) {
        (true, false) => 0,
        (true, true) => 1,
        (false, true) => 2,
        (false, false) => 3,
    };
    (rule.action == Action::Alert, stage, rule.info.priority, rule.info.sid)
}

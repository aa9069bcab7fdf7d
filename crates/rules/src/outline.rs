//! What the splitter needs to know of one rule, which may have been only partly understood.

use crate::event::Event;
use crate::model::{
    AppProto, BitOwner, Buffer, Condition, Content, Direction, Effect, Endpoints, FlowintTest, FlowintValue,
    HeaderTest, PortSet, Rule, Step, Test, Track, Transport,
};

/// What a rule counts of a flow, which the sensor can count only if it gets all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    /// Its packets, or their bytes.
    Packets,
    /// How far its sequence numbers have come.
    Stream,
}

/// What a rule asks that needs no state and no payload. The rest (flow, flowbits, unknown options) is taken to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Pattern {
    pub(crate) transport: Transport,
    pub(crate) endpoints: Endpoints,
    pub(crate) tests: Vec<HeaderTest>,
    pub(crate) event: Option<Event>,
}

/// How a rule counts or remembers across flows.
#[derive(Clone, Debug)]
pub(crate) struct Tracking {
    pub(crate) tracks: Vec<Track>,
    pub(crate) direction: Option<Direction>,
    pub(crate) apps: Vec<AppProto>,
    /// The longest string that a packet's payload must have.
    pub(crate) literal: Option<Content>,
}

#[derive(Clone, Debug)]
pub(crate) struct Outline {
    pub(crate) sid: u32,
    pub(crate) pattern: Pattern,
    pub(crate) needs_payload: bool,
    pub(crate) count: Option<Count>,
    pub(crate) tracking: Option<Tracking>,
    /// It can match only once one name of each list has been written in the flow.
    pub(crate) gates: Vec<Vec<String>>,
    /// The flowbits and flowints that it writes.
    pub(crate) writes: Vec<String>,
}

impl Outline {
    /// `None` for a rule that looks only at one flow's payload, as most do.
    pub(crate) fn of(rule: &Rule) -> Option<Outline> {
        let matters = !needs_payload(rule)
            || counts_packets(rule)
            || rule.counts_across_flows()
            || written(rule).next().is_some();
        matters.then(|| Outline::whole(rule))
    }

    pub(crate) fn whole(rule: &Rule) -> Outline {
        let mut endpoints = rule.endpoints.clone();
        if !(rule.services.is_empty() && rule.named_services().is_empty()) {
            endpoints.source_ports = PortSet::any();
            endpoints.destination_ports = PortSet::any();
        }
        let needs_payload = needs_payload(rule);
        let reads_size = rule.conditions.iter().any(|condition| matches!(condition, Condition::StreamSize { .. }));
        let mut outline = Outline {
            sid: rule.info.sid,
            pattern: Pattern { transport: rule.transport, endpoints, tests: rule.header_tests.clone(), event: None },
            needs_payload,
            // A rule that needs payload finds none in ciphertext, however large the stream.
            count: (reads_size && !needs_payload).then_some(Count::Stream),
            tracking: rule.counts_across_flows().then(|| tracking(rule)),
            gates: rule.conditions.iter().filter(|_| !needs_payload).filter_map(gate).collect(),
            writes: written(rule).cloned().collect(),
        };
        if counts_packets(rule) {
            outline.count = Some(Count::Packets);
        }
        for event in rule.extension().iter().flat_map(|extension| &extension.events) {
            outline.read_option(if event.starts_with("applayer_") { "app-layer-event" } else { "decode-event" }, event);
        }
        outline
    }

    /// Takes in an option that the sensor may not have.
    pub(crate) fn read_option(&mut self, name: &str, value: &str) {
        if ["flow.pkts", "flow.bytes", "flow.rate"].iter().any(|counter| name.starts_with(counter)) {
            self.count = Some(Count::Packets);
        }
        let Some(event) = Event::named(name, value) else { return };
        self.pattern.event = Some(event);
        self.needs_payload |= event == Event::Parser;
        // This is the one stream event that a long and faultless connection raises.
        if value.ends_with("reassembly_depth_reached") {
            self.count.get_or_insert(Count::Stream);
        }
    }
}

fn needs_payload(rule: &Rule) -> bool {
    let wants_bytes = |test: &HeaderTest| matches!(test, HeaderTest::PayloadSize(size) if !size.holds(0));
    rule.needs_payload() || rule.header_tests.iter().any(wants_bytes)
}

fn counts_packets(rule: &Rule) -> bool {
    rule.extension().is_some_and(|it| it.tests.iter().any(|test| matches!(test, Test::Packets(..) | Test::Bytes(..))))
}

fn written(rule: &Rule) -> impl Iterator<Item = &String> {
    rule.effects.iter().filter_map(|effect| match effect {
        Effect::Flowbit { name, .. } | Effect::Flowint { name, .. } => Some(name),
        _ => None,
    })
}

/// The names of which one must have been written for `condition` to hold.
fn gate(condition: &Condition) -> Option<Vec<String>> {
    match condition {
        Condition::Flowbits { names, set: true } => Some(names.clone()),
        Condition::Flowint { name, test: FlowintTest::IsSet(true) } => Some(vec![name.clone()]),
        Condition::Flowint {
            name,
            test: FlowintTest::Compare { less: false, equal, value: FlowintValue::Literal(least), .. },
        } if *least > 0 || !equal => Some(vec![name.clone()]),
        _ => None,
    }
}

fn tracking(rule: &Rule) -> Tracking {
    let tested = rule.conditions.iter().filter_map(|condition| match condition {
        Condition::HostBit { owner, .. } => Some(*owner),
        _ => None,
    });
    let changed = rule.effects.iter().filter_map(|effect| match effect {
        Effect::HostBit { owner, .. } => Some(*owner),
        _ => None,
    });
    let bits = tested.chain(changed).map(|owner| match owner {
        BitOwner::Host(side) => Track::Host(side),
        BitOwner::Pair => Track::Pair,
    });
    let counted = rule.thresholds.iter().filter(|threshold| threshold.counts_across_flows());
    let searches = rule.searches.iter().filter(|search| search.buffer == Buffer::Payload);
    let literals = searches.flat_map(|search| &search.steps).filter_map(|step| match step {
        Step::Content(content) if !content.negated && !content.bytes.is_empty() => Some(content),
        _ => None,
    });
    Tracking {
        tracks: counted.map(|threshold| threshold.track).chain(bits).collect(),
        direction: rule.flow.direction,
        apps: rule.apps.clone(),
        literal: literals.max_by_key(|content| content.bytes.len()).cloned(),
    }
}

//! One rule, compiled.

use std::time::Duration;

use weir_rules::{
    Absence, AppProto, BitChange, BitOwner, Buffer, Condition, Direction, Effect, Endpoints, FlowintChange,
    FlowintTest, FlowintValue, HeaderTest, NumberTest, Quantifier, Rule, Scope, Side, StreamSide, TagLimit, Test,
    Transport,
};

use super::ids::RuleKey;
use crate::search::{Checks, Program, Regexes, Transforms};
use crate::tuple::{Tuple, TupleExt};

/// What a rule is checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The first packet of each direction: the rule asks only about addresses and ports.
    Once,
    /// Every packet, with or without payload.
    Header,
    /// The payload of each packet by itself.
    Packet,
    /// Each packet's payload, and the stream from its start and from the start of each turn.
    Anchored,
    /// The stream through a sliding window, and the payload of packets that are in no stream.
    Floating,
    /// Application transactions.
    Transaction,
    /// Frames.
    Frame,
}

impl Kind {
    /// Whether a payload rule of this kind sees each packet of a stream by itself.
    #[inline]
    pub(crate) fn is_per_packet(self) -> bool {
        matches!(self, Kind::Packet | Kind::Anchored)
    }
}

/// The part of a rule that is tested before its signature is even fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gate {
    pub(crate) kind: Kind,
    /// An index into the detector's distinct endpoints.
    pub(super) endpoints: u32,
    apps: u32,
    services: u32,
    /// Whether its ports, and its addresses, are sure to fit the traffic that it is asked about.
    takes_any_port: bool,
    pub(super) takes_any_address: bool,
}

impl Gate {
    /// Whether the rule applies to a packet with this tuple, in a flow of this protocol.
    #[inline]
    pub(crate) fn admits(&self, all: &[Endpoints], tuple: &Tuple, app: Option<AppProto>) -> bool {
        let app = app.map_or(0, bit);
        (self.apps == 0 || self.apps & app != 0) && self.has_ends(all, tuple, self.services & app != 0)
    }

    /// Whether it might, whatever the protocol turns out to be.
    #[inline]
    pub(crate) fn may_admit(&self, all: &[Endpoints], tuple: &Tuple) -> bool {
        self.has_ends(all, tuple, self.services != 0)
    }

    #[inline]
    fn has_ends(&self, all: &[Endpoints], tuple: &Tuple, is_service: bool) -> bool {
        let ignore_ports = self.takes_any_port || is_service;
        ignore_ports && self.takes_any_address || tuple.is_within(&all[self.endpoints as usize], ignore_ports)
    }
}

const _: () = assert!(AppProto::ALL.len() <= 32, "a gate has a bit for each protocol");

fn bit(app: AppProto) -> u32 {
    1 << app as u32
}

pub(crate) struct Search {
    pub(crate) buffer: Buffer,
    /// The name of its buffer, if [`Buffer`] lacks that.
    pub(crate) name: Option<&'static str>,
    pub(crate) transforms: Transforms,
    pub(crate) program: Program,
    pub(crate) checks: Checks,
    /// Which way its buffer travels, if not always the rule's.
    pub(crate) direction: Option<Direction>,
    pub(crate) quantifier: Quantifier,
    pub(crate) absence: Absence,
}

/// The name of a flowbit, flowint or host bit, as a hash, so that it means the same in every rule set.
pub(crate) type Name = u64;

pub(super) fn name_of(text: &str) -> Name {
    ahash::RandomState::with_seeds(9, 10, 11, 12).hash_one(text)
}

/// A flowint's operand.
#[derive(Clone, Copy)]
pub(crate) enum Amount {
    Literal(u32),
    Named(Name),
}

/// A [`Condition`] with its names hashed.
pub(crate) enum StateTest {
    Flowbits {
        names: Box<[Name]>,
        set: bool,
    },
    HostBit {
        name: Name,
        owner: BitOwner,
        set: bool,
    },
    FlowintSet {
        name: Name,
        set: bool,
    },
    Flowint {
        name: Name,
        accepted: [bool; 3],
        value: Amount,
    },
    StreamSize {
        of: StreamSide,
        test: NumberTest,
    },
    FlowAge(NumberTest),
    NotApp(AppProto),
    /// The flow is of this protocol, which [`AppProto`] lacks.
    NamedApp(&'static str),
    /// The flow is of one of the rule's services, or else has the ports of these endpoints. A [`Gate`] knows only the
    /// services that [`AppProto`] has, so it leaves the ports of a rule with others to this.
    ServiceOrPorts {
        services: Box<[&'static str]>,
        endpoints: u32,
    },
    /// The packet has raised this event.
    Event(&'static str),
    Further(Box<Test>),
}

/// An [`Effect`] with its names hashed.
pub(crate) enum StateChange {
    Flowbit { name: Name, change: BitChange },
    HostBit { name: Name, owner: BitOwner, change: BitChange, expire: Duration },
    Flowint { name: Name, change: FlowintChange, value: Amount },
    Tag { host: Option<Side>, limit: TagLimit },
}

pub(crate) struct Signature {
    pub(crate) key: RuleKey,
    /// Its rule's place in the rule set.
    pub(crate) index: usize,
    pub(crate) kind: Kind,
    pub(crate) gate: Gate,
    pub(crate) transport: Transport,
    pub(crate) flow: weir_rules::FlowTest,
    /// Whether it asks only what the flow's protocol was taken for, and so matches once.
    pub(crate) is_about_recognition: bool,
    /// Whether bytes yet to come could undo a match, so that it must wait for the end of the sender's turn.
    pub(crate) needs_whole_block: bool,
    /// Whether its payload searches count from the start of the block.
    pub(crate) is_anchored: bool,
    /// Whether it needs a flowbit to be set.
    pub(crate) awaits_flowbit: bool,
    pub(crate) header_tests: Box<[HeaderTest]>,
    pub(crate) searches: Box<[Search]>,
    pub(crate) conditions: Box<[StateTest]>,
    pub(crate) effects: Box<[StateChange]>,
}

impl Signature {
    pub(super) fn new(
        rule: &Rule,
        index: usize,
        endpoints: u32,
        regexes: &mut Regexes,
    ) -> Result<Signature, weir_matcher::Error> {
        let compile = |(index, search): (usize, &weir_rules::Search)| {
            let more = rule.search_extension(index).cloned().unwrap_or_default();
            let transforms = Transforms::new(&search.transforms, &more.decodings, regexes)?;
            let (program, checks) = (Program::new(&search.steps, regexes)?, Checks::new(&more.checks, regexes)?);
            let direction = more.direction.or(search.buffer.direction());
            Ok(Search {
                buffer: search.buffer,
                name: more.name,
                transforms,
                program,
                checks,
                direction,
                quantifier: more.quantifier,
                absence: more.absence,
            })
        };
        // A capture only keeps what its regex has matched.
        let has_checks = rule.extension().is_some_and(|it| {
            it.searches
                .iter()
                .flat_map(|search| &search.checks)
                .any(|check| !matches!(check, weir_rules::Check::Capture { .. }))
        });
        let mut payload = rule.searches.iter().filter(|search| search.buffer == Buffer::Payload);
        let is_anchored =
            payload.any(|search| has_checks || !search.transforms.is_empty() || Program::is_anchored(&search.steps));
        let kind = kind(rule, is_anchored);
        let mask = |apps: &[AppProto]| apps.iter().fold(0, |mask, &app| mask | bit(app));
        let named_app = rule.named_protocol().map(StateTest::NamedApp);
        let service_or_ports = (!rule.named_services().is_empty()).then(|| {
            let services = rule.services.iter().map(|app| app.name()).chain(rule.named_services().iter().copied());
            StateTest::ServiceOrPorts { services: services.collect(), endpoints }
        });
        let takes_any_port = service_or_ports.is_some()
            || rule.endpoints.source_ports.is_any() && rule.endpoints.destination_ports.is_any();
        let about_protocol = named_app.into_iter().chain(service_or_ports);
        let further = rule.extension().into_iter().flat_map(|it| {
            it.events
                .iter()
                .map(|event| StateTest::Event(event))
                .chain(it.tests.iter().map(|test| StateTest::Further(Box::new(test.clone()))))
        });
        Ok(Signature {
            key: u64::from(rule.info.gid) << 32 | u64::from(rule.info.sid),
            index,
            kind,
            gate: Gate {
                kind,
                endpoints,
                apps: mask(&rule.apps),
                services: mask(&rule.services),
                takes_any_port,
                takes_any_address: rule.endpoints.source.is_any() && rule.endpoints.destination.is_any(),
            },
            transport: rule.transport,
            flow: rule.flow,
            header_tests: rule.header_tests[..].into(),
            is_about_recognition: rule.searches.is_empty()
                && rule.header_tests.is_empty()
                && super::interest::asks_about_recognition(rule),
            needs_whole_block: has_checks
                || rule.searches.iter().any(|search| Program::needs_whole_block(&search.steps)),
            is_anchored,
            awaits_flowbit: rule.conditions.iter().any(|it| matches!(it, Condition::Flowbits { set: true, .. })),
            searches: rule.searches.iter().enumerate().map(compile).collect::<Result<_, _>>()?,
            conditions: rule.conditions.iter().map(StateTest::new).chain(about_protocol).chain(further).collect(),
            effects: rule.effects.iter().map(StateChange::new).collect(),
        })
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = Buffer> {
        let companion = |buffer| (buffer == Buffer::DceStubData).then_some(Buffer::DceLittleEndian);
        self.searches
            .iter()
            .filter(|search| search.name.is_none())
            .flat_map(move |search| [Some(search.buffer), companion(search.buffer)])
            .flatten()
    }

    /// The directions in which it can match.
    pub(super) fn directions(&self) -> impl Iterator<Item = Direction> {
        Direction::BOTH.into_iter().filter(|&direction| self.flow.direction.is_none_or(|only| only == direction))
    }
}

fn kind(rule: &Rule, is_anchored: bool) -> Kind {
    let has = |wanted: fn(Buffer) -> bool| rule.searches.iter().any(|search| wanted(search.buffer));
    let tests = rule.extension().map_or(&[][..], |it| &it.tests);
    let needs_packet = tests.iter().any(|test| matches!(test, Test::WindowScale(_) | Test::Rpc(_)))
        || rule.extension().is_some_and(|it| !it.events.is_empty())
        || !rule.header_tests.is_empty()
        || has(|buffer| buffer != Buffer::Payload)
        || rule.flow.scope == Scope::Packet
        || rule.flow.reassembled == Some(true);
    if rule.extension().is_some_and(|it| it.searches.iter().any(|search| search.is_frame)) {
        Kind::Frame
    } else if has(|buffer| !buffer.is_raw()) {
        Kind::Transaction
    } else if !rule.needs_payload() {
        let needs_flow = rule.flow != Default::default()
            || !rule.conditions.is_empty()
            || rule.names_a_protocol()
            || tests.iter().any(|test| !matches!(test, Test::Listed(..) | Test::Ipv6(_)));
        let counts = rule.effects.iter().any(|it| !matches!(it, Effect::Flowbit { change: BitChange::Set, .. }));
        if needs_packet || needs_flow || counts || !rule.searches.is_empty() { Kind::Header } else { Kind::Once }
    } else if needs_packet {
        Kind::Packet
    } else if is_anchored {
        Kind::Anchored
    } else {
        Kind::Floating
    }
}

impl Amount {
    fn new(value: &FlowintValue) -> Amount {
        match value {
            FlowintValue::Literal(value) => Amount::Literal(*value),
            FlowintValue::Named(name) => Amount::Named(name_of(name)),
        }
    }
}

impl StateTest {
    fn new(condition: &Condition) -> StateTest {
        match *condition {
            Condition::Flowbits { ref names, set } => {
                StateTest::Flowbits { names: names.iter().map(|name| name_of(name)).collect(), set }
            }
            Condition::HostBit { ref name, owner, set } => StateTest::HostBit { name: name_of(name), owner, set },
            Condition::Flowint { ref name, test: FlowintTest::IsSet(set) } => {
                StateTest::FlowintSet { name: name_of(name), set }
            }
            Condition::Flowint { ref name, test: FlowintTest::Compare { less, equal, greater, ref value } } => {
                let (name, value) = (name_of(name), Amount::new(value));
                StateTest::Flowint { name, accepted: [less, equal, greater], value }
            }
            Condition::StreamSize { of, test } => StateTest::StreamSize { of, test },
            Condition::FlowAge(test) => StateTest::FlowAge(test),
            Condition::NotApp(app) => StateTest::NotApp(app),
        }
    }
}

impl StateChange {
    fn new(effect: &Effect) -> StateChange {
        match *effect {
            Effect::Flowbit { ref name, change } => StateChange::Flowbit { name: name_of(name), change },
            Effect::HostBit { ref name, owner, change, expire } => {
                StateChange::HostBit { name: name_of(name), owner, change, expire }
            }
            Effect::Flowint { ref name, change, ref value } => {
                StateChange::Flowint { name: name_of(name), change, value: Amount::new(value) }
            }
            Effect::Tag { host, limit } => StateChange::Tag { host, limit },
        }
    }
}

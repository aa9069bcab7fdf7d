//! What a rule asks beyond the released enums of the model, which cannot grow.

use std::sync::Arc;

use super::search::Regex;
use super::state::StreamSide;
use super::{AddressSet, Countries, Direction, NamedSet, NumberTest, Side};

/// The further parts of a [`Rule`](super::Rule). Most rules have none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extension {
    /// The protocol that the flow must be, if [`AppProto`](super::AppProto) lacks it.
    pub protocol: Option<&'static str>,
    /// Those of its [`services`](super::Rule::services) that `AppProto` lacks.
    pub services: Vec<&'static str>,
    /// One for each of the rule's searches, or none.
    pub searches: Vec<SearchExtension>,
    /// All must hold.
    pub tests: Vec<Test>,
    /// The events that the packet must have raised, such as `stream.fin_out_of_window`.
    pub events: Vec<&'static str>,
    pub backoff: Option<Backoff>,
    /// `bypass`: after a match, the rest of the flow is not inspected.
    pub bypass: bool,
    /// `filestore`.
    pub store: Option<Store>,
    /// `tls.store`.
    pub stores_certificates: bool,
    pub(crate) is_approximation: bool,
    /// An event that it waits for, and that the sensor never raises.
    pub(crate) unraised_event: Option<&'static str>,
}

/// The further parts of a [`Search`](super::Search).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SearchExtension {
    /// The name of a buffer that [`Buffer`](super::Buffer) lacks. The search has `Buffer::Event` in its place.
    pub name: Option<&'static str>,
    /// Whether that is the name of a frame, such as `tls.pdu`.
    pub is_frame: bool,
    /// Which way the buffer travels, if that is not the rule's direction.
    pub direction: Option<Direction>,
    /// Each stands in for the transform at its index, which changes nothing.
    pub decodings: Vec<(usize, Decoding)>,
    /// They run after the steps.
    pub checks: Vec<Check>,
    pub quantifier: Quantifier,
    pub absence: Absence,
}

/// Which of several values must pass a test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantifier {
    #[default]
    Any,
    /// There is at least one, and all pass.
    All,
    /// The one at this index. -1 is the last.
    At(i32),
}

impl Quantifier {
    pub fn holds<T>(self, values: impl Iterator<Item = T> + Clone, test: impl FnMut(T) -> bool) -> bool {
        match self {
            Quantifier::Any => { values }.any(test),
            Quantifier::All => values.clone().next().is_some() && { values }.all(test),
            Quantifier::At(index) => {
                let from = if index < 0 { values.clone().count() } else { 0 };
                from.checked_add_signed(index as isize).and_then(|index| { values }.nth(index)).is_some_and(test)
            }
        }
    }
}

/// What it means to a search that its buffer is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Absence {
    #[default]
    Fails,
    /// `absent`: nothing else matches.
    Required,
    /// `absent: or_else`: it matches, and so does a value that passes the steps.
    Matches,
}

/// A transform that [`Transform`](super::Transform) lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Decoding {
    /// `from_base64`. A length of 0 is everything.
    Base64 { offset: u32, length: u32, mode: Base64Mode },
    /// `gunzip`, to at most this many bytes.
    Gzip(u32),
    /// `zlib_deflate`.
    Zlib(u32),
    /// `domain`: the registered domain of a name.
    Domain,
    /// `tld`: its public suffix.
    Suffix,
}

/// What a byte outside the base64 alphabet does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Base64Mode {
    /// It ends the text (RFC 4648).
    Stop,
    /// It is passed over (RFC 2045).
    Skip,
    /// Nothing is decoded.
    Fail,
}

/// A test of a buffer's whole value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// `entropy`, in millionths of a bit for each byte. A length of 0 is everything.
    Entropy { offset: u32, length: u32, test: NumberTest, buffer: Arc<str> },
    /// `dataset`. With `context_key`, the alert carries the entry's JSON under that name.
    Dataset { set: Arc<NamedSet>, command: SetCommand, context_key: Option<Arc<str>> },
    /// `datarep`: the value is in the set, and its reputation passes the test.
    Reputation { set: Arc<NamedSet>, test: NumberTest },
    /// The groups of a `pcre` are kept, in order.
    Capture { regex: Regex, targets: Vec<(Keeper, Arc<str>)> },
    /// The value is a time in seconds, which has passed or has not.
    HasPassed(bool),
    /// The value is a number, and the bits under `mask` equal `value`, or with `negated` they do not.
    Bits { mask: u64, value: u64, negated: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SetCommand {
    IsSet,
    IsNotSet,
    /// It holds if the value is new.
    Add,
    /// It holds if the value was there.
    Remove,
}

/// What keeps a captured text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keeper {
    Flow,
    Packet,
    Alert,
}

/// A test of a packet or of its flow.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Test {
    /// `flow.pkts`.
    Packets(StreamSide, NumberTest),
    /// `flow.bytes`.
    Bytes(StreamSide, NumberTest),
    /// `vlan.id`.
    VlanId(Quantifier, NumberTest),
    /// `vlan.layers`.
    VlanLayers(NumberTest),
    /// `l3_proto`: the packet is IPv6, or is not.
    Ipv6(bool),
    /// `tcp.wscale`.
    WindowScale(NumberTest),
    /// `tcp.session`: the connection is being set up, is established or is closing, and that entry is `true`.
    Session([bool; 3]),
    /// `app-layer-protocol`.
    Protocol { name: &'static str, negated: bool, view: ProtocolView },
    /// `iprep`: the addresses are in the set.
    Listed(Hosts, AddressSet),
    /// `geoip`.
    Country { hosts: Hosts, codes: Vec<String>, negated: bool, database: Arc<Countries> },
    /// `rpc`: the payload is a call to this program, and to this version and procedure if they are given.
    Rpc([Option<u32>; 3]),
    /// `flowvar` and `pktvar`: a captured text has these bytes in it.
    Captured { keeper: Keeper, name: Arc<str>, bytes: Vec<u8> },
}

/// Which of a flow's protocols is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProtocolView {
    /// What the packet's own direction was recognised as.
    Directional,
    Toward(Direction),
    Either,
    Final,
    /// What it was before it changed, as with STARTTLS.
    Original,
}

/// Which ends of a packet must pass a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hosts {
    One(Side),
    Either,
    Both,
}

/// `threshold: type backoff`: in each flow, match number `count` alerts, then `count` times `multiplier`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backoff {
    pub count: u32,
    pub multiplier: u32,
}

impl Backoff {
    /// Whether the match with this number, counted from 1, alerts.
    pub fn admits(self, number: u32) -> bool {
        let due = std::iter::successors(Some(self.count), |due| due.checked_mul(self.multiplier));
        due.take_while(|&due| due <= number).any(|due| due == number)
    }
}

/// Which files a `filestore` rule keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Store {
    /// By direction. If neither is set, those that travel the way of the match.
    pub directions: [bool; 2],
    /// Whether that goes for the rest of the flow, and not only for the transaction.
    pub whole_flow: bool,
}

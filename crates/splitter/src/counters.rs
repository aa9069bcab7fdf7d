//! Where every packet went.

use std::marker::PhantomData;

use serde::{Serialize, Serializer};
use weir_packet::Fault;

/// The most reasons of one kind.
const MAX_REASONS: usize = 8;

/// A kind of thing that a [`Tally`] counts.
pub trait Reason: Copy + 'static {
    /// Every value, in the order of [`index`](Self::index).
    const ALL: &[Self];
    /// Its name in summaries and metrics.
    fn name(self) -> &'static str;
    /// Its place in [`ALL`](Self::ALL).
    fn index(self) -> usize;
}

macro_rules! reasons {
    ($(#[$doc:meta])* $kind:ident { $($(#[$why:meta])* $value:ident => $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind { $($(#[$why])* $value,)* }

        impl Reason for $kind {
            const ALL: &[Self] = &[$($kind::$value,)*];

            fn name(self) -> &'static str {
                match self { $($kind::$value => $name,)* }
            }

            fn index(self) -> usize {
                self as usize
            }
        }
    };
}

reasons! {
    /// Why a packet was removed on purpose.
    Filtered {
        /// A later packet said all that this bare ACK did.
        MergedAck => "merged_ack",
        /// It had no payload, in stateless mode.
        NoPayload => "no_payload",
        /// It was a mirror port's second copy.
        Duplicate => "duplicate",
        /// It followed a TLS handshake.
        ShuntTls => "shunt_tls",
        /// It followed a QUIC handshake.
        ShuntQuic => "shunt_quic",
        /// It followed an SSH key exchange.
        ShuntSsh => "shunt_ssh",
        /// Its flow was past `shunt.after`.
        ShuntSize => "shunt_size",
        /// Its flow matched `shunt.bpf`.
        ShuntBpf => "shunt_bpf",
    }
}

reasons! {
    /// Why a packet that a sensor should have had was lost.
    Dropped {
        /// Every sensor was down.
        NoSensor => "no_sensor",
        /// It was in the tail of a large flow to an overloaded sensor.
        ShedTail => "shed_tail",
        /// An overloaded sensor had no room for its flow.
        ShedFlow => "shed_flow",
    }
}

reasons! {
    /// Why a burst left.
    Flush {
        /// Its buffer was full.
        Full => "full",
        /// Its oldest packet had waited long enough.
        Timeout => "timeout",
        /// Its packets take no buffer.
        Unbuffered => "unbuffered",
        /// Settings or members changed, or a flow in it turned out to announce others.
        Change => "change",
        /// The splitter was flushed.
        Exit => "exit",
    }
}

reasons! {
    /// A limit that was reached. None of them loses a packet.
    Limit {
        /// A flow was forgotten to make room for another.
        FlowEvicted => "flow_evicted",
        /// An ACK was released early to make room for another.
        AckReleased => "ack_released",
        /// A fragmented datagram was forgotten to make room for another.
        DatagramEvicted => "datagram_evicted",
        /// A fragment left by its address pair, because the first of its datagram had not come.
        OrphanFragment => "orphan_fragment",
        /// A shunted flow's totals were discarded, because too many had not been collected.
        ShuntRecordLost => "shunt_record_lost",
    }
}

impl Reason for Fault {
    const ALL: &[Self] = &Fault::ALL;

    fn name(self) -> &'static str {
        Fault::name(self)
    }

    fn index(self) -> usize {
        self as usize
    }
}

/// A count for each reason of one kind. It serialises as a map from name to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally<R>([u64; MAX_REASONS], PhantomData<R>);

impl<R: Reason> Default for Tally<R> {
    fn default() -> Self {
        const { assert!(R::ALL.len() <= MAX_REASONS) };
        Tally([0; MAX_REASONS], PhantomData)
    }
}

impl<R: Reason> Tally<R> {
    #[inline]
    pub(crate) fn count(&mut self, reason: R) {
        self.0[reason.index()] += 1;
    }

    pub(crate) fn add(&mut self, reason: R, count: u64) {
        self.0[reason.index()] += count;
    }

    /// The count for one reason.
    pub fn get(&self, reason: R) -> u64 {
        self.0[reason.index()]
    }

    /// Every reason's name and count, zeros too.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + use<R> {
        R::ALL.iter().map(|reason| reason.name()).zip(self.0)
    }

    /// The sum over all reasons.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub(crate) fn merge(&mut self, other: &Tally<R>) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count += more;
        }
    }
}

impl<R: Reason> Serialize for Tally<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Runs of consecutive packets of one service, as a sensor meets them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Runs {
    /// Packets in all runs.
    pub packets: u64,
    /// How many runs.
    pub runs: u64,
}

impl Runs {
    /// Packets per run, or 0 if there were none.
    pub fn mean(&self) -> f64 {
        self.packets as f64 / self.runs.max(1) as f64
    }

    fn merge(&mut self, other: &Runs) {
        self.packets += other.packets;
        self.runs += other.runs;
    }
}

/// What one sensor was given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct SensorCounters {
    /// Packets in its bursts.
    pub packets: u64,
    /// Their captured bytes.
    pub bytes: u64,
    /// Flows ever placed on it.
    pub flows: u64,
    /// Those that are still remembered and have not moved.
    pub live_flows: u64,
    /// The share of its traffic that shedding aims to drop, 0 while it keeps up.
    pub shedding: f64,
}

/// A splitter's accounts: `packets_in = packets_out + filtered + dropped + held`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Counters {
    /// Packets handled.
    pub packets_in: u64,
    /// Their captured bytes.
    pub bytes_in: u64,
    /// Packets in the bursts polled.
    pub packets_out: u64,
    /// Their captured bytes.
    pub bytes_out: u64,
    /// Packets still inside: buffered, held ACKs, waiting fragments and bursts not yet polled.
    pub held: u64,
    /// Packets removed on purpose.
    pub filtered: Tally<Filtered>,
    /// Packets lost.
    pub dropped: Tally<Dropped>,
    /// Bursts, by why they left.
    pub flushes: Tally<Flush>,
    /// Packets that could not be decoded to the end. They are forwarded.
    pub unparsed: Tally<Fault>,
    /// How often each limit was reached.
    pub limits: Tally<Limit>,
    /// Packets that were forwarded only because a header-only rule could match them.
    pub header_rule_matches: u64,
    /// Flows seen.
    pub flows: u64,
    /// Flows shunted.
    pub shunted_flows: u64,
    /// Runs in the order that packets reached the buffers.
    pub runs_before: Runs,
    /// Runs in the order that packets left them.
    pub runs_after: Runs,
    /// Each member's share, by slot.
    pub sensors: Vec<SensorCounters>,
}

impl Counters {
    /// Adds the counters of another splitter with the same members.
    pub fn merge(&mut self, other: &Counters) {
        self.packets_in += other.packets_in;
        self.bytes_in += other.bytes_in;
        self.packets_out += other.packets_out;
        self.bytes_out += other.bytes_out;
        self.held += other.held;
        self.filtered.merge(&other.filtered);
        self.dropped.merge(&other.dropped);
        self.flushes.merge(&other.flushes);
        self.unparsed.merge(&other.unparsed);
        self.limits.merge(&other.limits);
        self.header_rule_matches += other.header_rule_matches;
        self.flows += other.flows;
        self.shunted_flows += other.shunted_flows;
        self.runs_before.merge(&other.runs_before);
        self.runs_after.merge(&other.runs_after);
        self.sensors.resize(self.sensors.len().max(other.sensors.len()), SensorCounters::default());
        for (sensor, other) in self.sensors.iter_mut().zip(&other.sensors) {
            sensor.packets += other.packets;
            sensor.bytes += other.bytes;
            sensor.flows += other.flows;
            sensor.live_flows += other.live_flows;
            sensor.shedding = sensor.shedding.max(other.shedding);
        }
    }
}

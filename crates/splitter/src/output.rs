//! The last stage: a packet that is to be forwarded goes into its flow's buffer.

use weir_flow::{FlowId, Tick};
use weir_packet::Packet;

use crate::config::Config;
use crate::counters::{Counters, Dropped, Flush};
use crate::flow::{Flow, NO_SLOT, Place, Slot, UNBUFFERED};
use crate::locality::{Locality, Plan};
use crate::rewrite::{Edit, decode_instead};
use crate::round::Round;

pub(crate) struct Output {
    pub(crate) plan: Plan,
    pub(crate) locality: Locality,
    /// With triage, where packets go first.
    pub(crate) round: Option<Box<Round>>,
    /// By slot: the packets that the balancer has not been told of.
    pub(crate) uncharged: Vec<u64>,
    /// The packets that were dropped because every sensor was down.
    without_sensor: u64,
}

impl Output {
    pub(crate) fn new(config: &Config) -> Output {
        Output {
            plan: Plan::new(&config.locality),
            locality: Locality::new(&config.locality, config.strip),
            round: None,
            uncharged: Vec::new(),
            without_sensor: 0,
        }
    }

    /// Makes room for so many sensors.
    pub(crate) fn grow(&mut self, sensors: usize) {
        self.locality.grow(sensors);
        self.uncharged.resize(sensors.max(self.uncharged.len()), 0);
    }

    /// Passes on a packet that arrived `at`: to triage if there is any, or else to its flow's buffer.
    #[inline(always)]
    pub(crate) fn forward(&mut self, id: FlowId, flow: &mut Flow, packet: &Packet<'_>, at: Tick) {
        match &mut self.round {
            Some(round) => {
                round.push(id, packet, at);
                self.locality.wake_at(round.due());
            }
            None => self.buffer(flow, packet, at),
        }
    }

    /// Puts a packet in its flow's buffer.
    #[inline(always)]
    pub(crate) fn buffer(&mut self, flow: &mut Flow, packet: &Packet<'_>, at: Tick) {
        self.plan.redirect(&mut flow.place, packet.src_port(), packet.dst_port());
        self.push(flow.slot, &mut flow.place, packet, at);
    }

    /// Passes on a TCP segment after an `edit`.
    #[inline(never)]
    pub(crate) fn forward_edited(&mut self, id: FlowId, flow: &mut Flow, packet: &Packet<'_>, edit: &Edit, at: Tick) {
        self.forward(id, flow, &decode_instead(packet, &edit.apply(packet)), at);
    }

    /// Passes on a packet that has no flow.
    pub(crate) fn forward_alone(&mut self, slot: Slot, ports: [u16; 2], packet: &Packet<'_>, at: Tick) {
        match &mut self.round {
            Some(round) => {
                round.push_alone(slot, ports, packet, at);
                self.locality.wake_at(round.due());
            }
            None => self.buffer_alone(slot, ports, packet, at),
        }
    }

    /// Puts such a packet in the buffer for `ports`.
    pub(crate) fn buffer_alone(&mut self, slot: Slot, ports: [u16; 2], packet: &Packet<'_>, at: Tick) {
        self.push(slot, &mut self.plan.place(ports), packet, at);
    }

    #[inline(always)]
    fn push(&mut self, slot: Slot, place: &mut Place, packet: &Packet<'_>, at: Tick) {
        if slot == NO_SLOT {
            self.without_sensor += 1;
            return;
        }
        self.uncharged[usize::from(slot)] += 1;
        self.locality.push(slot, place, packet, at);
    }

    /// A copy of `flow` that takes no buffer, unless its packets would then overtake those that it has in one.
    pub(crate) fn shortcut(&self, flow: &Flow) -> Option<Flow> {
        let place = Place::new(flow.place.service, UNBUFFERED);
        (!self.locality.is_buffering(flow.slot, &flow.place)).then_some(Flow { place, ..*flow })
    }

    /// Takes a flow that turns out to announce others out of its buffer, behind what it already has there.
    pub(crate) fn unbuffer(&mut self, flow: &mut Flow) {
        if flow.slot != NO_SLOT {
            self.locality.flush(flow.slot, flow.place.buffer, Flush::Change);
        }
        flow.place.buffer = UNBUFFERED;
    }

    pub(crate) fn add_to(&self, counters: &mut Counters) {
        counters.held += (self.locality.held() + self.round.as_ref().map_or(0, |round| round.len())) as u64;
        counters.dropped.add(Dropped::NoSensor, self.without_sensor);
        counters.flushes = self.locality.flushes;
        counters.runs_before = self.locality.runs_before();
        counters.runs_after = self.locality.runs_after;
    }

    /// Whether a flow between `ports` announces others. A sensor acts on an announcement only once it is acknowledged,
    /// so the ACKs of such a flow must not wait either.
    #[inline]
    pub(crate) fn is_announcing(&self, flow: &Flow, ports: [u16; 2]) -> bool {
        flow.place.buffer == UNBUFFERED && (!self.plan.is_off() || self.plan.is_announcing(ports))
    }
}

//! Which packets are dropped for which sensor.

use weir_packet::{Packet, TcpFlags};

use super::budget::{Pressure, Shedder};
use crate::config::OverloadConfig;
use crate::counters::{Counters, Dropped, Tally};
use crate::flow::{Flow, Shed};

#[derive(Default)]
pub(crate) struct Shedding {
    config: OverloadConfig,
    /// By slot. Empty until pressure is reported, as it never is for a file.
    shedders: Vec<Shedder>,
    dropped: Tally<Dropped>,
}

impl Shedding {
    pub(crate) fn configure(&mut self, config: &OverloadConfig) {
        self.config = config.clone();
        if !config.shed {
            self.shedders.clear();
        }
    }

    /// Takes in how the sensor in `slot`, one of so many `sensors`, has fared.
    pub(crate) fn report(&mut self, slot: usize, sensors: usize, pressure: Pressure) {
        if self.config.shed && slot < sensors {
            self.shedders.resize_with(sensors.max(self.shedders.len()), Shedder::default);
            self.shedders[slot].report(pressure, self.config.head.as_u64());
        }
    }

    /// Forgets what was learnt of the sensor in `slot`.
    pub(crate) fn reset(&mut self, slot: usize) {
        if let Some(shedder) = self.shedders.get_mut(slot) {
            *shedder = Shedder::default();
        }
    }

    /// Decides whether a flow that is new to its sensor is refused whole.
    pub(crate) fn admit(&mut self, flow: &mut Flow) {
        flow.shed = self.shedders.get_mut(usize::from(flow.slot)).map_or(Shed::No, Shedder::admit);
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        !self.shedders.is_empty()
    }

    /// Drops a packet that follows `bytes` of its flow, if its sensor cannot afford it.
    #[inline]
    pub(crate) fn drops(&mut self, flow: &mut Flow, packet: &Packet<'_>, bytes: u64) -> bool {
        let Some(shedder) = self.shedders.get_mut(usize::from(flow.slot)) else { return false };
        let Some(reason) = shedder.judge(&mut flow.shed, bytes) else { return false };
        // The sensor has the head of this flow, and can let go of it on hearing of its end or of its successor.
        let control = TcpFlags::SYN | TcpFlags::FIN | TcpFlags::RST;
        if reason == Dropped::ShedTail && packet.tcp().is_some_and(|tcp| tcp.flags().intersects(control)) {
            return false;
        }
        self.dropped.count(reason);
        true
    }

    pub(crate) fn add_to(&self, counters: &mut Counters) {
        counters.dropped.merge(&self.dropped);
        for (sensor, shedder) in counters.sensors.iter_mut().zip(&self.shedders) {
            sensor.shedding = shedder.shedding();
        }
    }
}

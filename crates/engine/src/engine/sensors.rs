//! What the control plane learns about sensors, and what an operator asks of them.
//!
//! News of a sensor that has gone meanwhile is ignored.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Instant;

use super::Engine;
use crate::slot::Slot;
use crate::{Alert, Error, Fault, LATEST_ALERTS, Member, Result, SensorId};

impl Engine {
    /// The sensors that may still get packets, and so need their process and their checks.
    pub fn members(&self) -> Vec<(SensorId, Member)> {
        self.slots().filter(|slot| !slot.is_done()).map(|slot| (slot.id.clone(), slot.member.clone())).collect()
    }

    /// Raises or clears a fault. A sensor with any fault is down, and its flows move at once.
    pub fn set_fault(&mut self, id: &SensorId, fault: Fault, present: bool) {
        let changed = !self.captures.are_done() && self.slot(id).is_some_and(|slot| slot.set_fault(fault, present));
        if changed {
            self.sync();
        }
    }

    /// Whether the sensor has this fault now.
    pub fn has_fault(&self, id: &SensorId, fault: Fault) -> bool {
        self.slots().any(|slot| slot.id == *id && slot.faults.contains(&fault))
    }

    /// Notes that a supervised sensor's process has started, or ended.
    pub fn set_process(&mut self, id: &SensorId, pid: Option<u32>) {
        if let Some(slot) = self.slot(id) {
            slot.pid = pid;
            slot.starts += u64::from(pid.is_some());
        }
    }

    /// Takes a reading of a sensor's own drop counter. If that rises, the sensor's traffic is shed.
    pub fn report_drops(&mut self, id: &SensorId, total: u64) {
        if let Some(slot) = self.slot(id) {
            slot.load.report_drops(total, Instant::now());
        }
    }

    /// Takes a reading of a sensor's count of packets received. If that stands still while it is sent packets, it is taken
    /// to have a backlog, and the tails of its flows are shed.
    pub fn report_received(&mut self, id: &SensorId, total: u64) {
        if let Some(slot) = self.slot(id) {
            slot.load.report_received(total, Instant::now());
        }
    }

    /// Adds alerts that an external sensor raised, oldest first, to the latest ones.
    pub fn report_alerts(&mut self, alerts: impl IntoIterator<Item = Alert>) {
        self.alerts.extend(alerts);
        self.alerts.drain(..self.alerts.len().saturating_sub(LATEST_ALERTS));
    }

    /// Takes the addresses that a group's DNS name has now. One that cannot be opened is tried again next time.
    pub fn set_discovered(&mut self, group: &str, addresses: BTreeSet<SocketAddr>) {
        let (occasion, stopping) = (self.occasion(), self.captures.are_done());
        let fleet = self.fleets.iter_mut().find(|f| f.listed && f.group.name == group && f.group.discover.is_some());
        let Some(fleet) = fleet.filter(|fleet| fleet.discovered != addresses && !stopping) else { return };
        let wanted = fleet.group.members_with(addresses.iter().copied());
        let count = wanted.len();
        let prepared = wanted.into_iter().map(|member| fleet.prepare(member, &occasion));
        let members: Vec<_> = prepared
            .filter_map(|member| member.inspect_err(|error| tracing::warn!("group {group}: {error}")).ok())
            .collect();
        let list: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
        tracing::info!("group {group}: DNS gives {}", list.join(", "));
        let opened = |address: &SocketAddr| members.iter().any(|member| member.name() == address.to_string());
        fleet.discovered = addresses.iter().copied().filter(|a| members.len() == count || opened(a)).collect();
        fleet.commit(members, &mut self.crew);
        fleet.tell(None, &self.captures);
    }

    /// Keeps new flows from a sensor, given as `NAME` or `GROUP/NAME`, or lets them come again. Says what it did.
    pub fn drain(&mut self, sensor: &str, drain: bool) -> Result<String> {
        let list = |ids: &[SensorId]| ids.iter().map(SensorId::to_string).collect::<Vec<_>>().join(", ");
        let all: Vec<_> = self.slots().map(|slot| slot.id.clone()).collect();
        let named: Vec<_> = all.iter().filter(|id| id.name == sensor || id.to_string() == sensor).cloned().collect();
        let id = match &named[..] {
            [id] => id,
            [] => return Err(Error::Refused(format!("there is no sensor `{sensor}`; there are {}", list(&all)))),
            _ => return Err(Error::Refused(format!("`{sensor}` could be any of {}", list(&named)))),
        };
        let slot = self.slot(id).expect("it was just listed");
        if !drain && slot.member.drain {
            return Err(Error::Refused(format!("the config drains {id}; change it there and reload")));
        }
        slot.drained = drain;
        self.sync();
        let fleet = self.fleets.iter().filter(|fleet| fleet.group.name == id.group);
        let has_others = fleet.flat_map(|fleet| fleet.slots()).any(|slot| slot.state() == crate::SensorState::Up);
        Ok(match (drain, has_others) {
            (true, true) => format!("{id} gets no new flows; `weir status` shows how many it has left"),
            (true, false) => format!("{id} is draining, but still gets new flows while no other sensor is up"),
            (false, _) => format!("{id} is no longer drained"),
        })
    }

    fn slot(&mut self, id: &SensorId) -> Option<&mut Slot> {
        self.slots_mut().find(|slot| slot.id == *id)
    }

    fn sync(&mut self) {
        self.fleets.iter_mut().for_each(|fleet| fleet.sync(&self.captures));
    }
}

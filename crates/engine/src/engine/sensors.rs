//! What the control plane learns about sensors, and what an operator asks of them.
//!
//! News of a sensor that has gone meanwhile is ignored.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Instant;

use super::Engine;
use crate::config::Member;
use crate::error::{Error, Result};
use crate::group::{RunningSensor, SensorId};
use crate::summary::{Alert, Fault, LATEST_ALERTS, SensorState};

impl Engine {
    /// The sensors that may still get packets, and so need their process and their checks.
    pub fn members(&self) -> Vec<(SensorId, Member)> {
        self.sensors()
            .filter(|sensor| !sensor.is_done())
            .map(|sensor| (sensor.id.clone(), sensor.member.clone()))
            .collect()
    }

    /// Raises or clears a fault. A sensor with any fault is down, and its flows move at once.
    pub fn set_fault(&mut self, id: &SensorId, fault: Fault, present: bool) {
        let changed =
            !self.captures.are_done() && self.sensor(id).is_some_and(|sensor| sensor.set_fault(fault, present));
        if changed {
            self.sync();
        }
    }

    /// Whether the sensor has this fault now.
    pub fn has_fault(&self, id: &SensorId, fault: Fault) -> bool {
        self.sensors().any(|sensor| sensor.id == *id && sensor.faults.contains(&fault))
    }

    /// Notes that a supervised sensor's process has started, or ended.
    pub fn set_process(&mut self, id: &SensorId, pid: Option<u32>) {
        if let Some(sensor) = self.sensor(id) {
            sensor.pid = pid;
            sensor.starts += u64::from(pid.is_some());
        }
    }

    /// Takes a reading of a sensor's own drop counter. If that rises, the sensor's traffic is shed.
    pub fn report_drops(&mut self, id: &SensorId, total: u64) {
        if let Some(sensor) = self.sensor(id) {
            sensor.load.report_drops(total, Instant::now());
        }
    }

    /// Takes a reading of a sensor's count of packets received. If that stands still while it is sent packets, it is taken
    /// to have a backlog, and the tails of its flows are shed.
    pub fn report_received(&mut self, id: &SensorId, total: u64) {
        if let Some(sensor) = self.sensor(id) {
            sensor.load.report_received(total, Instant::now());
        }
    }

    /// Adds alerts that an external sensor raised, oldest first, to the latest ones.
    pub fn report_alerts(&mut self, alerts: impl IntoIterator<Item = Alert>) {
        self.alerts.extend(alerts);
        self.alerts.drain(..self.alerts.len().saturating_sub(LATEST_ALERTS));
    }

    /// Takes the addresses that a group's DNS name has now. One that cannot be opened is tried again next time.
    pub fn set_discovered(&mut self, group: &str, addresses: BTreeSet<SocketAddr>) {
        let opener = self.sink_opener(&self.plan.addresses);
        let stopping = self.captures.are_done();
        let running =
            self.groups.iter_mut().find(|it| it.is_listed() && it.config.name == group && it.config.discover.is_some());
        let Some(running) = running.filter(|running| running.discovered != addresses && !stopping) else { return };
        let wanted = running.config.members_with(addresses.iter().copied());
        let count = wanted.len();
        let prepared = wanted.into_iter().map(|member| running.prepare(member, &opener));
        let members: Vec<_> = prepared
            .filter_map(|member| member.inspect_err(|error| tracing::warn!("group {group}: {error}")).ok())
            .collect();
        let list: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
        tracing::info!("group {group}: DNS gives {}", list.join(", "));
        let opened = |address: &SocketAddr| members.iter().any(|member| member.name() == address.to_string());
        running.discovered = addresses.iter().copied().filter(|a| members.len() == count || opened(a)).collect();
        running.commit(members, &mut self.threads);
        running.send_routes(&self.captures);
    }

    /// Keeps new flows from a sensor, given as `NAME` or `GROUP/NAME`, or lets them come again. Says what it did.
    pub fn drain(&mut self, name: &str, drain: bool) -> Result<String> {
        let list = |ids: &[SensorId]| ids.iter().map(SensorId::to_string).collect::<Vec<_>>().join(", ");
        let all: Vec<_> = self.sensors().map(|sensor| sensor.id.clone()).collect();
        let named: Vec<_> = all.iter().filter(|id| id.name == name || id.to_string() == name).cloned().collect();
        let id = match &named[..] {
            [id] => id,
            [] => return Err(Error::Refused(format!("there is no sensor `{name}`; there are {}", list(&all)))),
            _ => return Err(Error::Refused(format!("`{name}` could be any of {}", list(&named)))),
        };
        let sensor = self.sensor(id).expect("it was just listed");
        if !drain && sensor.member.drain {
            return Err(Error::Refused(format!("the config drains {id}; change it there and reload")));
        }
        sensor.drained = drain;
        self.sync();
        let running = self.groups.iter().filter(|running| running.config.name == id.group);
        let has_others = running.flat_map(|running| running.sensors()).any(|sensor| sensor.state() == SensorState::Up);
        Ok(match (drain, has_others) {
            (true, true) => format!("{id} gets no new flows; `weir status` shows how many it has left"),
            (true, false) => format!("{id} is draining, but still gets new flows while no other sensor is up"),
            (false, _) => format!("{id} is no longer drained"),
        })
    }

    fn sensor(&mut self, id: &SensorId) -> Option<&mut RunningSensor> {
        self.sensors_mut().find(|sensor| sensor.id == *id)
    }

    fn sync(&mut self) {
        for group in &mut self.groups {
            group.sync(&self.captures);
        }
    }
}

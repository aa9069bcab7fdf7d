//! Brings the groups in line with a config by applying the difference. Opening is the first such change.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use weir_io::WhenFull;

use super::Engine;
use super::sources::wants_kernel_shunt;
use crate::bundled::Bundled;
use crate::capture::{Command, Setup, Triage};
use crate::config::{Config, Group};
use crate::error::{Error, Result};
use crate::group::{Prepared, RunningGroup};
use crate::mode::Mode;
use crate::output::SinkOpener;
use crate::plan::{Addresses, Plan};
use crate::rules::Rules;
use crate::shunt_log::ShuntLog;

impl Engine {
    /// Makes a [`Plan`] and [switches](Self::reload_plan) to it, whatever its rules are.
    pub fn reload(&mut self, config: Config, rules: Rules) -> Result<()> {
        self.reload_plan(Plan::new(config, rules)?, true)
    }

    /// Switches to `plan` between two batches, losing no packet and no flow's state. It waits for nothing if the plan
    /// is a [successor](Plan::successor) of the one in force.
    ///
    /// Without `force`, it refuses rule files that are empty, half written or much smaller than before. On an error
    /// nothing has changed. A sensor that is no longer listed keeps its flows until they end.
    pub fn reload_plan(&mut self, mut plan: Plan, force: bool) -> Result<()> {
        if self.threads.stop.is_requested() || self.captures.are_done() {
            return Err(Error::Refused("weir is stopping".into()));
        }
        if let Some(table) = table_needing_restart(self.config(), plan.config()) {
            return Err(Error::Refused(format!("a change to [{table}] needs a restart")));
        }
        if !force && let Some(objection) = plan.rules().files.objection(&self.plan.rules().files) {
            return Err(Error::Refused(format!("{objection}; if that is meant, use `weir reload --force`")));
        }
        plan.look_up_hosts(&self.plan.addresses)?;
        self.apply(plan)
    }

    /// In host mode, whether the machine's addresses or listeners have changed so that the rules should be loaded and
    /// [reloaded](Self::reload) now. Ask at each tick, unless a reload is under way.
    pub fn has_host_changed(&mut self) -> bool {
        let Rules { host, load_time, .. } = self.plan.rules();
        host.as_ref().is_some_and(|known| self.host_watch.is_due(self.plan.config(), known, *load_time))
    }

    pub(super) fn apply(&mut self, plan: Plan) -> Result<()> {
        let config = plan.config();
        config.check_programs()?;
        self.check_exclusive_sinks(config)?;
        let (shunt_log, bundled) = self.open_logs(&plan)?;
        let opener = SinkOpener { bundled: bundled.clone(), ..self.sink_opener(&plan.addresses) };
        let mut changes = Vec::new();
        for (id, wanted) in (self.next_group_id..).zip(&config.groups) {
            let known = self.groups.iter().find(|group| group.config.name == wanted.name);
            let added = known.is_none().then(|| RunningGroup::new(id, wanted.clone(), config.is_live(), self.mode));
            let members = prepare(known.or(added.as_ref()).expect("a group is known or added"), wanted, &opener)?;
            changes.push((added, members));
        }

        // Nothing below can fail.
        self.next_group_id += config.groups.len() as u64;
        self.shunt_log = shunt_log;
        if let Some((bundled, detector)) = bundled.zip(plan.detector.clone().or(plan.screen_detector.clone())) {
            bundled.set_detector(detector);
            self.captures.send(&Command::Attach(bundled.clone()));
            self.bundled = Some(bundled);
        }
        for group in self.groups.iter_mut().filter(|group| group.is_listed()) {
            if config.groups.iter().all(|wanted| wanted.name != group.config.name) {
                tracing::info!("group {} is removed", group.config.name);
                group.close(&self.captures);
            }
        }
        for ((added, members), (wanted, stages)) in changes.into_iter().zip(config.groups.iter().zip(&plan.stages)) {
            self.groups.extend(added);
            let group = self.groups.iter_mut().find(|group| group.config.name == wanted.name);
            let group = group.expect("a group is known or added");
            group.discovered = still_discovered(group, wanted);
            group.config = wanted.clone();
            group.commit(members, &mut self.threads);
            let screening = self.bundled.clone().zip(plan.screen_detector.clone()).filter(|_| wanted.triage.enabled);
            let triage = screening
                .map(|(bundled, detector)| Triage::new(config, wanted, bundled, detector, group.audit.clone()));
            group.send_stages(
                Setup { stages: stages.clone(), shunt_log: self.shunt_log.clone(), triage },
                &self.captures,
            );
        }
        if !self.has_kernel_shunt && wants_kernel_shunt(config) && !wants_kernel_shunt(self.config()) {
            tracing::info!("flows are shunted after capture; shunting them in the kernel takes a restart");
        }
        plan.report();
        config.report_mismatches();
        self.plan = plan;
        Ok(())
    }

    /// The shunt log and the bundled sensors' logs: those that are open, and those that `plan` is the first to need.
    fn open_logs(&self, plan: &Plan) -> Result<(Option<ShuntLog>, Option<Arc<Bundled>>)> {
        let config = plan.config();
        let stop = &self.threads.stop;
        let detector = plan.detector.clone().or(plan.screen_detector.clone()).filter(|_| self.bundled.is_none());
        if let Some(dir) = config.log.dir.as_ref().filter(|_| config.shunt_log().is_some() || detector.is_some()) {
            let cannot = |error| Error::Failed(format!("cannot make {}: {error}", dir.display()));
            std::fs::create_dir_all(dir).map_err(cannot)?;
        }
        let when_full = if config.is_live() { WhenFull::Drop } else { WhenFull::Wait(stop.clone()) };
        let bundled = detector.map(|detector| Bundled::open(config, detector, &when_full, stop)).transpose()?;
        let open = Vec::from_iter(bundled.iter().flat_map(|new| new.logs.all()).cloned().chain(self.logs()));
        let shunt_log = ShuntLog::open(config, &open, &when_full)?;
        Ok((shunt_log.or_else(|| self.shunt_log.clone()), bundled.map(Arc::new).or_else(|| self.bundled.clone())))
    }

    pub(super) fn sink_opener<'a>(&self, addresses: &'a Addresses) -> SinkOpener<'a> {
        SinkOpener {
            bundled: self.bundled.clone(),
            addresses,
            is_live: self.config().is_live(),
            is_service: self.mode == Mode::Service,
            has_started: self.started.is_some(),
        }
    }

    /// A file or ring cannot pass from one sensor to another in one step: the first may still be writing.
    fn check_exclusive_sinks(&self, config: &Config) -> Result<()> {
        for (group, member) in config.groups.iter().flat_map(|group| group.members.iter().map(move |m| (group, m))) {
            let mut holders =
                self.sensors().filter(|sensor| sensor.member.target == member.target && !sensor.is_done());
            let other = holders.find(|sensor| (&sensor.id.group, &sensor.id.name) != (&group.name, &member.name));
            if let Some(other) = other.filter(|_| member.target.is_exclusive()) {
                return Err(Error::Refused(format!("{} is still in use by sensor {}", member.target, other.id)));
            }
        }
        Ok(())
    }
}

fn table_needing_restart(old: &Config, new: &Config) -> Option<&'static str> {
    let fixed = [
        ("inline", new.inline == old.inline),
        ("capture", new.capture == old.capture),
        ("shunt.kernel", new.kernel_shunt == old.kernel_shunt),
        ("control", new.control == old.control),
        ("log", new.log == old.log),
        ("sensor", new.sensor == old.sensor && new.groups.is_empty() == old.groups.is_empty()),
        ("host", new.host.enabled == old.host.enabled),
        ("eve", new.eve == old.eve),
        ("store", new.store == old.store),
        ("history", new.history.memory == old.history.memory),
        ("evidence", new.evidence == old.evidence),
        ("checksums", new.checksums == old.checksums),
        ("flow", new.flow == old.flow),
        ("stream", new.stream == old.stream),
        ("detect", new.detect == old.detect),
        ("protocols", new.protocols == old.protocols),
        ("parsers", new.parsers == old.parsers),
    ];
    fixed.into_iter().find(|(_, is_same)| !is_same).map(|(table, _)| table)
}

/// Opens what the members of `wanted` need and the running `group` lacks.
fn prepare(group: &RunningGroup, wanted: &Group, opener: &SinkOpener<'_>) -> Result<Vec<Prepared>> {
    let members = wanted.members_with(still_discovered(group, wanted));
    members.into_iter().map(|member| group.prepare(member, opener)).collect()
}

/// The addresses from DNS stay until the next look-up, unless there is to be none.
fn still_discovered(group: &RunningGroup, wanted: &Group) -> BTreeSet<SocketAddr> {
    wanted.discover.as_ref().map(|_| group.discovered.clone()).unwrap_or_default()
}

//! Brings the groups in line with a config by applying the difference. Opening is the first such change.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_io::{Bpf, EventLog, LogTarget, WhenFull};

use super::{Engine, Mode};
use crate::bundled::Bundled;
use crate::capture::Command;
use crate::fleet::{Fleet, Prepared};
use crate::lane::Setup;
use crate::sinks::Occasion;
use crate::{Config, Error, Group, Result, Rules};

impl Engine {
    /// Switches to `config` and `rules` between two batches, losing no packet and no flow's state.
    ///
    /// On an error nothing has changed. A sensor that is no longer listed keeps its flows until they end.
    pub fn reload(&mut self, config: Config, rules: Rules) -> Result<()> {
        if self.crew.stop.is_requested() || self.captures.are_done() {
            return Err(Error::Refused("weir is stopping".into()));
        }
        let fixed = [
            ("inline", config.inline == self.config.inline),
            ("capture", config.capture == self.config.capture),
            ("control", config.control == self.config.control),
            ("log", config.log == self.config.log),
            (
                "sensor",
                config.sensor == self.config.sensor && config.groups.is_empty() == self.config.groups.is_empty(),
            ),
            ("host", config.host.enabled == self.config.host.enabled),
            ("eve", config.eve == self.config.eve),
            ("checksums", config.checksums == self.config.checksums),
            ("flow", config.flow == self.config.flow),
            ("stream", config.stream == self.config.stream),
            ("detect", config.detect == self.config.detect),
            ("protocols", config.protocols == self.config.protocols),
        ];
        if let Some((table, _)) = fixed.iter().find(|(_, same)| !same) {
            return Err(Error::Refused(format!("a change to [{table}] needs a restart")));
        }
        self.apply(config, rules)
    }

    /// In host mode, whether the machine's addresses or listeners have changed so that the rules should be loaded and
    /// [reloaded](Self::reload) now. Ask at each tick, unless a reload is under way.
    pub fn has_host_changed(&mut self) -> bool {
        let Rules { host, load_time, .. } = &self.rules;
        host.as_ref().is_some_and(|known| self.watch.is_due(&self.config, known, *load_time))
    }

    /// Makes each log open its file afresh, as log rotation needs.
    pub fn reopen_logs(&self) {
        self.shunt_log.iter().for_each(EventLog::reopen);
        self.bundled.iter().for_each(|bundled| bundled.reopen_logs());
    }

    pub(super) fn apply(&mut self, config: Config, mut rules: Rules) -> Result<()> {
        config.check_here()?;
        self.check_exclusive_sinks(&config)?;
        if self.shunt_log.is_none() && config.groups.iter().any(|group| group.stages.shunt.log) {
            self.shunt_log = self.open_shunt_log()?;
        }
        let detector = config.has_bundled().then(|| rules.detector()).transpose()?;
        if let (None, Some(detector)) = (&self.bundled, &detector) {
            let bundled = Arc::new(Bundled::open(&config, detector.clone(), &self.crew.stop)?);
            self.captures.send(&Command::Watch(bundled.clone()));
            self.bundled = Some(bundled);
        }
        let mut changes = Vec::new();
        for group in &config.groups {
            let is_new = self.fleets.iter().all(|fleet| fleet.group.name != group.name);
            let new = is_new.then(|| Fleet::new(self.next_lane, group.clone(), config.is_live(), self.mode));
            self.next_lane += 1;
            let members = self.prepare(new.as_ref().unwrap_or_else(|| &self.fleets[self.position(group)]), group)?;
            changes.push((group, new, members, self.setup(group, &rules)?));
        }
        let unlisted = self.fleets.iter().filter(|f| f.listed && config.groups.iter().all(|g| g.name != f.group.name));
        let removals: Vec<_> =
            unlisted.map(|f| Ok((self.position(&f.group), self.setup(&f.group, &rules)?))).collect::<Result<_>>()?;

        // Nothing below can fail.
        self.bundled.iter().zip(detector).for_each(|(bundled, detector)| bundled.set_detector(detector));
        for (position, setup) in removals {
            let fleet = &mut self.fleets[position];
            tracing::info!("group {} is removed", fleet.group.name);
            fleet.listed = false;
            fleet.commit(Vec::new(), &mut self.crew);
            fleet.tell(Some(Setup { enabled: false, ..setup }), &self.captures);
        }
        for (group, new, members, setup) in changes {
            self.fleets.extend(new);
            let position = self.position(group);
            let fleet = &mut self.fleets[position];
            fleet.discovered = still_discovered(fleet, group);
            (fleet.group, fleet.listed) = (group.clone(), true);
            fleet.commit(members, &mut self.crew);
            fleet.tell(Some(setup), &self.captures);
        }
        rules.report(&config);
        config.report_mismatches();
        (self.config, self.rules) = (config, rules);
        Ok(())
    }

    fn position(&self, group: &Group) -> usize {
        self.fleets.iter().position(|fleet| fleet.group.name == group.name).expect("the group has a fleet")
    }

    pub(super) fn occasion(&self) -> Occasion {
        Occasion {
            bundled: self.bundled.clone(),
            live: self.config.is_live(),
            keep_files: self.mode == Mode::Service || self.started.is_some(),
        }
    }

    fn prepare(&self, fleet: &Fleet, group: &Group) -> Result<Vec<Prepared>> {
        let members = group.members_with(still_discovered(fleet, group));
        members.into_iter().map(|member| fleet.prepare(member, &self.occasion())).collect()
    }

    /// A file or ring cannot pass from one sensor to another in one step: the first may still be writing.
    fn check_exclusive_sinks(&self, config: &Config) -> Result<()> {
        for (group, member) in config.groups.iter().flat_map(|group| group.members.iter().map(move |m| (group, m))) {
            let mut holders = self.slots().filter(|slot| slot.member.target == member.target && !slot.is_done());
            let other = holders.find(|slot| (&slot.id.group, &slot.id.name) != (&group.name, &member.name));
            if let Some(other) = other.filter(|_| member.target.is_exclusive()) {
                return Err(Error::Refused(format!("{} is still in use by sensor {}", member.target, other.id)));
            }
        }
        Ok(())
    }

    fn setup(&self, group: &Group, rules: &Rules) -> Result<Setup> {
        let compile = |expression: &Option<String>| expression.as_deref().map(Bpf::new).transpose();
        Ok(Setup {
            enabled: true,
            selector: compile(&group.bpf)?,
            stages: group.stages.clone(),
            header_rules: rules.header.clone(),
            home_net: rules.set.home_net(),
            shunt_filter: compile(&group.stages.shunt.bpf)?,
            shunt_log: self.shunt_log.clone(),
        })
    }

    fn open_shunt_log(&self) -> Result<Option<EventLog>> {
        let Some(dir) = &self.config.log.dir else { return Ok(None) };
        std::fs::create_dir_all(dir)
            .map_err(|error| Error::Failed(format!("cannot make {}: {error}", dir.display())))?;
        let when_full = if self.config.is_live() { WhenFull::Drop } else { WhenFull::Wait(self.crew.stop.clone()) };
        Ok(Some(EventLog::open(&LogTarget::File(dir.join("shunted.json")), when_full)?))
    }
}

/// The addresses from DNS stay until the next look-up, unless there is to be none.
fn still_discovered(fleet: &Fleet, group: &Group) -> BTreeSet<std::net::SocketAddr> {
    group.discover.as_ref().map(|_| fleet.discovered.clone()).unwrap_or_default()
}

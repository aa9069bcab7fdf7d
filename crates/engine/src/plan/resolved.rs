//! The plan that `check`, `run` and `reload` share.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use weir_io::process::Capability;
use weir_io::{Bpf, SinkAddress};
use weir_rules::{AddressSet, HeaderRules};
use weir_sensor::Detector;
use weir_splitter::RelatedFlows;

use super::inputs::Inputs;
use crate::config::{Config, Group, Target};
use crate::error::{Error, Result};
use crate::rules::{Rules, StageOff};

/// A config with its rules and filters compiled, and its outputs checked against its inputs.
///
/// Making one is the slow part of a start or a reload. It changes nothing, and any thread can do it.
#[derive(Clone)]
pub struct Plan {
    config: Config,
    rules: Rules,
    /// The compiled rules, if any sensor is a bundled one.
    pub(crate) detector: Option<Arc<Detector>>,
    /// The same with their approximations, if any group has triage.
    pub(crate) screen_detector: Option<Arc<Detector>>,
    /// One for each group, in the config's order.
    pub(crate) stages: Vec<Stages>,
    stages_off: Vec<StageOff>,
    pub(crate) addresses: Addresses,
    pub(super) inputs: Inputs,
}

/// What one group does to packets.
#[derive(Clone)]
pub(crate) struct Stages {
    /// The group's `bpf`.
    pub(crate) selector: Option<Bpf>,
    pub(crate) splitter: weir_splitter::Config,
    pub(crate) header_rules: HeaderRules,
    /// Shared by the group's splitters, one on each capture thread.
    pub(crate) related_flows: RelatedFlows,
    pub(crate) home_net: AddressSet,
    pub(crate) shunt_filter: Option<Bpf>,
}

/// The sinks' `HOST:PORT` names that have been looked up.
#[derive(Clone, Default)]
pub(crate) struct Addresses(BTreeMap<String, SocketAddr>);

impl Plan {
    /// Loads the rules that `config` names, and plans a run with them.
    pub fn load(config: Config) -> Result<Self> {
        let rules = Rules::load(&config)?;
        Self::new(config, rules)
    }

    /// Plans a run with rules that are loaded already.
    pub fn new(config: Config, mut rules: Rules) -> Result<Self> {
        let inputs = Inputs::of(&config, Some(rules.set()));
        inputs.check_outputs(&config)?;
        Ok(Self {
            detector: config.has_bundled().then(|| rules.detector()).transpose()?,
            screen_detector: config.has_triage().then(|| rules.screen_detector()).transpose()?,
            stages: config.groups.iter().map(|group| Stages::new(group, &rules)).collect::<Result<_>>()?,
            stages_off: rules.stages_off(&config),
            addresses: Addresses::default(),
            inputs,
            config,
            rules,
        })
    }

    /// Plans a reload from this plan to `config`. It loads the rules, and asks DNS about hosts that are new.
    pub fn successor(&self, config: Config) -> Result<Self> {
        let rules = Rules::load_after(&config, Some(&self.rules))?;
        let mut plan = Self::new(config, rules)?;
        plan.look_up_hosts(&self.addresses)?;
        Ok(plan)
    }

    /// The config.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The rules.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Logs the rule counts, each way in which the config can cost an alert, and each key that has no effect.
    pub fn report(&self) {
        for warning in self.config.ignored_keys() {
            tracing::warn!("{warning}");
        }
        self.rules.report(&self.config);
    }

    /// The stages that the rules switch off.
    pub fn stages_off(&self) -> &[StageOff] {
        &self.stages_off
    }

    /// What the process must keep once everything is open, in order to reload, mirror links and clean up.
    pub fn capabilities(&self) -> Vec<Capability> {
        let makes_links = self.config.members().any(|member| matches!(member.target, Target::Veth { .. }));
        let mirrors_links = self.config.inline.as_ref().is_some_and(|inline| inline.mirror_link);
        let for_sinks = self.config.members().flat_map(|member| member.target.sink().kind().capabilities).copied();
        // A capture tells VXLAN sinks' output by its mark, and discovery opens them long after the start.
        let sends_vxlan = self.config.members().any(|member| matches!(member.target, Target::Vxlan(_)))
            || self.config.groups.iter().any(|group| group.discover.is_some());
        let marks = sends_vxlan && self.config.captured_interfaces().next().is_some();
        let mut capabilities = Vec::from_iter(marks.then(weir_io::VxlanSink::capability));
        for capability in for_sinks.chain((makes_links || mirrors_links).then_some(Capability::NetAdmin)) {
            if !capabilities.contains(&capability) {
                capabilities.push(capability);
            }
        }
        capabilities
    }

    /// Finds the address of each sink's host, asking DNS only about those that neither this nor `known` has.
    pub(crate) fn look_up_hosts(&mut self, known: &Addresses) -> Result<()> {
        let sinks = self.config.members().map(|member| member.target.sink());
        for sink in sinks.filter(|sink| sink.kind().address == SinkAddress::Host) {
            let name = sink.address().into_owned();
            let address = self.addresses.get(&name).or_else(|| known.get(&name)).map_or_else(|| look_up(&name), Ok)?;
            self.addresses.0.insert(name, address);
        }
        Ok(())
    }
}

impl Stages {
    fn new(group: &Group, rules: &Rules) -> Result<Self> {
        let compile = |expression: &Option<String>| expression.as_deref().map(Bpf::new).transpose();
        Ok(Self {
            selector: compile(&group.bpf)?,
            splitter: group.stages.clone(),
            header_rules: rules.header_rules_for(group),
            related_flows: RelatedFlows::default(),
            home_net: rules.set().home_net(),
            shunt_filter: compile(&group.stages.shunt.bpf)?,
        })
    }
}

impl Addresses {
    /// The address of `HOST:PORT`, if that is numeric or has been looked up.
    pub(crate) fn get(&self, name: &str) -> Option<SocketAddr> {
        name.parse().ok().or_else(|| self.0.get(name).copied())
    }
}

fn look_up(name: &str) -> Result<SocketAddr> {
    let unknown = |cause: &dyn std::fmt::Display| Error::Failed(format!("cannot resolve {name}: {cause}"));
    name.to_socket_addrs().map_err(|error| unknown(&error))?.min().ok_or_else(|| unknown(&"it has no address"))
}

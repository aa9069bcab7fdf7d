//! Compares a config with the machine, and says what will go wrong before it does.

use std::path::Path;

use weir_io::net::Interface;

use crate::{Config, Error, Member, Result, Target};

impl Config {
    /// The files, interfaces and programs that it names and this machine lacks, one sentence each.
    pub fn missing_here(&self) -> Vec<String> {
        let files = self.capture.files.iter().filter(|file| *file != Path::new("-") && !file.exists());
        let sinks = self.members().filter_map(|member| match &member.target {
            Target::Iface { name, .. } => Some(name),
            _ => None,
        });
        let ports = self.inline.iter().flat_map(|inline| &inline.ports);
        let interfaces = self.captured_interfaces().chain(sinks).chain(ports);
        let mut missing: Vec<_> = (files.map(|file| format!("no such file: {}", file.display())))
            .chain(interfaces.filter_map(|name| Some(Interface::open(name).err()?.to_string())))
            .chain(self.missing_programs())
            .collect();
        missing.sort();
        missing.dedup();
        missing
    }

    fn members(&self) -> impl Iterator<Item = &Member> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    pub(crate) fn captured_interfaces(&self) -> impl Iterator<Item = &String> {
        self.capture
            .interfaces
            .iter()
            .filter(|name| *name != "any" && !name.starts_with("ring:") && !name.starts_with("vxlan:"))
    }

    fn missing_programs(&self) -> impl Iterator<Item = String> {
        let exists = |program: &str| match program.contains('/') {
            true => Path::new(program).is_file(),
            false => {
                std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|d| d.join(program).is_file())
            }
        };
        let programs = self.members().filter_map(|member| member.process.as_ref()?.command.first());
        programs.filter(move |program| !exists(program)).map(|program| format!("no such program: {program}"))
    }

    /// Refuses what would destroy the input, or could never work.
    pub(crate) fn check_here(&self) -> Result<()> {
        let inputs: Vec<_> = self.capture.files.iter().filter_map(|file| file.canonicalize().ok()).collect();
        for member in self.members() {
            let Target::Pcap(path) = &member.target else { continue };
            if path.canonicalize().is_ok_and(|output| inputs.iter().any(|i| output.starts_with(i))) {
                return Err(Error::Refused(format!("{} is an input, and would be overwritten", path.display())));
            }
        }
        self.missing_programs().next().map_or(Ok(()), |missing| Err(Error::Failed(missing)))
    }

    /// Logs where frames will be larger than a sink can carry.
    pub(crate) fn report_mismatches(&self) {
        let sinks: Vec<_> = self.members().filter_map(|member| Some((member, sink_mtu(&member.target)?))).collect();
        for source in self.captured_interfaces().filter_map(|name| Interface::open(name).ok()) {
            let (name, mtu, offloads) = (source.name(), source.mtu().unwrap_or(0), source.offloads());
            if !source.is_up() {
                tracing::warn!("{name} has no link, so nothing arrives from it yet");
            }
            for (member, sink_mtu) in sinks.iter().filter(|(_, sink_mtu)| *sink_mtu < mtu) {
                let fate = "TCP frames are split and others";
                let sink = &member.target;
                tracing::warn!("{name} has MTU {mtu} but {sink} has {sink_mtu}: larger {fate} dropped and counted");
            }
            let merging = [("gro", offloads.gro), ("lro", offloads.lro)].into_iter().filter(|(_, on)| *on);
            for (offload, _) in merging.filter(|_| !sinks.is_empty()) {
                let fate = "split again";
                tracing::warn!(
                    "{name} has {} on, so TCP frames arrive merged and are {fate} to fit a sink's MTU; \
                     `ethtool -K {name} {offload} off` avoids that",
                    offload.to_uppercase()
                );
            }
        }
    }
}

fn sink_mtu(target: &Target) -> Option<u32> {
    match target {
        Target::Iface { name, .. } => Interface::open(name).and_then(|interface| interface.mtu()).ok(),
        Target::Veth { mtu, .. } => Some(*mtu),
        _ => None,
    }
}

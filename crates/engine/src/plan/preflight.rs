//! Compares a config with the machine, and says what will go wrong before it does.

use std::path::{Path, PathBuf};

use weir_io::SINK_KINDS;
use weir_io::net::Interface;

use super::resolved::Plan;
use crate::config::{Config, Target};
use crate::error::{Error, Result};

impl Config {
    /// The files, interfaces and programs that it names and this machine lacks, one sentence each.
    pub fn missing_here(&self) -> Vec<String> {
        let files = self.capture.files.iter().filter(|file| *file != Path::new("-") && !file.exists());
        let sinks = self.members().filter_map(|member| member.target.interface());
        let ports = self.inline.iter().flat_map(|inline| &inline.ports);
        let interfaces = self.captured_interfaces().chain(ports).cloned().chain(sinks);
        let mut missing: Vec<_> = (files.map(|file| format!("no such file: {}", file.display())))
            .chain(interfaces.filter_map(|name| Some(Interface::open(&name).err()?.to_string())))
            .chain(self.missing_programs())
            .collect();
        missing.sort();
        missing.dedup();
        missing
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

    /// Fails if a sensor's program is not there.
    pub(crate) fn check_programs(&self) -> Result<()> {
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
                let sink = &member.target;
                tracing::warn!(
                    "{name} has MTU {mtu} but {sink} has {sink_mtu}: larger TCP frames are split and others dropped \
                     and counted"
                );
            }
            let merging = [("gro", offloads.gro), ("lro", offloads.lro)].into_iter().filter(|(_, on)| *on);
            for (offload, _) in merging.filter(|_| !sinks.is_empty()) {
                tracing::warn!(
                    "{name} has {} on, so TCP frames arrive merged and are split again to fit a sink's MTU; \
                     `ethtool -K {name} {offload} off` avoids that",
                    offload.to_uppercase()
                );
            }
        }
    }
}

impl Plan {
    /// Renames the files of an earlier run that would pass for this run's, as after a run with more sensors.
    pub(crate) fn retire_stale_files(&self) {
        for kind in SINK_KINDS {
            let sinks = self.config().members().map(|member| (member.target.sink(), member.sink.settings(kind)));
            let sinks: Vec<_> = sinks.filter(|(sink, _)| sink.kind() == kind).collect();
            for file in (kind.stale_files)(&sinks) {
                let stale = format!("{} is from an earlier run", file.display());
                if self.inputs.contains(&file) {
                    tracing::warn!("{stale}, and keeps its name because it is an input");
                    continue;
                }
                let name = old_name(&file);
                match std::fs::rename(&file, &name) {
                    Ok(()) => tracing::warn!("{stale}, and is now {}", name.display()),
                    Err(error) => tracing::warn!("{stale}, and cannot be renamed: {error}"),
                }
            }
        }
    }
}

/// `FILE.old`, or the first of `FILE.old2`, `FILE.old3` and on that is free.
fn old_name(file: &Path) -> PathBuf {
    let name = |serial: u32| {
        let mut name = file.as_os_str().to_owned();
        name.push(if serial == 1 { ".old".to_owned() } else { format!(".old{serial}") });
        PathBuf::from(name)
    };
    (1..).map(name).find(|name| name.symlink_metadata().is_err()).expect("some name is free")
}

fn sink_mtu(target: &Target) -> Option<u32> {
    match target {
        Target::Veth { mtu, .. } => Some(*mtu),
        _ => Interface::open(&target.interface()?).and_then(|interface| interface.mtu()).ok(),
    }
}

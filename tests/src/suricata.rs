//! Real Suricata, version 8 if it is there, configured by `tests/data/suricata.yaml`.
//! It leaves `eve.json` in the folder that it is given.

use std::fs;
use std::path::Path;
use std::process::Command;

pub use weir_testkit::suricata_program as program;

use crate::hosts::Host;
use crate::{Findings, Process, data, findings, run};

/// What Suricata prints once it has started: version 6 writes `engine`, and later ones `Engine`.
pub const READY: &str = "ngine started";

/// Adds the arguments that every run has to a command that starts Suricata. The input is left to the caller.
pub fn configure<'a>(command: &'a mut Command, rules: &Path, folder: &Path) -> &'a mut Command {
    fs::create_dir_all(folder).unwrap();
    command
        .arg("-c")
        .arg(data("suricata.yaml"))
        .arg("-S")
        .arg(rules)
        .arg("-l")
        .arg(folder)
        .args(["--runmode", "single"])
}

/// The findings in a capture.
#[track_caller]
pub fn offline(rules: &Path, capture: &Path, folder: &Path) -> Findings {
    run(configure(&mut Command::new(program()), rules, folder).arg("-r").arg(capture)).success();
    findings([folder.join("eve.json")])
}

/// Starts Suricata on one of a host's interfaces, and waits until it captures.
#[track_caller]
pub fn live(host: &Host, interface: &str, rules: &Path, folder: &Path) -> Process {
    // Sockets of one namespace with one cluster id share their traffic, so each interface needs an id of its own.
    let cluster = interface.bytes().fold(0u16, |id, byte| id.wrapping_mul(31).wrapping_add(byte.into()));
    let mut command = host.command(program());
    configure(&mut command, rules, folder).arg(format!("--af-packet={interface}"));
    let mut sensor = Process::spawn(command.arg("--set").arg(format!("af-packet.0.cluster-id={cluster}")));
    // Suricata 6 says that it has started before it opens its sockets.
    if sensor.wait_for(READY).output().contains("Suricata version 6.") {
        sensor.wait_for("All AFP capture threads are running");
    }
    sensor
}

//! A file through the splitter into tcpdump: by a ring, and by a veth pair.

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use weir_io::process::children_cpu_time;
use weir_tests::hosts::{host, weir_on};
use weir_tests::rings::{attach, unique_name};
use weir_tests::{Finished, Process, run, weir};

use crate::{ROUNDS, median, mpps};

const IDLE_TIME: Duration = Duration::from_secs(10);

pub(crate) fn compare(capture: &Path) {
    let round = |_| {
        let (ring, veth) = (measure(|| by_ring(capture)), measure(|| by_veth(capture)));
        println!("ring {ring:.2}, veth {veth:.2} million packets per CPU second");
        ring / veth
    };
    println!("ring against veth: {:.1} times", median((0..ROUNDS).map(round)));
    idle();
}

/// Packets that tcpdump saved, for the CPU time of the splitter and tcpdump together.
fn measure(path: impl FnOnce() -> Finished) -> f64 {
    let before = children_cpu_time();
    let report = path().stderr;
    let captured = report.lines().find_map(|line| line.strip_suffix(" packets captured")?.parse().ok());
    mpps(captured.unwrap_or_else(|| panic!("no count in: {report}")), children_cpu_time() - before)
}

/// As root, tcpdump would change the owner of a file that it is told to write, even of /dev/null.
fn listen(mut tcpdump: Command, interface: &str) -> Process {
    tcpdump.args(["-B", "65536", "-w", "-", "-i", interface]);
    let mut tcpdump = Process::spawn_with(&mut tcpdump, Stdio::null(), Some(Stdio::null()));
    tcpdump.wait_for("listening on");
    tcpdump
}

fn by_ring(capture: &Path) -> Finished {
    let name = unique_name();
    let mut tcpdump = listen(attach("tcpdump"), &format!("ring:{name}-0"));
    run(weir().args(["split", "--to", &format!("ring:{name}"), "-r"]).arg(capture)).success();
    tcpdump.wait().success()
}

fn by_veth(capture: &Path) -> Finished {
    let (splitter, sensor) = (host(), host());
    splitter.connect("to", &sensor, "in", 65_535).unwrap();
    let mut tcpdump = listen(sensor.command("tcpdump"), "in");
    run(weir_on(&splitter).args(["split", "--to", "iface:to", "-r"]).arg(capture)).success();
    // The kernel hands tcpdump its last block after up to a second.
    sleep(Duration::from_millis(1500));
    tcpdump.stop()
}

/// What tcpdump uses on a silent ring, and on one that does not exist yet.
fn idle() {
    let (name, host) = (unique_name(), host());
    let mut splitter = Process::spawn(weir_on(&host).args(["split", "-i", "lo", "--to", &format!("ring:{name}")]));
    splitter.wait_for("capturing from");
    let readers = [0, 1].map(|n| listen(attach("tcpdump"), &format!("ring:{name}-{n}")));
    let before = readers.each_ref().map(Process::cpu_time);
    sleep(IDLE_TIME);
    let [with, without] = [0, 1].map(|n| 100.0 * (readers[n].cpu_time() - before[n]).div_duration_f64(IDLE_TIME));
    println!("an idle reader uses {with:.1}% of a core, and {without:.1}% while it has no writer");
    splitter.stop();
}

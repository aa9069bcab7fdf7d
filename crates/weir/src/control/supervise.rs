//! Keeps one sensor process running: starts it, reports when it listens, restarts it with back-off, and ends it.

use std::convert::Infallible;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use weir_engine::{Fault, Process, SensorId};

use super::event::{Event, EventSender, Stall};
use super::{notify, proc};

const FIRST_DELAY: Duration = Duration::from_millis(500);
/// A process that ran this long was healthy, and its restart is not held back by earlier ones.
const STABLE_AFTER: Duration = Duration::from_secs(60);
const LISTEN_POLL: Duration = Duration::from_millis(100);
/// SIGCHLD tells at once when the process itself stops. This is the time between looks at its descendants.
const STOP_POLL: Duration = Duration::from_secs(2);
const SLOW_START: Duration = Duration::from_secs(60);
/// Sensors open their socket a little before they read it: Suricata discards packets until all its threads are up.
const SETTLE: Duration = Duration::from_millis(500);
/// A sensor that polls its socket is never idle.
const LONGEST_SETTLE: Duration = Duration::from_secs(5);

/// Runs until `stop` fires or is dropped.
pub(super) async fn run(id: SensorId, process: Process, events: EventSender, mut stop: oneshot::Receiver<()>) {
    let mut delay = FIRST_DELAY.min(process.max_backoff);
    loop {
        let started = Instant::now();
        let ending = match spawn(&process) {
            Ok(mut child) => {
                let pid = child.id().expect("a child has a pid until it is awaited");
                tracing::info!("sensor {id}: started {} as process {pid}", process.command[0]);
                events.send(Event::Started(id.clone(), pid)).await;
                let status = tokio::select! {
                    status = child.wait() => Some(status),
                    never = report_listening(&id, pid, &process, &events) => match never {},
                    never = report_stops(&id, pid, &events) => match never {},
                    _ = &mut stop => None,
                };
                let Some(status) = status else {
                    end(&id, child, pid, process.stop_timeout).await;
                    return report_exit(&id, &events).await;
                };
                // Workers that it forked would hold the link and take the successor's packets.
                signal(pid, Signal::SIGKILL);
                let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
                format!("process {pid} ended ({status}); its output is in {}", process.console().display())
            }
            Err(error) => format!("cannot start {}: {error}", process.command[0]),
        };
        report_exit(&id, &events).await;
        if started.elapsed() >= STABLE_AFTER {
            delay = FIRST_DELAY.min(process.max_backoff);
        }
        tracing::warn!("sensor {id}: {ending}; next start in {}", humantime::format_duration(delay));
        if timeout(delay, &mut stop).await.is_ok() {
            return;
        }
        delay = (delay * 2).min(process.max_backoff);
    }
}

fn spawn(process: &Process) -> io::Result<Child> {
    let console = open_console(process)
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", process.console().display())))?;
    let mut command = std::process::Command::new(&process.command[0]);
    command.args(&process.command[1..]).envs(&process.env);
    command.stdin(Stdio::null()).stdout(console.try_clone()?).stderr(console);
    // Its own group keeps a terminal's Ctrl-C from it until Weir has flushed, and lets Weir end its children.
    command.process_group(0);
    for variable in notify::VARIABLES {
        command.env_remove(variable);
    }
    weir_io::process::die_with_parent(&mut command);
    Command::from(command).kill_on_drop(true).spawn()
}

fn open_console(process: &Process) -> io::Result<File> {
    fs::create_dir_all(&process.dir)?;
    OpenOptions::new().append(true).create(true).open(process.console())
}

/// A sensor gets traffic only once it captures: loading rules can take it minutes.
async fn report_listening(id: &SensorId, pid: u32, process: &Process, events: &EventSender) -> Infallible {
    match (process.ready_after, &process.link) {
        (Some(delay), _) => sleep(delay).await,
        (None, Some(link)) => {
            let mut polls = 0;
            while !has_packet_socket(link) {
                polls += 1;
                if LISTEN_POLL * polls == SLOW_START {
                    tracing::warn!(
                        "sensor {id} gets no traffic, as it has not opened {link}; see {}, or set supervise.ready_after",
                        process.console().display()
                    );
                }
                sleep(LISTEN_POLL).await;
            }
            let _never_idle = timeout(LONGEST_SETTLE, settle(pid)).await;
        }
        // A ring reports its own reader, as link state.
        (None, None) => {}
    }
    events.send(Event::Fault(id.clone(), Fault::Process, false)).await;
    std::future::pending().await
}

/// Waits until a sensor has been idle for [`SETTLE`]. On a busy machine its start goes on for longer than that.
async fn settle(pid: u32) {
    let mut idle = Duration::ZERO;
    while idle < SETTLE {
        sleep(LISTEN_POLL).await;
        idle = if proc::is_busy(pid) { Duration::ZERO } else { idle + LISTEN_POLL };
    }
}

/// A process that SIGSTOP or SIGTSTP has stopped keeps its link and its socket, and inspects nothing.
async fn report_stops(id: &SensorId, pid: u32, events: &EventSender) -> Infallible {
    let mut child_changes = unix::signal(SignalKind::child()).ok();
    let mut was_stopped = false;
    loop {
        match &mut child_changes {
            Some(changes) => drop(timeout(STOP_POLL, changes.recv()).await),
            None => sleep(STOP_POLL).await,
        }
        let stopped = proc::find_stopped(pid);
        if stopped.is_some() != was_stopped {
            was_stopped = stopped.is_some();
            if let Some(pid) = stopped {
                tracing::warn!("sensor {id}: a signal has stopped process {pid}; SIGCONT resumes it");
            }
            events.send(Event::Stall(id.clone(), Stall::Stopped, was_stopped)).await;
        }
    }
}

async fn report_exit(id: &SensorId, events: &EventSender) {
    events.send(Event::Exited(id.clone())).await;
    events.send(Event::Stall(id.clone(), Stall::Stopped, false)).await;
}

fn has_packet_socket(link: &str) -> bool {
    let Ok(index) = nix::net::if_::if_nametoindex(link).map(|index| index.to_string()) else { return false };
    // The columns are: sk RefCnt Type Proto Iface R(unning) Rmem User Inode.
    fs::read_to_string("/proc/thread-self/net/packet")
        .map_or(true, |table| table.lines().any(|row| row.split_whitespace().skip(4).take(2).eq([&index, "1"])))
}

async fn end(id: &SensorId, mut child: Child, pid: u32, patience: Duration) {
    // The last burst may still be in its capture ring, whose blocks are handed over on a timer.
    sleep(SETTLE).await;
    signal(pid, Signal::SIGTERM);
    signal(pid, Signal::SIGCONT);
    if timeout(patience, child.wait()).await.is_err() {
        tracing::warn!("sensor {id}: process {pid} ignored SIGTERM for {}", humantime::format_duration(patience));
    }
    signal(pid, Signal::SIGKILL);
    let _reaped = child.wait().await;
}

/// Signals a sensor and its children. They may all be gone already.
fn signal(pid: u32, signal: Signal) {
    let _gone = killpg(Pid::from_raw(pid as i32), signal);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sensor_has_settled_only_once_it_is_idle() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let settles = |script: &str, patience: Duration| {
            let mut sensor = std::process::Command::new("sh").args(["-c", script]).spawn().unwrap();
            let has_settled = runtime.block_on(async { timeout(patience, settle(sensor.id())).await.is_ok() });
            sensor.kill().unwrap();
            sensor.wait().unwrap();
            has_settled
        };
        assert!(!settles("while :; do :; done", 2 * SETTLE));
        assert!(settles("exec sleep 60", Duration::from_secs(30)));
    }
}

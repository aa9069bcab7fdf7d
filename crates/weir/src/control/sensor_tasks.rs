//! The tasks that look after sensors, kept in step with the engine's members by applying the difference.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use weir_engine::{DiscoverConfig, Engine, Fault, Member, Monitor, Process, SensorId, Target};

use super::eve::EveLog;
use super::event::{EventSender, Stall};
use super::polling::Polling;
use super::proc::ProcessId;
use super::state_file::Resources;
use super::{discover, drops, eve, probe, supervise};

/// The time between reads of an EVE log that is followed only for its alerts.
const ALERT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct SensorTasks {
    events: EventSender,
    /// Dropping a `JoinSet` ends its tasks.
    monitors: HashMap<SensorId, (Watched, JoinSet<()>)>,
    discoveries: HashMap<String, (DiscoverConfig, JoinSet<()>)>,
    supervisors: HashMap<SensorId, Supervisor>,
    /// Each log with the first sensor that named it, to which its alerts are credited.
    eve_logs: HashMap<PathBuf, (SensorId, Arc<EveLog>)>,
    /// The alerts of logs that are no longer followed.
    earlier_alerts: BTreeMap<String, u64>,
    stalls: HashSet<(SensorId, Stall)>,
    pids: HashMap<SensorId, ProcessId>,
    links: Vec<String>,
    polling: Polling,
}

/// What is watched of one sensor.
#[derive(PartialEq)]
struct Watched {
    monitor: Monitor,
    /// The EVE log that the config names, or else the one that a supervised Suricata writes.
    eve: Option<PathBuf>,
}

impl Watched {
    fn of(member: &Member) -> Self {
        let folder = member.process.as_ref().map(|it| suricata_log_folder(&it.command).map_or(&*it.dir, Path::new));
        let default = folder.map(|folder| folder.join("eve.json"));
        Self { monitor: member.monitor.clone(), eve: member.monitor.eve.clone().or(default) }
    }
}

/// The folder that `command` gives to Suricata with `-l`.
fn suricata_log_folder(command: &[String]) -> Option<&String> {
    let is_suricata = |word: &String| word.rsplit('/').next().is_some_and(|name| name.starts_with("suricata"));
    command.iter().skip_while(|word| !is_suricata(word)).skip_while(|word| *word != "-l").nth(1)
}

struct Supervisor {
    process: Process,
    /// Dropped to ask the task to end its process.
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<()>,
}

impl SensorTasks {
    pub(super) fn new(events: EventSender, polling: Polling) -> Self {
        Self {
            events,
            monitors: HashMap::new(),
            discoveries: HashMap::new(),
            supervisors: HashMap::new(),
            eve_logs: HashMap::new(),
            earlier_alerts: BTreeMap::new(),
            stalls: HashSet::new(),
            pids: HashMap::new(),
            links: Vec::new(),
            polling,
        }
    }

    pub(super) fn reconcile(&mut self, engine: &mut Engine) {
        let members = engine.members();
        self.monitor(&members, engine);

        let names = engine.config().groups.iter().filter_map(|g| Some((g.name.clone(), g.discover.clone()?)));
        reconcile_tasks(&mut self.discoveries, names.collect(), |group, config| {
            JoinSet::from_iter([discover::run(group.clone(), config.clone(), self.events.clone())])
        });

        self.links.clear();
        let mut processes = HashMap::new();
        for (id, member) in members {
            if let Target::Veth { ours, .. } = member.target {
                self.links.push(ours);
            }
            processes.extend(member.process.map(|process| (id, process)));
        }
        self.supervise(processes, engine);
    }

    fn monitor(&mut self, members: &[(SensorId, Member)], engine: &mut Engine) {
        let wanted: HashMap<_, _> = members.iter().map(|(id, member)| (id.clone(), Watched::of(member))).collect();
        self.eve_logs.retain(|path, (id, log)| {
            // A supervised process still logs while it ends.
            let is_wanted = wanted.values().any(|watched| watched.eve.as_ref() == Some(path));
            let keep = is_wanted || self.supervisors.contains_key(id);
            if !keep {
                let _reported_by_its_task = log.read();
                if log.alerts() > 0 {
                    *self.earlier_alerts.entry(id.to_string()).or_default() += log.alerts();
                }
            }
            keep
        });
        for (id, _) in members {
            if let Some(path) = wanted[id].eve.as_ref().filter(|path| !self.eve_logs.contains_key(*path)) {
                let log = EveLog::from_end(path.clone(), engine.audit(&id.group).unwrap_or_default());
                self.eve_logs.insert(path.clone(), (id.clone(), Arc::new(log)));
            }
        }
        self.stalls.retain(|(id, _)| wanted.contains_key(id));

        let mut monitors = std::mem::take(&mut self.monitors);
        for id in reconcile_tasks(&mut monitors, wanted, |id, watched| self.start_monitor(id, watched)) {
            // The check that found a fault may be gone, and could never clear it.
            engine.set_fault(&id, Fault::Probe, false);
            self.set_stall(engine, id, Stall::NotAnswering, false);
        }
        self.monitors = monitors;
    }

    fn start_monitor(&self, id: &SensorId, Watched { monitor, eve }: &Watched) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        if let Some(target) = &monitor.probe {
            tasks.spawn(probe::run(id.clone(), target.clone(), monitor.clone(), self.events.clone()));
        }
        if monitor.polls_drops() {
            tasks.spawn(drops::run(id.clone(), monitor.clone(), self.polling.clone(), self.events.clone()));
        }
        if let Some(path) = eve {
            let wants_drops = monitor.eve.is_some() && !monitor.polls_drops();
            let interval = if wants_drops { monitor.interval } else { ALERT_INTERVAL };
            let log = self.eve_logs[path].1.clone();
            tasks.spawn(eve::run(id.clone(), log, interval, wants_drops, self.polling.clone(), self.events.clone()));
        }
        tasks
    }

    /// A changed command takes effect only once the old process is gone: the two would share a link and a folder.
    fn supervise(&mut self, wanted: HashMap<SensorId, Process>, engine: &mut Engine) {
        self.supervisors.retain(|id, supervisor| {
            if wanted.get(id) != Some(&supervisor.process) && supervisor.stop.take().is_some() {
                engine.set_fault(id, Fault::Process, wanted.contains_key(id));
            }
            !supervisor.task.is_finished()
        });
        self.pids.retain(|id, _| self.supervisors.contains_key(id));
        for (id, process) in wanted {
            self.supervisors.entry(id).or_insert_with_key(|id| {
                let (stop, stopped) = oneshot::channel();
                let task = tokio::spawn(supervise::run(id.clone(), process.clone(), self.events.clone(), stopped));
                Supervisor { process, stop: Some(stop), task }
            });
        }
    }

    pub(super) fn set_pid(&mut self, id: SensorId, pid: Option<u32>) {
        match pid.and_then(ProcessId::of) {
            Some(process) => self.pids.insert(id, process),
            None => self.pids.remove(&id),
        };
    }

    /// A sensor has the fault `stalled` while any cause of it holds.
    pub(super) fn set_stall(&mut self, engine: &mut Engine, id: SensorId, cause: Stall, present: bool) {
        if present {
            self.stalls.insert((id.clone(), cause));
        } else {
            self.stalls.remove(&(id.clone(), cause));
        }
        engine.set_fault(&id, Fault::Stalled, self.stalls.iter().any(|(other, _)| *other == id));
    }

    /// The alerts so far of each sensor whose log is, or was, followed.
    pub(super) fn alerts(&self) -> BTreeMap<String, u64> {
        let mut alerts = self.earlier_alerts.clone();
        for (id, log) in self.eve_logs.values() {
            *alerts.entry(id.to_string()).or_default() += log.alerts();
        }
        alerts
    }

    /// Counts the alerts that the sensors logged as they ended.
    pub(super) fn read_last_alerts(&self) {
        for (_, log) in self.eve_logs.values() {
            let _reported_by_its_task = log.read();
        }
    }

    /// Passes a reload on to the processes that take a signal for it.
    pub(super) fn signal_reload(&self, engine: &Engine) {
        for (id, supervisor) in self.supervisors.iter().filter(|(_, supervisor)| supervisor.stop.is_some()) {
            // A process that is still starting may not handle the signal yet, and would die of it.
            let pid = self.pids.get(id).filter(|_| !engine.has_fault(id, Fault::Process));
            if let (Some(signal), Some(process)) = (supervisor.process.reload_signal, pid) {
                let _gone = kill(Pid::from_raw(process.pid as i32), signal);
            }
        }
    }

    pub(super) fn resources(&self) -> Resources {
        Resources { links: self.links.clone(), processes: self.pids.values().cloned().collect() }
    }

    /// Ends every task and process. It is done when [`Self::has_stopped`].
    pub(super) fn stop(&mut self) {
        self.monitors.clear();
        self.discoveries.clear();
        for supervisor in self.supervisors.values_mut() {
            supervisor.stop = None;
        }
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.supervisors.values().all(|supervisor| supervisor.task.is_finished())
    }
}

/// Makes `running` match `wanted`, and returns the keys whose tasks it started.
fn reconcile_tasks<K: Eq + Hash + Clone, V: PartialEq>(
    running: &mut HashMap<K, (V, JoinSet<()>)>,
    wanted: HashMap<K, V>,
    start: impl Fn(&K, &V) -> JoinSet<()>,
) -> Vec<K> {
    running.retain(|key, (spec, _)| wanted.get(key) == Some(spec));
    let mut started = Vec::new();
    for (key, spec) in wanted {
        running.entry(key).or_insert_with_key(|key| {
            started.push(key.clone());
            let tasks = start(key, &spec);
            (spec, tasks)
        });
    }
    started
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_suricatas_own_log_flag_names_the_folder() {
        let folder = |line: &str| suricata_log_folder(&Vec::from_iter(line.split(' ').map(String::from))).cloned();
        assert_eq!(folder("bash -l /usr/bin/suricata8 -i eth0 -l /logs/0").as_deref(), Some("/logs/0"));
        assert_eq!([folder("suricata -i eth0"), folder("tcpdump -l -i eth0")], [None, None]);
    }
}

//! The tasks that look after sensors, kept in step with the engine's members by applying the difference.

use std::collections::HashMap;
use std::hash::Hash;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use weir_engine::{DiscoverConfig, Engine, Fault, Monitor, Process, SensorId, Target};

use super::event::EventSender;
use super::state_file::{ProcessId, Resources};
use super::{discover, drops, eve, probe, supervise};

pub(super) struct SensorTasks {
    events: EventSender,
    /// Dropping a `JoinSet` ends its tasks.
    monitors: HashMap<SensorId, (Monitor, JoinSet<()>)>,
    discoveries: HashMap<String, (DiscoverConfig, JoinSet<()>)>,
    supervisors: HashMap<SensorId, Supervisor>,
    pids: HashMap<SensorId, ProcessId>,
    links: Vec<String>,
}

struct Supervisor {
    process: Process,
    /// Dropped to ask the task to end its process.
    stop: Option<oneshot::Sender<()>>,
    task: JoinHandle<()>,
}

impl SensorTasks {
    pub(super) fn new(events: EventSender) -> Self {
        let (monitors, discoveries, supervisors, pids) = Default::default();
        Self { events, monitors, discoveries, supervisors, pids, links: Vec::new() }
    }

    pub(super) fn reconcile(&mut self, engine: &mut Engine) {
        let members = engine.members();
        let events = &self.events;
        let monitors = members.iter().map(|(id, member)| (id.clone(), member.monitor.clone()));
        for id in reconcile_tasks(&mut self.monitors, monitors.collect(), |id, monitor| watch(id, monitor, events)) {
            // The check that found a fault may be gone, and could never clear it.
            engine.set_fault(&id, Fault::Probe, false);
            engine.set_fault(&id, Fault::Stalled, false);
        }

        let names = engine.config().groups.iter().filter_map(|g| Some((g.name.clone(), g.discover.clone()?)));
        reconcile_tasks(&mut self.discoveries, names.collect(), |group, config| {
            JoinSet::from_iter([discover::run(group.clone(), config.clone(), events.clone())])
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

    /// Passes a reload on to the processes that take a signal for it.
    pub(super) fn signal_reload(&self, engine: &Engine) {
        for (id, supervisor) in self.supervisors.iter().filter(|(_, supervisor)| supervisor.stop.is_some()) {
            // One that is still starting may not handle the signal yet, and would die of it.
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
        self.supervisors.values_mut().for_each(|supervisor| supervisor.stop = None);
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

fn watch(id: &SensorId, monitor: &Monitor, events: &EventSender) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    if let Some(target) = &monitor.probe {
        tasks.spawn(probe::run(id.clone(), target.clone(), monitor.clone(), events.clone()));
    }
    if monitor.polls_drops() {
        tasks.spawn(drops::run(id.clone(), monitor.clone(), events.clone()));
    }
    if let Some(path) = &monitor.eve {
        tasks.spawn(eve::run(id.clone(), path.clone(), monitor.clone(), events.clone()));
    }
    tasks
}

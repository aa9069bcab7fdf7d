//! A Suricata process, driven over its command socket, so that the packets' CPU can be told from the rules'.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::{Pid, SysconfVar, sysconf};
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_engine::Config;
use weir_io::Stop;
use weir_packet::{Time, build};
use weir_rules::Selection;

use super::suricata_config::{Logging, config_file, joined, overrides, rule_file};
use crate::{Error, Result, scratch};

const PCAP_HEADER_LEN: u64 = 24;
/// How often it is asked whether it has finished a file. The questions cost it CPU, which is measured.
const POLL: Duration = Duration::from_millis(25);
/// It answers nothing while it clears its tables after a file.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);
/// A capture of one packet.
const LONE_PACKET: &str = "lone.pcap";
const SOCKET: &str = "socket";
/// A ring of 32 MiB, and flows that are soon forgotten, since a replay's are never seen again.
const LIVE: [&str; 12] = [
    "af-packet.0.threads=1",
    "af-packet.0.cluster-id=1",
    "af-packet.0.cluster-type=cluster_flow",
    "af-packet.0.use-mmap=yes",
    "af-packet.0.tpacket-v3=yes",
    "af-packet.0.block-size=262144",
    "af-packet.0.ring-size=3584",
    "unix-command.enabled=yes",
    "vlan.use-for-tracking=true",
    "flow-timeouts.default.established=20",
    "flow-timeouts.tcp.established=20",
    "flow-timeouts.udp.established=20",
];

pub(crate) struct Suricata {
    /// What started it. It is never changed again, so a panic cannot leave it half made.
    command: AssertUnwindSafe<Box<Command>>,
    child: Child,
    socket: Option<BufReader<UnixStream>>,
    /// The CPU and wall time that a file takes even if it has no packets to speak of.
    overhead: (Duration, Duration),
    /// Suricata 8 keeps the counts of all thresholds from one file to the next, and no command clears them.
    keeps_thresholds: bool,
    /// Whether it has inspected a capture.
    is_used: bool,
    stop: Stop,
    folder: TempDir,
}

impl Suricata {
    /// Starts one that waits to be given files.
    pub(super) fn for_files(
        program: &Path,
        yaml: Option<&Path>,
        logging: Logging,
        config: &Config,
        stop: &Stop,
    ) -> Result<Self> {
        let mut command = Command::new(program);
        if config.sensor.workers == 1 {
            command.args(["--runmode", "single"]);
        } else {
            let cpus = sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1);
            let ratio = (config.sensor.workers as f64 + 0.5) / cpus as f64;
            command.args(["--runmode", "autofp", "--set", &format!("threading.detect-thread-ratio={ratio}")]);
        }
        command.args(["--set", "pcap-file.checksum-checks=no"]);
        let mut suricata = Self::start(command, yaml, logging, config, None, stop)?;

        let frame = build::Path::new("10.128.0.1:9", "198.18.0.1:9").udp(b"");
        scratch::write(&suricata.folder.path().join(LONE_PACKET), build::pcap([(Time::new(1, 0), frame)]))?;
        let mut trial = || suricata.read_lone_packet();
        let (first, second, third) = (trial()?, trial()?, trial()?);
        suricata.overhead = (first.0.min(second.0).min(third.0), first.1.min(second.1).min(third.1));
        let version = suricata.ask(json!({"command": "version"}))?;
        suricata.keeps_thresholds = !version.as_str().is_some_and(|version| version.starts_with("7."));
        Ok(suricata)
    }

    /// Starts one that captures from `interface`, on one thread. `command` names the program.
    pub(crate) fn live(
        mut command: Command,
        interface: &str,
        yaml: Option<&Path>,
        config: &Config,
        selection: Option<&Selection>,
        stop: &Stop,
    ) -> Result<Self> {
        command.args(["--runmode", "workers", "-k", "none", &format!("--af-packet={interface}")]);
        command.args(["--set", &format!("af-packet.0.interface={interface}")]);
        command.args(LIVE.iter().flat_map(|setting| ["--set", setting]));
        Self::start(command, yaml, Logging::Alerts, config, selection, stop)
    }

    /// Runs `command`, which names the program and its input, and waits until it has loaded the rules of `config`,
    /// or those of them in `selection`.
    fn start(
        mut command: Command,
        yaml: Option<&Path>,
        logging: Logging,
        config: &Config,
        selection: Option<&Selection>,
        stop: &Stop,
    ) -> Result<Self> {
        let folder = scratch::folder()?;
        let (socket, output) = (folder.path().join(SOCKET), folder.path().join("output"));
        let yaml = config_file(command.get_program(), yaml, logging, config, folder.path())?;
        command.arg("-c").arg(yaml);
        command.arg("-S").arg(rule_file(&config.rules, selection, folder.path())?);
        command.arg(joined("--unix-socket=", &socket));
        // Suricata 6 refuses `-l` beside `--unix-socket`.
        command.arg("--set").arg(joined("default-log-dir=", folder.path()));
        command.args(overrides(config).into_iter().flat_map(|setting| ["--set".into(), setting]));
        // Suricata 8 then compiles the rules only at its first start.
        command.args(["--set", "detect.sgh-mpm-caching=yes", "--set"]);
        command.arg(joined("detect.sgh-mpm-caching-path=", folder.path()));
        let log = File::create(&output).and_then(|log| Ok((log.try_clone()?, log)));
        let (stdout, stderr) = log.map_err(Error::cannot("write", &output))?;
        weir_io::process::die_with_parent(command.stdin(Stdio::null()).stdout(stdout).stderr(stderr));
        let child = command.spawn().map_err(Error::cannot("run", command.get_program().as_ref()))?;

        let mut suricata = Self {
            command: AssertUnwindSafe(Box::new(command)),
            child,
            socket: None,
            overhead: Default::default(),
            keeps_thresholds: false,
            is_used: false,
            stop: stop.clone(),
            folder,
        };
        suricata.connect()?;
        let counts = &suricata.ask(json!({"command": "ruleset-stats"}))?[0];
        match (counts["rules_loaded"].as_u64(), counts["rules_failed"].as_u64()) {
            (Some(0), _) => return Err(suricata.failure("loaded no rule")),
            (_, Some(failed @ 1..)) => tracing::warn!("Suricata refused {failed} of the rules"),
            _ => {}
        }
        Ok(suricata)
    }

    fn connect(&mut self) -> Result<()> {
        while self.socket.is_none() {
            self.pause()?;
            let stream = UnixStream::connect(self.folder.path().join(SOCKET)).ok();
            self.socket = stream.filter(|it| it.set_read_timeout(Some(ANSWER_TIMEOUT)).is_ok()).map(BufReader::new);
        }
        self.ask(json!({"version": "0.2"})).map(drop)
    }

    fn kill(&mut self) {
        let _gone = self.child.kill().and_then(|()| self.child.wait());
        self.socket = None;
    }

    /// Replaces the process with one that has read no traffic.
    fn restart(&mut self) -> Result<()> {
        self.kill();
        self.child = self.command.spawn().map_err(Error::cannot("run", self.command.get_program().as_ref()))?;
        self.connect()?;
        // A process's first file costs more than the overhead that was measured.
        self.read_lone_packet().map(drop)
    }

    fn read_lone_packet(&mut self) -> Result<(Duration, Duration)> {
        self.read(&self.folder.path().join(LONE_PACKET), scratch::folder()?.path())
    }

    /// Has it read `capture` and log to `logs`. Returns the CPU and wall time that the packets took.
    pub(super) fn inspect(&mut self, capture: &Path, logs: &Path) -> Result<(Duration, Duration)> {
        let capture = capture.canonicalize().map_err(Error::cannot("read", capture))?;
        // It would wait a minute for a first packet.
        if fs::metadata(&capture).is_ok_and(|file| file.len() <= PCAP_HEADER_LEN) {
            return Ok(Default::default());
        }
        if std::mem::replace(&mut self.is_used, true) && self.keeps_thresholds {
            self.restart()?;
        }
        let (cpu, wall) = self.read(&capture, logs)?;
        if scratch::list(logs, |name| name.ends_with(".json"))?.is_empty() {
            return Err(
                self.failure("wrote no EVE log; its config needs an eve-log with a relative name such as eve.json")
            );
        }
        Ok((cpu.saturating_sub(self.overhead.0), wall.saturating_sub(self.overhead.1)))
    }

    fn read(&mut self, capture: &Path, logs: &Path) -> Result<(Duration, Duration)> {
        let (cpu, began) = (self.cpu_time()?, Instant::now());
        let arguments = json!({"filename": capture.to_string_lossy(), "output-dir": logs.to_string_lossy()});
        self.ask(json!({"command": "pcap-file", "arguments": arguments}))?;
        while self.ask(json!({"command": "pcap-file-number"}))? != 0
            || self.ask(json!({"command": "pcap-current"}))? != "None"
        {
            self.pause()?;
        }
        Ok((self.cpu_time()? - cpu, began.elapsed()))
    }

    /// Whether it keeps the counts of `track by_rule` from one file to the next, as Suricata 7 does.
    pub(super) fn keeps_counts_by_rule(&self) -> bool {
        !self.keeps_thresholds
    }

    /// The packets that have reached `interface` so far, and those of them that it dropped.
    pub(crate) fn counters(&mut self, interface: &str) -> Result<(u64, u64)> {
        let stat = self.ask(json!({"command": "iface-stat", "arguments": {"iface": interface}}))?;
        Ok((stat["pkts"].as_u64().unwrap_or(0), stat["drop"].as_u64().unwrap_or(0)))
    }

    /// Where a live one logs.
    pub(crate) fn logs(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn cpu_time(&self) -> Result<Duration> {
        let clock = nix::time::clock_getcpuclockid(Pid::from_raw(self.child.id() as i32));
        Ok(clock.and_then(|clock| clock.now()).map_err(|_| self.failure("ended"))?.into())
    }

    fn pause(&mut self) -> Result<()> {
        std::thread::sleep(POLL);
        Error::if_stopped(&self.stop)?;
        self.child.try_wait().ok().flatten().map_or(Ok(()), |status| Err(self.failure(&format!("ended ({status})"))))
    }

    fn ask(&mut self, request: Value) -> Result<Value> {
        let mut exchange = || -> io::Result<Value> {
            let (socket, mut line) = (self.socket.as_mut().ok_or(io::ErrorKind::NotConnected)?, String::new());
            socket.get_mut().write_all(format!("{request}\n").as_bytes())?;
            socket.read_line(&mut line)?;
            Ok(serde_json::from_str(&line)?)
        };
        let reply = exchange();
        Error::if_stopped(&self.stop)?;
        match reply {
            Ok(mut reply) if reply["return"] == "OK" => Ok(reply["message"].take()),
            Ok(reply) => Err(self.failure(&format!("answered {}", reply["message"]))),
            Err(error) => Err(self.failure(&format!("does not answer ({error})"))),
        }
    }

    /// Says `what` it did, with its first error, which is the likeliest cause.
    fn failure(&self, what: &str) -> Error {
        let output = fs::read(self.folder.path().join("output")).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        let error = output.lines().find(|line| line.starts_with("E:") || line.contains("Error"));
        Error::failed(format_args!("Suricata {what}{}", error.map(|line| format!(": {line}")).unwrap_or_default()))
    }
}

impl Drop for Suricata {
    fn drop(&mut self) {
        self.kill();
    }
}

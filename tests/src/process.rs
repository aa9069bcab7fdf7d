//! Running programs, with a deadline, and never leaving one behind.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, SysconfVar, sysconf};
use tempfile::NamedTempFile;

/// Only a test that is going to fail waits this long, so it can suit a loaded machine.
const DEADLINE: Duration = Duration::from_secs(60);

/// Polls until `ready`, and fails after a minute.
#[track_caller]
pub fn wait_until(what: &str, ready: impl FnMut() -> bool) {
    assert!(poll(ready), "timed out waiting until {what}");
}

fn poll(mut ready: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !ready() {
        if start.elapsed() > DEADLINE {
            return false;
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(25)));
    }
    true
}

/// Runs a command to its end, with no input.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Process::spawn(command).wait()
}

/// A running program. It is killed when this is dropped, or when the thread that started it ends.
pub struct Process {
    child: Child,
    name: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// A program that has ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit status, unless a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Process {
    /// Starts a command with no input, and records its output.
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with(command, Stdio::null(), None)
    }

    /// Starts a command with the given input and, if there is one, the given output.
    #[track_caller]
    pub fn spawn_with(command: &mut Command, input: Stdio, output: Option<Stdio>) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let name = format!("{command:?}");
        command.stdin(input).stdout(output.unwrap_or_else(|| stdout.reopen().unwrap().into()));
        let child = weir_io::process::die_with_parent(command.stderr(stderr.reopen().unwrap())).spawn();
        // The command would keep its ends of any pipes open.
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {name}: {error}")), name, stdout, stderr }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output and then its standard error, so far.
    pub fn output(&self) -> String {
        text(&self.stdout) + &text(&self.stderr)
    }

    /// Whether it has not ended.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until it has printed `words`.
    #[track_caller]
    pub fn wait_for(&mut self, words: &str) -> &mut Self {
        poll(|| !self.is_running() || self.output().contains(words));
        assert!(self.output().contains(words), "{} did not print {words:?}:\n{}", self.name, self.output());
        self
    }

    /// The user and system time that it has used, to the kernel's tick.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        let ticks: u64 = fields.skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
        Duration::from_secs(ticks) / sysconf(SysconfVar::CLK_TCK).unwrap().unwrap() as u32
    }

    /// Sends it a signal.
    #[track_caller]
    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        assert!(self.is_running(), "{} ended before {signal}:\n{}", self.name, self.output());
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
        self
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn wait(&mut self) -> Finished {
        assert!(poll(|| !self.is_running()), "{} did not end:\n{}", self.name, self.output());
        Finished { code: self.child.wait().unwrap().code(), stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }

    /// Sends SIGTERM, and expects exit status 0.
    #[track_caller]
    pub fn stop(&mut self) -> Finished {
        self.signal(Signal::SIGTERM).wait().success()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Finished {
    /// Expects exit status 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Expects exit status `code`, and exactly one line of standard error that has all of `words`.
    #[track_caller]
    pub fn failure(self, code: i32, words: &[&str]) -> Self {
        let lines = self.stderr.lines().filter(|line| words.iter().all(|word| line.contains(word))).count();
        assert_eq!((self.code, lines), (Some(code), 1), "expected one line with {words:?}:\n{}", self.stderr);
        self
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

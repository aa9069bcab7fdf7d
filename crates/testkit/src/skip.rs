//! Skipping tests that cannot run here.

use std::io::Write;
use std::sync::LazyLock;
use std::{env, io, thread};

use nix::sched::{CloneFlags, unshare};

/// Something that a test cannot do without.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// The right to make network namespaces.
    Root,
    /// A program on the `PATH`.
    Program(&'static str),
    /// The [`suricata_program`].
    Suricata,
}

/// Leaves the test, with a line that starts `SKIPPED:`, unless all of the needs are met. With `CI=true` it fails.
///
/// As in `require!(Root, Suricata, Program("tc"))`.
#[macro_export]
macro_rules! require {
    ($($need:expr),+) => {{
        use $crate::Need::*;
        if [$($need),+].into_iter().any($crate::is_missing) {
            return;
        }
    }};
}

/// The test behind [`require!`].
pub fn is_missing(need: Need) -> bool {
    static IS_ROOT: LazyLock<bool> =
        LazyLock::new(|| thread::spawn(|| unshare(CloneFlags::CLONE_NEWNET)).join().unwrap().is_ok());
    let lacking = match need {
        Need::Root if !*IS_ROOT => "root",
        Need::Program(name) if !on_path(name) => name,
        Need::Suricata if !on_path(suricata_program()) => suricata_program(),
        _ => return false,
    };
    let line = format!("SKIPPED: {} needs {lacking}", thread::current().name().unwrap_or("a test"));
    // Not `eprintln!`, whose output is hidden for a test that passes.
    io::stderr().write_all(format!("\n{line}\n").as_bytes()).unwrap();
    assert!(env::var("CI").as_deref() != Ok("true"), "{line}");
    true
}

/// The Suricata that tests run: `$SURICATA`, or else `suricata8` if it is on the `PATH`, or else `suricata`.
pub fn suricata_program() -> &'static str {
    static PROGRAM: LazyLock<String> = LazyLock::new(|| {
        env::var("SURICATA").unwrap_or_else(|_| if on_path("suricata8") { "suricata8" } else { "suricata" }.into())
    });
    &PROGRAM
}

fn on_path(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

//! Skipping tests that cannot run here.

use std::io::Write;
use std::sync::LazyLock;
use std::{env, io, thread};

use weir_io::net::Namespace;

/// Something that a test cannot do without.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// The right to make network namespaces.
    Root,
    /// A program on the `PATH`.
    Program(&'static str),
}

/// Leaves the test, with a line that starts `SKIPPED:`, unless all of the needs are met. With `CI=true` it fails.
///
/// As in `require!(Root, Program("suricata"))`.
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
    static IS_ROOT: LazyLock<bool> = LazyLock::new(|| Namespace::new().is_ok());
    let on_path = |name| env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(name).is_file());
    let lacking = match need {
        Need::Root if !*IS_ROOT => "root",
        Need::Program(name) if !on_path(name) => name,
        _ => return false,
    };
    let line = format!("SKIPPED: {} needs {lacking}", thread::current().name().unwrap_or("a test"));
    // Not `eprintln!`, whose output is hidden for a test that passes.
    io::stderr().write_all(format!("\n{line}\n").as_bytes()).unwrap();
    assert!(env::var("CI").as_deref() != Ok("true"), "{line}");
    true
}

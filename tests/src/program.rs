//! Finding the program under test, and the repository's files.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// A command that runs `weir`.
pub fn weir() -> Command {
    Command::new(weir_path())
}

/// A command that runs `weir` in `folder`, with `arguments` split at white space.
pub fn weir_in(folder: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = weir();
    command.current_dir(folder).args(arguments.split_whitespace());
    command
}

/// The binary named by `$WEIR`, or else the one in this test's profile, brought up to date on first use.
pub fn weir_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("WEIR") {
        Some(path) => repository().join(path),
        None => build(),
    });
    &PATH
}

fn build() -> PathBuf {
    // A test binary is TARGET/PROFILE/deps/NAME.
    let folder = env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args(["build", "--quiet", "--package", "weir", "--package", "weir-pcap-shim"]);
    if folder.ends_with("release") {
        cargo.arg("--release");
    }
    assert!(cargo.status().unwrap().success(), "cannot build weir");
    folder.join("weir")
}

/// The repository's root.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file in `tests/data`.
pub fn data(name: &str) -> PathBuf {
    repository().join("tests/data").join(name)
}

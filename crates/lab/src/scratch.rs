//! Files that last only as long as a measurement.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Error, Result};

/// A private folder under `TMPDIR`, removed when it is dropped.
pub(crate) fn folder() -> Result<TempDir> {
    tempfile::Builder::new().prefix("weir-").tempdir().map_err(Error::cannot("make a folder in", &std::env::temp_dir()))
}

pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, contents).map_err(Error::cannot("write", path))
}

/// The files in `folder` whose names `wanted` accepts, in order.
pub(crate) fn list(folder: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(Error::cannot("read", folder))?.into_iter();
    let mut files: Vec<_> =
        entries.filter(|it| wanted(&it.file_name().to_string_lossy())).map(|it| it.path()).collect();
    files.sort();
    Ok(files)
}

//! Folders that are removed when the test ends.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// An empty folder.
pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("weir-test-").tempdir().unwrap()
}

/// A folder of files, each given by its relative path and its text.
pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = scratch();
    for (name, text) in files {
        write_file(&folder, name, text);
    }
    folder
}

/// Writes the file with the relative path `name` in `folder`, and returns its whole path.
pub fn write_file(folder: impl AsRef<Path>, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.as_ref().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}

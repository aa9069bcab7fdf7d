//! Folders that are removed when the test ends.

use std::fs;

use tempfile::TempDir;

/// An empty folder.
pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("weir-test-").tempdir().unwrap()
}

/// A folder of files, each given by its relative path and its text.
pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = scratch();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

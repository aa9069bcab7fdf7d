//! From the paths that a user gives to the list of captures.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::compression::Compression;
use super::format::Format;
use super::record::Magic;
use crate::error::{Context, Error, Result, shown};

/// A capture that waits its turn.
pub(super) struct Entry {
    pub(super) path: PathBuf,
    /// Unknown for a pipe.
    pub(super) size: Option<u64>,
    /// Whether it is a regular file and not compressed.
    pub(super) is_plain: bool,
    pub(super) in_folder: bool,
}

impl Entry {
    pub(super) fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }
}

pub(super) fn list(paths: &[impl AsRef<Path>]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let pipe = Entry { path: path.into(), size: None, is_plain: false, in_folder: false };
        let kind = (!pipe.is_stdin()).then(|| fs::metadata(path).context(cannot_open(path))).transpose()?;
        match kind {
            Some(kind) if kind.is_dir() => {
                let before = entries.len();
                add_folder(path, &mut entries)?;
                if entries.len() == before {
                    return Err(io::Error::other("the folder holds no capture")).context(shown(path));
                }
            }
            Some(kind) if kind.is_file() => entries.push(examine(path, false)?),
            _ => entries.push(pipe),
        }
    }
    Ok(entries)
}

/// Links to folders are not followed, so there can be no cycle.
fn add_folder(folder: &Path, entries: &mut Vec<Entry>) -> Result<()> {
    let children = fs::read_dir(folder).and_then(Iterator::collect);
    let mut children: Vec<fs::DirEntry> = children.context(cannot_open(folder))?;
    children.sort_by_cached_key(|child| natural_key(child.file_name().as_bytes()));
    for child in children {
        let path = child.path();
        if child.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_folder(&path, entries)?;
        } else if path.is_file() {
            match examine(&path, true) {
                Err(error @ Error::NotCapture(_)) => tracing::warn!("{error}; skipped"),
                entry => entries.push(entry?),
            }
        }
    }
    Ok(())
}

fn examine(path: &Path, in_folder: bool) -> Result<Entry> {
    let head = |file: File| {
        let (size, mut head) = (file.metadata()?.len(), Vec::new());
        file.take(size_of::<Magic>() as u64).read_to_end(&mut head).map(|_| (size, head))
    };
    let (size, head) = File::open(path).and_then(head).context(cannot_open(path))?;
    let magic = head.first_chunk().copied();
    let is_plain = magic.and_then(Format::recognise).is_some();
    if !is_plain && magic.and_then(Compression::recognise).is_none() {
        return Err(Error::NotCapture(shown(path)));
    }
    Ok(Entry { path: path.into(), size: Some(size), is_plain, in_folder })
}

fn cannot_open(path: &Path) -> String {
    format!("cannot open {}", shown(path))
}

/// Sorts `cap9` before `cap10`, which is the order in which `tcpdump -C` writes them.
fn natural_key(name: &[u8]) -> Vec<u8> {
    let pad = |run: &[u8]| {
        let zeros = if run[0].is_ascii_digit() { 20usize.saturating_sub(run.len()) } else { 0 };
        [&vec![b'0'; zeros], run].concat()
    };
    name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
        .flat_map(pad)
        .chain([0])
        .chain(name.to_vec())
        .collect()
}

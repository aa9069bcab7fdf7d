//! Reading text files, and finding them in folders.

use crate::Error;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(crate) const MAX_INCLUDE_DEPTH: usize = 16;

/// Fourteen times Emerging Threats Open. It stops a capture or a device that was named by mistake.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// The file's bytes without a byte-order mark. UTF-16 with such a mark becomes UTF-8.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let unreadable = |cause| Error::Read { path: path.into(), cause };
    let refuse = |reason: String| Err(Error::File { path: path.into(), reason });
    let mut file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    let mut bytes = Vec::with_capacity(size.min(MAX_FILE_BYTES) as usize + 1);

    file.by_ref().take(1024).read_to_end(&mut bytes).map_err(unreadable)?;
    let utf16: Option<fn([u8; 2]) -> u16> = match bytes[..] {
        [0xff, 0xfe, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] => Some(u16::from_be_bytes),
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => return refuse("this is an archive: unpack it first".into()),
        _ if bytes.contains(&0) => return refuse("not a text file".into()),
        _ => None,
    };
    if size <= MAX_FILE_BYTES {
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if size.max(bytes.len() as u64) > MAX_FILE_BYTES {
        return refuse(format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    if let Some(unit) = utf16 {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        bytes = String::from_utf16_lossy(&units).into_bytes();
    }
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    Ok(bytes)
}

/// The path itself, or the `*.rules` files of a folder in the order of their names. Hidden files are left out.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|cause| Error::Read { path: path.into(), cause })?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        name.ends_with(".rules") && !name.starts_with('.') && !file.is_dir()
    });
    files.sort();
    if files.is_empty() {
        return Err(Error::File { path: path.into(), reason: "the folder has no *.rules file".into() });
    }
    Ok(files)
}

/// Refuses a pipe or a device that a rule file names, since reading it could block for ever.
pub(crate) fn require_regular(path: &Path) -> Result<(), Error> {
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(()),
        Ok(_) => Err(Error::File { path: path.into(), reason: "not a regular file".into() }),
        Err(cause) => Err(Error::Read { path: path.into(), cause }),
    }
}

pub(crate) fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    Error::Read { path: path.into(), cause }
}

//! The names of a pcap sink's files, and what happens to those of earlier runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use weir_packet::LinkType;

use super::kind::SinkSpec;
use super::settings::SinkSettings;
use crate::error::{Context, Result, shown};

/// The shape of the part of a rotated file's name that follows the stem, with 0 for any digit.
const STAMP_SHAPE: &[u8] = b"-00000000T000000Z-000000";

pub(super) fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file of the sensor with this index.
pub(super) fn sensor_file(folder: &str, index: usize) -> PathBuf {
    Path::new(folder).join(format!("sensor-{index}.pcap"))
}

/// The file that goes with `path` and holds another link type.
pub(super) fn link_file(path: &Path, link: LinkType) -> PathBuf {
    with_suffix(path, &format!(".link{}", link.0))
}

/// A name for a rotated file that is started now.
pub(super) fn rotated_file(path: &Path, serial: u32) -> PathBuf {
    let stamp = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string().replace(['-', ':'], "");
    with_suffix(path, &format!("-{stamp}-{serial:06}"))
}

/// Puts `suffix` before the extension.
fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(suffix);
    if let Some(extension) = path.extension() {
        name.extend([".".as_ref(), extension]);
    }
    path.with_file_name(name)
}

/// The files beside `path` that have its extension. A folder that cannot be read has none.
fn neighbours(path: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder(path)).into_iter().flatten().flatten();
    entries.map(|entry| path.with_file_name(entry.file_name())).filter(|file| file.extension() == path.extension())
}

/// What follows the stem of `path` in the stem of `file`.
fn suffix<'a>(path: &Path, file: &'a Path) -> Option<&'a [u8]> {
    file.file_stem()?.as_encoded_bytes().strip_prefix(path.file_stem()?.as_encoded_bytes())
}

/// The rotated files of the sink at `path`, oldest first. Those of one rotation, one for each link type, are together.
pub(super) fn rotations(path: &Path) -> Vec<Vec<PathBuf>> {
    let fits = |(byte, shape): (&u8, &u8)| byte == shape || (*shape == b'0' && byte.is_ascii_digit());
    let stamp = |file: &Path| {
        let stamp = suffix(path, file)?.get(..STAMP_SHAPE.len())?;
        stamp.iter().zip(STAMP_SHAPE).all(fits).then(|| stamp.to_vec())
    };
    let mut files: Vec<_> = neighbours(path).filter(|file| stamp(file).is_some()).collect();
    files.sort();
    files.chunk_by(|a, b| stamp(a) == stamp(b)).map(<[_]>::to_vec).collect()
}

pub(super) fn files_at_risk(spec: &SinkSpec, settings: &SinkSettings) -> Vec<PathBuf> {
    let path = spec.path();
    if settings.rotate.is_on() {
        return settings.rotate.keep.map_or_else(Vec::new, |_| rotations(path).concat());
    }
    let is_link_file = |file: &PathBuf| suffix(path, file).is_some_and(|suffix| suffix.starts_with(b".link"));
    neighbours(path).filter(is_link_file).chain([path.to_owned()]).collect()
}

/// Each `sensor-N.pcap` and `sensor-N.linkM.pcap` in the sinks' folders that none of them is about to replace.
pub(super) fn stale_files(sinks: &[(SinkSpec, SinkSettings)]) -> Vec<PathBuf> {
    let place = |file: &Path| (folder(file).canonicalize().ok(), file.file_name().map(ToOwned::to_owned));
    let unrotated = sinks.iter().filter(|(_, settings)| !settings.rotate.is_on());
    let replaced: BTreeSet<_> = unrotated.map(|(spec, _)| place(spec.path())).collect();
    let mut folders = BTreeSet::new();
    let paths = sinks.iter().map(|(spec, _)| spec.path()).filter(|path| folders.insert(place(path).0));
    let mut stale: Vec<_> = paths.flat_map(neighbours).filter(|file| has_current_name(file)).collect();
    stale.retain(|file| file.is_file() && !replaced.contains(&place(file)));
    stale.sort();
    stale
}

fn has_current_name(file: &Path) -> bool {
    let Some(rest) = file.file_stem().and_then(|stem| stem.to_str()?.strip_prefix("sensor-")) else { return false };
    rest.splitn(2, ".link").all(|number| number.parse::<u16>().is_ok())
}

/// Renames an earlier recording after the time of its last write, so that a new one does not wipe it.
pub(super) fn move_aside(path: &Path) -> Result<()> {
    let Some(file) = path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() > 0) else {
        return Ok(());
    };
    let written = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let mut names = (written.as_secs()..).map(|seconds| path.with_extension(format!("{seconds}.pcap")));
    let kept = names.find(|name| !name.exists()).expect("some name is free");
    fs::rename(path, &kept).context(format_args!("cannot rename {}", shown(path)))
}

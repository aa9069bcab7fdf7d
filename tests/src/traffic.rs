//! The test kit's traffic, and reading it back through Weir's sources.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::time::Duration;

use weir_io::{FileSource, Read, Source, Stop};
pub use weir_testkit::traffic::*;

/// The rules that fire on [`sample`].
pub fn canary_rules() -> PathBuf {
    crate::data("canary.rules")
}

/// Reads a capture, or a folder of them.
#[track_caller]
pub fn read(path: impl AsRef<Path>) -> Vec<Record> {
    drain(&mut FileSource::open(&[path], None, &Stop::default()).unwrap())
}

/// A source that yields `records`.
pub fn source(records: &[Record]) -> FileSource {
    FileSource::from_reader("test traffic", Cursor::new(pcap(records))).unwrap()
}

/// Reads a source to its end.
#[track_caller]
pub fn drain(source: &mut dyn Source) -> Vec<Record> {
    let mut records = Vec::new();
    while read_into(source, &mut records) {}
    records
}

/// Reads once, and says whether there may be more.
#[track_caller]
pub(crate) fn read_into(source: &mut dyn Source, records: &mut Vec<Record>) -> bool {
    match source.read(Duration::from_secs(1)).unwrap() {
        Read::Frames(frames) => records.extend(frames.iter().map(|frame| (frame.time, frame.data.to_vec()))),
        Read::Idle => {}
        Read::End => return false,
    }
    true
}

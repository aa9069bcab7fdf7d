//! Deflate, bare or in the wrapper of gzip or zlib. Servers mix up the names, so the first bytes tell which.

use flate2::{Decompress, FlushDecompress, Status};

use super::codec::{Progress, Start, TRIAL};
use crate::Context;
use crate::formats::reader::Reader;

/// The window and tables of an inflater.
pub(super) const MEMORY: usize = 48 << 10;
pub(super) const GZIP_SIGNATURE: [u8; 2] = [0x1f, 0x8b];
/// A gzip header is at most this long, with its extra field, name and comment.
const MAX_HEADER: usize = 72 << 10;
/// The length of zlib's checksum.
const ADLER32: usize = 4;
/// Flags of a gzip header.
const NAME: u8 = 8;
const COMMENT: u8 = 16;

/// Whether `data` could complete the header that `held` starts.
///
/// A header with a name or comment ends at a zero or two bytes later, so it is not searched again for each piece.
pub(super) fn may_end_header(held: &[u8], data: &[u8]) -> bool {
    held.len() < TRIAL
        || held[3] & (NAME | COMMENT) == 0
        || [&held[held.len() - 2..], data].iter().any(|bytes| bytes.contains(&0))
        || held.len() + data.len() > MAX_HEADER
}

pub(super) fn start(cx: &mut Context, start: &[u8], is_last: bool) -> Start<Decompress> {
    let header = match start {
        _ if start.starts_with(&GZIP_SIGNATURE) => match gzip_header(&start[..start.len().min(MAX_HEADER)]) {
            Some(length) => Some(length),
            None if is_last || start.len() > MAX_HEADER => return Start::Plain,
            None => return Start::TooShort,
        },
        // RFC 1950, section 2.2.
        [method, flags, ..] if method & 0x8f == 8 && u16::from_be_bytes([*method, *flags]) % 31 == 0 => Some(2),
        _ if start.len() < TRIAL && !is_last => return Start::TooShort,
        _ => None,
    };
    let mut state = cx.inflaters.take().unwrap_or_else(|| Decompress::new(false));
    state.reset(false);
    if header.is_none() {
        let trial = &start[..start.len().min(TRIAL)];
        if !is_bare_deflate(&mut state, trial) {
            cx.inflaters.give(state);
            return Start::Plain;
        }
        state.reset(false);
    }
    Start::Encoded(state, header.unwrap_or(0))
}

fn is_bare_deflate(state: &mut Decompress, mut trial: &[u8]) -> bool {
    // A sender may flush its last block and never end it.
    let (is_enough, mut scratch) = (trial.len() == TRIAL || trial.ends_with(&[0, 0, 0xff, 0xff]), [0; 4096]);
    loop {
        let (read, written, progress) = decompress(state, trial, &mut scratch);
        trial = &trial[read..];
        match progress {
            Progress::Going if written == scratch.len() => {}
            Progress::Going => return is_enough,
            // Some senders cut zlib's header off, and leave its checksum.
            Progress::Ended => return matches!(trial.len(), 0 | ADLER32),
            Progress::Failed => return false,
        }
    }
}

/// The length of a gzip header (RFC 1952, section 2.3), if it is whole.
fn gzip_header(data: &[u8]) -> Option<usize> {
    let mut reader = Reader(data);
    let flags = reader.take(10)?[3];
    if flags & 4 != 0 {
        let extra = reader.le16()?;
        reader.take(extra.into())?;
    }
    for _name_or_comment in [NAME, COMMENT].iter().filter(|&flag| flags & flag != 0) {
        reader.take(memchr::memchr(0, reader.0)? + 1)?;
    }
    reader.take(usize::from(flags & 2))?;
    Some(data.len() - reader.0.len())
}

pub(super) fn decompress(state: &mut Decompress, data: &[u8], chunk: &mut [u8]) -> (usize, usize, Progress) {
    let (read, written) = (state.total_in(), state.total_out());
    let progress = match state.decompress(data, chunk, FlushDecompress::None) {
        Ok(Status::StreamEnd) => Progress::Ended,
        Ok(_) => Progress::Going,
        Err(_) => Progress::Failed,
    };
    ((state.total_in() - read) as usize, (state.total_out() - written) as usize, progress)
}

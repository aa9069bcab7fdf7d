//! Reading parts of a plain file again.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, PoisonError};

use weir_packet::Reread;

use crate::error::{Error, Result};

/// A smaller file is not worth keeping open.
const SMALLEST: u64 = 1 << 20;
/// The most files that are kept open. Those that follow are not offered for reading again.
const MAX_OPEN: usize = 64;

/// Hands out the files that can be read again, and hears of their first failure. Clones share that.
#[derive(Clone, Default)]
pub(super) struct Rereads(Arc<Mutex<Option<Error>>>);

struct OpenFile {
    name: String,
    file: File,
    rereads: Rereads,
}

impl Rereads {
    pub(super) fn offer(&self, name: &str, file: &File) -> Option<Arc<dyn Reread>> {
        let is_worthwhile = file.metadata().ok()?.len() >= SMALLEST && Arc::strong_count(&self.0) <= MAX_OPEN;
        let file = is_worthwhile.then(|| file.try_clone())?.ok()?;
        Some(Arc::new(OpenFile { name: name.into(), file, rereads: self.clone() }))
    }

    pub(super) fn check(&self) -> Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }
}

impl Reread for OpenFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> bool {
        let Err(mut cause) = self.file.read_exact_at(bytes, offset) else { return true };
        if cause.kind() == io::ErrorKind::UnexpectedEof {
            cause = io::Error::other("the file has shrunk");
        }
        let what = format!("cannot read the packet at byte {offset} of {} again", self.name);
        self.rereads.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(Error::System { what, cause });
        false
    }
}

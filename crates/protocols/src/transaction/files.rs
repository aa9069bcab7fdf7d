//! Following a transaction's files as their bytes pass.

use md5::Digest;
use weir_rules::Direction;

use super::Transaction;
use super::file::{File, FileState, MAGIC_BYTES};
use crate::FileInterest;

/// Against a message of endless empty attachments. Further ones are not followed.
const MAX_FILES: usize = 256;

const DIGEST_NAMES: [&str; 3] = ["file.md5", "file.sha1", "file.sha256"];

impl Transaction {
    /// Its files, if [`FileInterest::is_tracked`] is set.
    pub fn files(&self) -> &[File] {
        self.extra.as_ref().map_or(&[], |extra| &extra.files)
    }

    /// The name of one of its files.
    pub fn file_name(&self, file: &File) -> &[u8] {
        self.get(file.name)
    }

    /// Starts to follow a file, and returns its index.
    pub(crate) fn open_file(&mut self, interest: FileInterest, direction: Direction, name: &[u8]) -> Option<usize> {
        if !interest.is_tracked {
            return None;
        }
        let index = self.files().len();
        if index == MAX_FILES {
            self.truncated = true;
            return None;
        }
        let (name, hashers) = (self.store(name), interest.digests.contains(&true).then(Box::default));
        let files = &mut self.extra.get_or_insert_default().files;
        files.reserve_exact(usize::from(index == 0));
        files.push(File {
            direction,
            size: 0,
            has_gaps: false,
            state: FileState::Open,
            range: None,
            digests: [None, None, None],
            magic: None,
            content: Vec::new(),
            name,
            interest,
            hashers,
        });
        self.keep_named("file.start", direction, b"");
        Some(index)
    }

    pub(crate) fn open_file_at(&mut self, index: usize) -> Option<&mut File> {
        self.extra.as_mut()?.files.get_mut(index).filter(|file| file.state == FileState::Open)
    }

    pub(crate) fn append_to_file(&mut self, index: usize, data: &[u8]) {
        let Some(file) = self.open_file_at(index) else { return };
        file.size += data.len() as u64;
        if let Some((md5, sha1, sha256)) = file.hashers.as_deref_mut() {
            let [wants_md5, wants_sha1, wants_sha256] = file.interest.digests;
            md5.update(if wants_md5 { data } else { &[] });
            sha1.update(if wants_sha1 { data } else { &[] });
            sha256.update(if wants_sha256 { data } else { &[] });
        }
        let kept = data.len().min(file.room().saturating_sub(file.content.len()));
        file.content.extend_from_slice(&data[..kept]);
        if file.content.len() >= MAGIC_BYTES && file.content.len() - kept < MAGIC_BYTES {
            self.tell_type(index);
        }
    }

    fn tell_type(&mut self, index: usize) {
        let Some(file) = self.open_file_at(index).filter(|file| !file.content.is_empty()) else { return };
        file.magic = file.interest.magic.and_then(|magic| magic(&file.content[..file.content.len().min(MAGIC_BYTES)]));
        if let (Some(magic), direction) = (file.magic.clone(), file.direction) {
            self.keep_named("file.magic", direction, magic.as_bytes());
        }
    }

    pub(crate) fn close_file(&mut self, index: usize, state: FileState) {
        if self.open_file_at(index).is_some_and(|file| file.content.len() < MAGIC_BYTES) {
            self.tell_type(index);
        }
        let Some(file) = self.open_file_at(index) else { return };
        file.state = if file.has_gaps { FileState::Truncated } else { state };
        if let Some((md5, sha1, sha256)) = file.hashers.take().map(|hashers| *hashers) {
            let all: [Box<[u8]>; 3] =
                [md5.finalize()[..].into(), sha1.finalize()[..].into(), sha256.finalize()[..].into()];
            let mut wanted = file.interest.digests.into_iter();
            file.digests = all.map(|digest| wanted.next()?.then_some(digest));
        }
        let (direction, size) = (file.direction, file.size);
        let digests = if file.state == FileState::Closed { file.digests.clone() } else { [None, None, None] };
        self.keep_named("file.size", direction, &size.to_be_bytes());
        for (name, digest) in DIGEST_NAMES.into_iter().zip(digests) {
            if let Some(digest) = digest {
                self.keep_named(name, direction, &digest);
            }
        }
    }
}

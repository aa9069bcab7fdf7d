//! The two memory files, and their mappings.
//!
//! Safety: a file is mapped only once it is sealed against shrinking, so no access can fault. What both sides touch
//! at once is atomic, and valid with any bits in it. Records are plain bytes that the protocol gives to one side at
//! a time. A writer that breaks the protocol can garble what its reader sees, but every length is copied out before
//! it is checked, so it cannot lead the reader out of bounds.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, MAP_SHARED, PROT_NONE, PROT_READ, PROT_WRITE, c_int};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::layout::{self, FORMAT_VERSION, Header, MAGIC, MIN_SIZE, PAGE};
use crate::progress::Progress;

/// Bounds the address space that a writer can make its reader reserve.
const MAX_SIZE: usize = 1 << 30;

/// The header and the records. The records are mapped twice in a row, so that one that wraps round is in one piece.
pub(crate) struct Ring {
    mapping: Mapping,
    pub(crate) size: usize,
}

impl Ring {
    /// Makes a ring of at least `size` bytes. Only this mapping of the file can ever be written through.
    pub(crate) fn create(size: usize) -> io::Result<(Self, File)> {
        if !(MIN_SIZE..=MAX_SIZE).contains(&size) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a ring's size must be from 1MiB to 1GiB"));
        }
        let size = size.next_power_of_two();
        let file = memory_file(c"weir-ring", PAGE + size)?;
        let ring = Self::map(&file, size, PROT_READ | PROT_WRITE)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_FUTURE_WRITE | SealFlag::F_SEAL_SEAL))?;
        ring.header().magic.store(MAGIC, Ordering::Relaxed);
        ring.header().version.store(FORMAT_VERSION, Ordering::Relaxed);
        Ok((ring, file))
    }

    /// Maps a writer's file for reading.
    pub(crate) fn open(file: OwnedFd) -> io::Result<Self> {
        let file = File::from(file);
        let size = sealed_length(&file)?.saturating_sub(PAGE);
        if !(MIN_SIZE..=MAX_SIZE).contains(&size) || !size.is_power_of_two() {
            return Err(layout::corrupt());
        }
        let ring = Self::map(&file, size, PROT_READ)?;
        match (ring.header().magic.load(Ordering::Relaxed), ring.header().version.load(Ordering::Relaxed)) {
            (MAGIC, FORMAT_VERSION) => Ok(ring),
            (MAGIC, other) => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                format!("the ring has format version {other}, and this reader knows version {FORMAT_VERSION}"),
            )),
            _ => Err(layout::corrupt()),
        }
    }

    fn map(file: &File, size: usize, access: c_int) -> io::Result<Self> {
        let mapping = Mapping::reserve(PAGE + 2 * size)?;
        mapping.place(0, file, 0, PAGE + size, access)?;
        mapping.place(PAGE + size, file, PAGE, size, access)?;
        Ok(Self { mapping, size })
    }

    /// Takes now the page faults that would otherwise slow a live capture's first lap. Linux 5.14 brought the advice.
    pub(crate) fn populate(&self, is_writer: bool) {
        let advice = if is_writer { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
        // SAFETY: the range is ours, and the advice changes none of its bytes.
        unsafe { libc::madvise(self.mapping.start.cast(), PAGE + self.size, advice) };
    }

    #[inline]
    pub(crate) fn header(&self) -> &Header {
        // SAFETY: see the module's comment.
        unsafe { &*self.mapping.start.cast() }
    }

    /// The bytes from `position` on, which the caller must have been handed.
    #[inline]
    pub(crate) fn bytes(&self, position: u64, length: usize) -> &[u8] {
        // SAFETY: see the module's comment. `address` checks the bounds.
        unsafe { std::slice::from_raw_parts(self.address(position, length), length) }
    }

    /// The same for the writer, whose mapping alone is writable.
    #[inline]
    pub(crate) fn bytes_mut(&mut self, position: u64, length: usize) -> &mut [u8] {
        // SAFETY: as above, and `&mut self` rules out any other slice in this process.
        unsafe { std::slice::from_raw_parts_mut(self.address(position, length), length) }
    }

    #[inline]
    fn address(&self, position: u64, length: usize) -> *mut u8 {
        assert!(length <= self.size);
        self.mapping.start.wrapping_add(PAGE + (position as usize & (self.size - 1)))
    }
}

/// A reader's progress. Each reader gets a new one, so that one that has gone can do no more harm.
pub(crate) struct Cursor(Mapping);

impl Cursor {
    pub(crate) fn create(position: u64) -> io::Result<(Self, File)> {
        let file = memory_file(c"weir-cursor", PAGE)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SEAL))?;
        let cursor = Self::open(file.try_clone()?.into())?;
        cursor.progress().advance(position);
        Ok((cursor, file))
    }

    pub(crate) fn open(file: OwnedFd) -> io::Result<Self> {
        let (file, mapping) = (File::from(file), Mapping::reserve(PAGE)?);
        if sealed_length(&file)? != PAGE {
            return Err(layout::corrupt());
        }
        mapping.place(0, &file, 0, PAGE, PROT_READ | PROT_WRITE)?;
        Ok(Self(mapping))
    }

    #[inline]
    pub(crate) fn progress(&self) -> &Progress {
        // SAFETY: see the module's comment.
        unsafe { &*self.0.start.cast() }
    }
}

fn memory_file(name: &std::ffi::CStr, length: usize) -> io::Result<File> {
    let file = File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
    file.set_len(length as u64)?;
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW))?;
    Ok(file)
}

fn sealed_length(file: &File) -> io::Result<usize> {
    match fcntl(file, FcntlArg::F_GET_SEALS) {
        Ok(seals) if seals & libc::F_SEAL_SHRINK != 0 => Ok(file.metadata()?.len() as usize),
        _ => Err(layout::corrupt()),
    }
}

/// A range of our address space.
struct Mapping {
    start: *mut u8,
    length: usize,
}

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}

impl Mapping {
    fn reserve(length: usize) -> io::Result<Self> {
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        match unsafe { libc::mmap(std::ptr::null_mut(), length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.cast(), length }),
        }
    }

    /// Puts `length` bytes of `file`, from `offset` on, at `at`.
    fn place(&self, at: usize, file: &File, offset: usize, length: usize, access: c_int) -> io::Result<()> {
        assert!(at + length <= self.length);
        let address = self.start.wrapping_add(at).cast();
        // SAFETY: this replaces a part of our own reservation that is not in use yet.
        match unsafe { libc::mmap(address, length, access, MAP_SHARED | MAP_FIXED, file.as_raw_fd(), offset as _) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and nothing borrows from it any longer.
        unsafe { libc::munmap(self.start.cast(), self.length) };
    }
}

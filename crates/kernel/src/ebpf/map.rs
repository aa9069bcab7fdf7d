//! Maps, and arrays that the kernel and this process both have in memory.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};

use aya::maps::{MapData, MapError};
use aya_obj::generated::{BPF_F_MMAPABLE, bpf_map_type};
use memmap2::{MmapOptions, MmapRaw};

pub(crate) fn create(
    name: &str,
    kind: bpf_map_type,
    value_size: usize,
    entries: u32,
    flags: u32,
) -> io::Result<MapData> {
    let key_size = if value_size == 0 { 0 } else { size_of::<u32>() as u32 };
    let definition = aya_obj::Map::new_from_params(kind as u32, key_size, value_size as u32, entries, flags);
    MapData::create(definition, name, None).map_err(system_error)
}

/// The kernel's own answer, from which callers tell a missing privilege.
pub(crate) fn system_error(error: MapError) -> io::Error {
    match error {
        MapError::CreateError { io_error, .. } | MapError::IoError(io_error) => io_error,
        MapError::SyscallError(error) => error.io_error,
        other => io::Error::other(other),
    }
}

/// An element of a [`SharedArray`].
///
/// # Safety
///
/// The type must be made of atomic integers, and its size must be a multiple of 8.
pub(crate) unsafe trait Shared: Sync {}

/// An array map that is read and written without a system call, and so without any privilege.
pub(crate) struct SharedArray<T> {
    map: MapData,
    memory: MmapRaw,
    element: PhantomData<T>,
}

impl<T: Shared> SharedArray<T> {
    /// Makes an array of zeros.
    pub(crate) fn new(name: &str, len: u32) -> io::Result<Self> {
        let map = create(name, bpf_map_type::BPF_MAP_TYPE_ARRAY, size_of::<T>(), len, BPF_F_MMAPABLE)?;
        // The kernel has allocated all of it, and a hash would otherwise meet each page's fault on its own.
        let memory = MmapOptions::new().len(len as usize * size_of::<T>()).populate().map_raw(&map.fd().as_fd())?;
        Ok(Self { map, memory, element: PhantomData })
    }

    pub(crate) fn get(&self, index: u32) -> &T {
        // SAFETY: the mapping is aligned to a page and holds this many elements, which are valid with any contents.
        let all =
            unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.memory.len() / size_of::<T>()) };
        &all[index as usize]
    }
}

impl<T> AsFd for SharedArray<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.map.fd().as_fd()
    }
}

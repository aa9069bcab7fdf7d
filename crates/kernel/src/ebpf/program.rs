//! Loading an assembled program, and attaching it. aya loads programs only from object files.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type};
use nix::errno::Errno;

use crate::sys;

/// A program that the kernel has verified.
pub(crate) struct Program(OwnedFd);

impl Program {
    pub(crate) fn load(name: &str, kind: bpf_prog_type, flags: u32, code: &[bpf_insn]) -> io::Result<Self> {
        let mut attributes = no_attributes();
        // SAFETY: every member of the union is made of integers.
        let request = unsafe { &mut attributes.__bindgen_anon_3 };
        request.prog_type = kind as u32;
        request.prog_flags = flags;
        request.insn_cnt = code.len() as u32;
        request.insns = code.as_ptr() as u64;
        request.license = c"MIT OR Apache-2.0".as_ptr() as u64;
        for (place, byte) in request.prog_name.iter_mut().zip(name.bytes()) {
            *place = byte as _;
        }
        // SAFETY: the request points to `code` and to a constant.
        match unsafe { create(bpf_cmd::BPF_PROG_LOAD, &attributes) } {
            Err(error) if error.raw_os_error() != Some(libc::EPERM) => {
                let reason = verifier_reason(attributes).unwrap_or_else(|| error.to_string());
                Err(io::Error::other(format!("the kernel refuses the eBPF program: {reason}")))
            }
            loaded => loaded.map(Self),
        }
    }

    /// Makes this the socket's filter, in place of the one that it has.
    pub(crate) fn attach_to_socket(&self, socket: impl AsFd) -> io::Result<()> {
        sys::set_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_BPF, &self.0.as_raw_fd())
    }

    /// Runs this on an interface until the returned descriptor is closed.
    pub(crate) fn attach_to_interface(&self, index: u32, xdp_flags: u32) -> io::Result<OwnedFd> {
        let mut attributes = no_attributes();
        attributes.link_create.__bindgen_anon_1.prog_fd = self.0.as_raw_fd() as u32;
        attributes.link_create.__bindgen_anon_2.target_ifindex = index;
        attributes.link_create.attach_type = bpf_attach_type::BPF_XDP as u32;
        attributes.link_create.flags = xdp_flags;
        // SAFETY: the request holds no pointer.
        unsafe { create(bpf_cmd::BPF_LINK_CREATE, &attributes) }
    }
}

/// Asks again for a load that failed, with a log. The reason is its last line before the statistics.
fn verifier_reason(mut attributes: bpf_attr) -> Option<String> {
    let mut log = vec![0u8; 1 << 20];
    attributes.__bindgen_anon_3.log_level = 1;
    attributes.__bindgen_anon_3.log_size = log.len() as u32;
    attributes.__bindgen_anon_3.log_buf = log.as_mut_ptr() as u64;
    // SAFETY: the caller's pointers are still valid, and so is the log's.
    unsafe { create(bpf_cmd::BPF_PROG_LOAD, &attributes) }.err()?;
    let log = CStr::from_bytes_until_nul(&log).ok()?.to_string_lossy();
    log.lines().rfind(|line| !line.starts_with("processed ")).map(String::from)
}

fn no_attributes() -> bpf_attr {
    // SAFETY: every member of the union is made of integers.
    unsafe { std::mem::zeroed() }
}

/// # Safety
///
/// `command` must return a new descriptor, and the pointers in `attributes` must be valid.
unsafe fn create(command: bpf_cmd, attributes: &bpf_attr) -> io::Result<OwnedFd> {
    // SAFETY: by the contract.
    unsafe {
        let fd = libc::syscall(libc::SYS_bpf, command as u32, std::ptr::from_ref(attributes), size_of::<bpf_attr>());
        Ok(OwnedFd::from_raw_fd(Errno::result(fd)? as i32))
    }
}

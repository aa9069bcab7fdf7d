//! The XDP program that stamps each frame with the time, and hands it to a socket.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use aya::maps::{Map, MapData, XskMap};
use aya_obj::generated::bpf_func_id::{BPF_FUNC_ktime_get_ns, BPF_FUNC_redirect_map, BPF_FUNC_xdp_adjust_head};
use aya_obj::generated::bpf_map_type::{BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_XSKMAP};
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_XDP;
use aya_obj::generated::{BPF_F_XDP_HAS_FRAGS, BPF_JNE, BPF_JSGE, XDP_FLAGS_DRV_MODE, XDP_FLAGS_SKB_MODE};
use libc::{BPF_AND, BPF_JGT, BPF_MOD, BPF_MUL, BPF_RSH, sock_filter};

use super::socket::{Link, Socket};
use crate::ebpf::assembler::Assembler;
use crate::ebpf::assembler::Register::{Frame, R0, R1, R2, R3, R6};
use crate::ebpf::program::Program;
use crate::ebpf::{classic, map};

/// The bytes that the program puts before a frame: its time, by the monotonic clock. Every driver leaves room for a
/// longer header, but not every one for metadata.
pub(super) const STAMP_LEN: usize = 8;

/// The flags, by a hash of its addresses, that say of a tunnel that it has fragments.
const TUNNELS: u32 = 4096;

// Offsets in `struct xdp_md`, and verdicts; see <linux/bpf.h>.
const DATA: i16 = 0;
const DATA_END: i16 = 4;
const RX_QUEUE_INDEX: i16 = 16;
const XDP_ABORTED: i32 = 0;
const XDP_DROP: i32 = 1;

/// The program, attached to an interface for as long as this lives.
pub(super) struct Redirect {
    sockets: XskMap<MapData>,
    threads: u32,
    /// Whether the driver runs it. Otherwise the network stack does, and zero-copy is out of reach.
    pub(super) is_native: bool,
    _attachment: OwnedFd,
}

impl Redirect {
    /// [`receive`](super::receive) describes `spread`.
    pub(super) fn attach(link: &Link, threads: u32, spread: &[sock_filter]) -> io::Result<Self> {
        let (sockets, program) = load(link.queues, threads, spread)?;
        let native = program.attach_to_interface(link.index, XDP_FLAGS_DRV_MODE);
        let is_native = native.is_ok();
        let attached = native.or_else(|_| program.attach_to_interface(link.index, XDP_FLAGS_SKB_MODE));
        let _attachment = attached.map_err(|error| match error.raw_os_error() {
            Some(libc::EBUSY | libc::EEXIST) => io::Error::other("it has an XDP program already"),
            _ => error,
        })?;
        let sockets = Map::XskMap(sockets).try_into().map_err(map::system_error)?;
        Ok(Self { sockets, threads, is_native, _attachment })
    }

    pub(super) fn add(&mut self, queue: u32, thread: u32, socket: &Socket) -> io::Result<()> {
        self.sockets.set(queue * self.threads + thread, socket.as_fd().as_raw_fd(), 0).map_err(map::system_error)
    }
}

/// Checks that this process may load the program. It touches no interface.
pub fn probe_program() -> io::Result<()> {
    load(1, 1, &[]).map(drop)
}

/// The map of sockets, and the program.
fn load(queues: u32, threads: u32, spread: &[sock_filter]) -> io::Result<(MapData, Program)> {
    let sockets = map::create("weir_sockets", BPF_MAP_TYPE_XSKMAP, size_of::<u32>(), queues * threads, 0)?;
    let fragmenting = map::create("weir_tunnels", BPF_MAP_TYPE_ARRAY, size_of::<u32>(), TUNNELS, 0)?;
    let code = assemble(&sockets, &fragmenting, threads, spread)?.finish()?;
    // Linux 5.18 brought the flag, which lets a driver pass frames longer than a page.
    let program = Program::load("weir_capture", BPF_PROG_TYPE_XDP, BPF_F_XDP_HAS_FRAGS, &code)
        .or_else(|_| Program::load("weir_capture", BPF_PROG_TYPE_XDP, 0, &code))?;
    Ok((sockets, program))
}

/// Leaves the thread's number in [`classic::A`].
fn choose_thread(code: &mut Assembler, threads: u32, spread: &[sock_filter], fragmenting: &MapData) -> io::Result<()> {
    const INDEX: i16 = -4;
    classic::translate(code, spread)?;
    code.set(R1, classic::A).compute(BPF_RSH, R1, 16).compute(BPF_AND, R1, TUNNELS as i32 - 1);
    code.store(4, Frame, INDEX, R1).look_up(fragmenting.fd().as_fd(), INDEX, "by tunnel");
    code.load(4, R1, R0, 0).jump_if(BPF_JNE, R1, 0, "by tunnel").jump_if32(BPF_JSGE, classic::A, 0, "by flow");
    code.set(R1, 1).store(4, R0, 0, R1);
    code.label("by tunnel").compute(BPF_RSH, classic::A, 16).compute(BPF_AND, classic::A, 0x7fff);
    code.label("by flow").compute(BPF_AND, classic::A, 0xffff).compute32(BPF_MOD, classic::A, threads as i32);
    Ok(())
}

fn assemble(sockets: &MapData, fragmenting: &MapData, threads: u32, spread: &[sock_filter]) -> io::Result<Assembler> {
    let mut code = Assembler::for_xdp();
    if threads > 1 {
        choose_thread(&mut code, threads, spread, fragmenting)?;
    } else {
        code.set(classic::A, 0);
    }
    code.set(R1, R6).set(R2, -(STAMP_LEN as i32)).call(BPF_FUNC_xdp_adjust_head).jump_if(BPF_JNE, R0, 0, "abort");
    code.call(BPF_FUNC_ktime_get_ns).load(4, R1, R6, DATA).load(4, R2, R6, DATA_END);
    code.set(R3, R1).add(R3, STAMP_LEN as i32).jump_if(BPF_JGT, R3, R2, "abort").store(8, R1, 0, R0);
    code.load(4, R2, R6, RX_QUEUE_INDEX).compute(BPF_MUL, R2, threads as i32).add(R2, classic::A);
    code.set_map(R1, sockets.fd().as_fd()).set(R3, XDP_DROP).call(BPF_FUNC_redirect_map).exit_with(R0);
    code.label("abort").exit_with(XDP_ABORTED);
    Ok(code)
}

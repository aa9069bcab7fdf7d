//! The least that forwarding can cost: the splitter's receive ring, and `sendmmsg` straight out of it.

use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, MsgFlags, MultiHeaders, SockFlag, SockType};
use weir_io::{Read, Source};

/// The most frames in a source's batch.
const BATCH: usize = 256;

/// A raw socket on an interface of the calling thread's namespace.
pub(crate) fn raw_socket(name: &str) -> OwnedFd {
    let raw = socket::socket(AddressFamily::Packet, SockType::Raw, SockFlag::SOCK_CLOEXEC, None).unwrap();
    let addresses = nix::ifaddrs::getifaddrs().unwrap().filter(|entry| entry.interface_name == name);
    let link = addresses.filter_map(|entry| entry.address?.as_link_addr().copied()).next().unwrap();
    socket::bind(raw.as_raw_fd(), &link).unwrap();
    raw
}

/// Forwards until the source ends, and returns the number of frames sent.
pub(crate) fn forward(source: &mut dyn Source, out: &OwnedFd) -> u64 {
    let (mut headers, mut sent) = (MultiHeaders::<()>::preallocate(BATCH, None), 0);
    loop {
        match source.read(Duration::MAX).unwrap() {
            Read::Frames(frames) => {
                let vectors: Vec<_> = frames.iter().map(|frame| [IoSlice::new(frame.data)]).collect();
                let results =
                    socket::sendmmsg(out.as_raw_fd(), &mut headers, &vectors, [None; BATCH], [], MsgFlags::empty());
                sent += results.map_or(0, Iterator::count) as u64;
            }
            Read::Idle => {}
            Read::End => return sent,
        }
    }
}

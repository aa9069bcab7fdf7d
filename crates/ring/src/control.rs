//! The control socket: how a writer and a reader find each other, and then wake each other.
//!
//! Usually the reader connects to the writer's socket, whose file mode decides who may. But capture programs open
//! their input as root and then become another user, who may not. So a reader listens too, on an abstract
//! socket to which a writer without a reader connects. The kernel reports who a listener was when it began to listen.
//! This also lets a new writer find a waiting reader at once.

use std::fs::{self, File, Permissions};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, AddressFamily, Backlog, ControlMessage, ControlMessageOwned, MsgFlags};
use nix::sys::socket::{SockFlag, SockType, UnixAddr, sockopt};

/// The environment variable that names the folder for rings' sockets, in place of `/dev/shm`.
pub const FOLDER_VARIABLE: &str = "WEIR_RING_DIR";

const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);

/// The path of the socket of the ring `name`, which may have up to 48 letters, digits, `.`, `_` and `-`.
pub fn socket_path(name: &str) -> io::Result<PathBuf> {
    if !(1..=48).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "a ring's name has 1 to 48 letters, digits, '.', '_' or '-'",
        ));
    }
    let folder = std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()).unwrap_or("/dev/shm".into());
    std::path::absolute(Path::new(&folder).join(format!("weir-ring-{name}")))
}

/// A listening socket. One with a file removes it when dropped.
pub(crate) struct Listener {
    socket: OwnedFd,
    path: Option<PathBuf>,
}

impl Listener {
    /// A writer's socket, open to its owner and to `group`. It replaces one that a killed writer has left.
    pub(crate) fn writer(path: &Path, group: Option<u32>) -> io::Result<Self> {
        match Peer::connect_to_writer(path) {
            Ok(_) => return Err(io::Error::new(io::ErrorKind::AddrInUse, "another process is writing to it")),
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused && is_socket(path) => fs::remove_file(path)?,
            Err(_) => {}
        }
        let listener = Self { socket: bound(&UnixAddr::new(path)?)?, path: Some(path.into()) };
        // Nobody can connect before we listen, so the mode is right in time.
        std::os::unix::fs::chown(path, None, group)?;
        fs::set_permissions(path, Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 }))?;
        listener.listen()
    }

    /// A reader's abstract socket for the ring whose socket is at `path`.
    pub(crate) fn reader(path: &Path) -> io::Result<Self> {
        Self { socket: bound(&reader_address(path)?)?, path: None }.listen()
    }

    fn listen(self) -> io::Result<Self> {
        socket::listen(&self.socket, Backlog::new(8)?)?;
        Ok(self)
    }

    pub(crate) fn accept(&self) -> Option<Peer> {
        let fd = socket::accept4(self.socket.as_raw_fd(), FLAGS).ok()?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Some(Peer(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Accepts a connection to a reader's socket, if it is from root or from the owner of the ring's socket.
    pub(crate) fn accept_writer(&self, path: &Path) -> Option<Peer> {
        let is_owner = |user| fs::symlink_metadata(path).is_ok_and(|socket| socket.uid() == user);
        self.accept().filter(|peer| peer.user().is_some_and(|user| user == 0 || is_owner(user)))
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.path.take().map(fs::remove_file);
    }
}

/// The writer's first message on a connection.
pub(crate) enum Reply {
    /// It has not come yet.
    Pending,
    /// The ring's memory file, and the cursor's.
    Accepted([OwnedFd; 2]),
    /// The ring has a reader already.
    Busy,
    /// The writer went away first.
    Gone,
}

/// The connection to the other side. Nothing here blocks.
pub(crate) struct Peer(OwnedFd);

impl Peer {
    pub(crate) fn connect_to_writer(path: &Path) -> io::Result<Self> {
        Self::connect(&UnixAddr::new(path)?)
    }

    /// Connects to a reader's socket, if root or our own user listens on it.
    pub(crate) fn connect_to_reader(path: &Path) -> Option<Self> {
        let is_trusted = |user| user == 0 || user == nix::unistd::geteuid().as_raw();
        reader_address(path)
            .and_then(|address| Self::connect(&address))
            .ok()
            .filter(|peer| peer.user().is_some_and(is_trusted))
    }

    fn connect(address: &UnixAddr) -> io::Result<Self> {
        let socket = new_socket()?;
        socket::connect(socket.as_raw_fd(), address)?;
        Ok(Self(socket))
    }

    fn user(&self) -> Option<u32> {
        socket::getsockopt(&self.0, sockopt::PeerCredentials).ok().map(|credentials| credentials.uid())
    }

    pub(crate) fn send_files(&self, ring: &File, cursor: &File) -> io::Result<()> {
        let files = [ring.as_raw_fd(), cursor.as_raw_fd()];
        let (byte, rights) = ([IoSlice::new(&[0])], [ControlMessage::ScmRights(&files)]);
        Ok(socket::sendmsg::<()>(self.0.as_raw_fd(), &byte, &rights, MsgFlags::MSG_NOSIGNAL, None).map(drop)?)
    }

    /// A byte without files is the reply [`Reply::Busy`].
    pub(crate) fn refuse(self) {
        self.wake();
    }

    pub(crate) fn reply(&self) -> Reply {
        let (mut byte, mut space) = ([0], nix::cmsg_space!([std::os::fd::RawFd; 2]));
        let mut buffers = [IoSliceMut::new(&mut byte)];
        match socket::recvmsg::<()>(self.0.as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC) {
            Err(Errno::EAGAIN | Errno::EINTR) => Reply::Pending,
            Ok(message) if message.bytes > 0 => match message.cmsgs().ok().and_then(|mut all| all.next()) {
                Some(ControlMessageOwned::ScmRights(fds)) => {
                    // SAFETY: the descriptors are new, so nothing else owns them.
                    let files: Vec<_> = fds.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect();
                    files.try_into().map_or(Reply::Gone, Reply::Accepted)
                }
                _ => Reply::Busy,
            },
            _ => Reply::Gone,
        }
    }

    /// Wakes the other side. If its socket is full it has been woken already, and if it has gone we find out later.
    pub(crate) fn wake(&self) {
        socket::send(self.0.as_raw_fd(), &[0], MsgFlags::MSG_NOSIGNAL).ok();
    }

    /// Reads the pending wake-ups, and says whether the other side is still there.
    pub(crate) fn drain_wake_ups(&self) -> bool {
        let mut wake_ups = [0; 512];
        let mut receive = || socket::recv(self.0.as_raw_fd(), &mut wake_ups, MsgFlags::empty());
        // A second read finds an end of stream behind the last wake-ups. More reads could go on for ever.
        let last = receive().and_then(|count| if count > 0 { receive() } else { Ok(0) });
        matches!(last, Ok(1..) | Err(Errno::EAGAIN | Errno::EINTR))
    }
}

impl AsFd for Peer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Sleeps until `fd` is readable, a signal arrives or the time is up.
pub(crate) fn wait(fd: BorrowedFd<'_>, timeout: Duration) {
    let timeout = PollTimeout::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX);
    poll(&mut [PollFd::new(fd, PollFlags::POLLIN)], timeout).ok();
}

fn new_socket() -> io::Result<OwnedFd> {
    Ok(socket::socket(AddressFamily::Unix, SockType::Stream, FLAGS, None)?)
}

fn bound(address: &UnixAddr) -> io::Result<OwnedFd> {
    let socket = new_socket()?;
    socket::bind(socket.as_raw_fd(), address)?;
    Ok(socket)
}

fn reader_address(path: &Path) -> io::Result<UnixAddr> {
    Ok(UnixAddr::new_abstract(path.as_os_str().as_encoded_bytes())?)
}

fn is_socket(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
}

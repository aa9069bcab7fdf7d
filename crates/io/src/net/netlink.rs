//! Just enough of rtnetlink(7) to send one request and read its answer.

use std::fs::File;
use std::io::{self, Read, Write};

use crate::socket;

const HEADER_LEN: usize = 16;
/// The length of `struct ifinfomsg`.
const LINK_HEADER_LEN: usize = 16;

/// Flags for a request that makes something new, and fails if it exists.
pub(super) const CREATE: i32 = libc::NLM_F_CREATE | libc::NLM_F_EXCL;

/// A request under construction.
pub(super) struct Request(Vec<u8>);

impl Request {
    /// Starts a request whose fixed part is `header`.
    pub(super) fn new(kind: u16, flags: i32, header: &[u8]) -> Self {
        let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
        Self([&[0; 4][..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], header].concat())
    }

    pub(super) fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// Adds an attribute that holds whatever `fill` adds.
    pub(super) fn nest(self, kind: u16, fill: impl FnOnce(Self) -> Self) -> Self {
        let start = self.0.len();
        let Self(mut bytes) = fill(self.raw(&[0; 2]).raw(&kind.to_ne_bytes()));
        let length = (bytes.len() - start) as u16;
        bytes[start..start + 2].copy_from_slice(&length.to_ne_bytes());
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        Self(bytes)
    }

    pub(super) fn bytes(self, kind: u16, value: &[u8]) -> Self {
        self.nest(kind, |request| request.raw(value))
    }

    pub(super) fn number(self, kind: u16, value: u32) -> Self {
        self.bytes(kind, &value.to_ne_bytes())
    }

    pub(super) fn text(self, kind: u16, value: &str) -> Self {
        self.nest(kind, |request| request.raw(value.as_bytes()).raw(&[0]))
    }

    /// Sends the request in the calling thread's namespace.
    pub(super) fn send(self) -> io::Result<()> {
        self.ask(&connect()?).map(drop)
    }

    /// Sends the request and returns the body of the answer, which is empty unless it was a query.
    pub(super) fn ask(mut self, mut kernel: &File) -> io::Result<Vec<u8>> {
        let length = self.0.len() as u32;
        self.0[..4].copy_from_slice(&length.to_ne_bytes());
        kernel.write_all(&self.0)?;
        let (mut answer, mut message) = (Vec::new(), vec![0; 32 << 10]);
        loop {
            let length = kernel.read(&mut message)?;
            let body = message.get(HEADER_LEN..length).ok_or(io::ErrorKind::InvalidData)?;
            if i32::from(u16::from_ne_bytes([message[4], message[5]])) != libc::NLMSG_ERROR {
                answer = body.to_vec();
                continue;
            }
            return match body.first_chunk().map(|code| i32::from_ne_bytes(*code)) {
                Some(0) => Ok(answer),
                Some(code) => Err(io::Error::from_raw_os_error(-code)),
                None => Err(io::ErrorKind::InvalidData.into()),
            };
        }
    }
}

/// Opens a socket that stays tied to the calling thread's namespace.
pub(super) fn connect() -> io::Result<File> {
    socket::open(libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_ROUTE).map(File::from)
}

/// A `struct ifinfomsg` that sets the interface flags in `change` to those in `flags`.
pub(super) fn link_header(flags: i32, change: i32) -> Vec<u8> {
    [0, 0, flags, change].map(i32::to_ne_bytes).concat()
}

/// The kernel's description of one interface.
pub(crate) struct Link(Vec<u8>);

impl Link {
    pub(super) fn query(kernel: &File, name: &str) -> io::Result<Self> {
        let answer =
            Request::new(libc::RTM_GETLINK, 0, &link_header(0, 0)).text(libc::IFLA_IFNAME, name).ask(kernel)?;
        if answer.len() < LINK_HEADER_LEN { Err(io::ErrorKind::InvalidData.into()) } else { Ok(Self(answer)) }
    }

    /// One of the `ARPHRD_` values.
    pub(super) fn hardware(&self) -> u16 {
        u16::from_ne_bytes([self.0[2], self.0[3]])
    }

    pub(crate) fn index(&self) -> u32 {
        number(&self.0[4..])
    }

    pub(super) fn has_flags(&self, flags: i32) -> bool {
        number(&self.0[8..]) as i32 & flags == flags
    }

    /// Whether it is switched on and has a carrier.
    pub(crate) fn is_up(&self) -> bool {
        self.has_flags(libc::IFF_UP | libc::IFF_LOWER_UP)
    }

    pub(crate) fn mtu(&self) -> u32 {
        number(self.attribute(libc::IFLA_MTU))
    }

    pub(super) fn is_veth(&self) -> bool {
        find(self.attribute(libc::IFLA_LINKINFO), libc::IFLA_INFO_KIND) == b"veth\0"
    }

    /// An attribute's value, which is empty if the attribute is missing.
    pub(super) fn attribute(&self, kind: u16) -> &[u8] {
        find(&self.0[LINK_HEADER_LEN..], kind)
    }
}

/// A structure whose fields are all 32 bits wide.
pub(super) fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

/// The 32-bit number that `bytes` start with, or 0 if they are too few.
pub(super) fn number(bytes: &[u8]) -> u32 {
    bytes.first_chunk().map_or(0, |bytes| u32::from_ne_bytes(*bytes))
}

/// The value of the attribute `wanted`, which is empty if the attribute is missing.
pub(super) fn find(mut attributes: &[u8], wanted: u16) -> &[u8] {
    while let [a, b, c, d, ..] = *attributes {
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let Some(value) = attributes.get(4..length) else { break };
        if u16::from_ne_bytes([c, d]) & libc::NLA_TYPE_MASK as u16 == wanted {
            return value;
        }
        attributes = attributes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    &[]
}

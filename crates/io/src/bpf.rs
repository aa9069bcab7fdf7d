//! tcpdump's filter expressions, compiled and run by libpcap.

use std::collections::BTreeMap;
use std::fmt;

use libc::{c_int, c_uint, sock_filter};
use pcap::{Activated, Capture, Linktype, PacketHeader};
use weir_packet::{Frame, LinkType};

use crate::error::{Error, Result};

/// libpcap's number for raw IP on Linux. Other link types have the same number as in files.
const DLT_RAW: i32 = 12;

/// The headers that `protochain` steps over. RFC 8200 §4.1 lists eight that can come before the upper layer.
const MAX_ROUNDS: usize = 12;
/// A long expression gets fewer rounds, so that its program fits the memory that the kernel allows a socket.
const MAX_UNROLLED: usize = 1024;

/// libpcap's `struct bpf_program`.
#[repr(C)]
struct RawProgram {
    length: c_uint,
    instructions: *const sock_filter,
}

unsafe extern "C" {
    // The `pcap` crate's wrapper cannot pass the length on the wire, which `len`, `less` and `greater` test.
    fn pcap_offline_filter(program: *const RawProgram, header: *const PacketHeader, data: *const u8) -> c_int;
}

/// A filter expression, compiled for each link type when it first appears.
#[derive(Clone)]
pub struct Bpf {
    expression: String,
    /// Nothing for a link type on which the expression has no meaning.
    programs: BTreeMap<LinkType, Option<Vec<sock_filter>>>,
}

impl Bpf {
    /// Checks an expression in the syntax of pcap-filter(7).
    pub fn new(expression: &str) -> Result<Self> {
        // Some words, such as `inbound` and `ifindex`, exist only for cooked captures.
        compile_for(LinkType::ETHERNET, expression)
            .or_else(|error| compile_for(LinkType::LINUX_SLL2, expression).map_err(|_| error))?;
        Ok(Self { expression: expression.into(), programs: BTreeMap::new() })
    }

    /// The expression as it was given.
    pub fn expression(&self) -> &str {
        &self.expression
    }

    /// Whether the frame matches. If the expression has no meaning on its link type, as `ether host` has none on
    /// raw IP, it does not, and a warning is logged once.
    pub fn matches(&mut self, frame: &Frame<'_>) -> bool {
        let compile = || {
            let warn = |error: &Error| tracing::warn!("{error}; no frame of link type {} will match", frame.link.0);
            compile_for(frame.link, &self.expression).inspect_err(warn).ok()
        };
        let Some(instructions) = self.programs.entry(frame.link).or_insert_with(compile) else { return false };
        let program = RawProgram { length: instructions.len() as c_uint, instructions: instructions.as_ptr() };
        let ts = libc::timeval { tv_sec: 0, tv_usec: 0 };
        let header = PacketHeader { ts, caplen: frame.data.len() as u32, len: frame.wire_len };
        // SAFETY: libpcap compiled the program, and reads no more of the frame than `caplen`.
        unsafe { pcap_offline_filter(&program, &header, frame.data.as_ptr()) != 0 }
    }
}

impl fmt::Debug for Bpf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bpf").field(&self.expression).finish()
    }
}

pub(crate) fn compile_for(link: LinkType, expression: &str) -> Result<Vec<sock_filter>> {
    let dlt = if link == LinkType::RAW { DLT_RAW } else { link.0.into() };
    compile(&Capture::dead(Linktype(dlt)).map_err(|error| refused(expression, error))?, expression)
}

/// Compiles for a handle. A live one gives a program for the kernel, which keeps VLAN tags apart from the frame.
pub(crate) fn compile(handle: &Capture<impl Activated>, expression: &str) -> Result<Vec<sock_filter>> {
    let program = handle.compile(expression, true).map_err(|error| refused(expression, error))?;
    let instructions = program.get_instructions();
    // SAFETY: `BpfInstruction` is a transparent `struct bpf_insn`, which has the layout of `sock_filter`.
    Ok(unroll(unsafe { std::slice::from_raw_parts(instructions.as_ptr().cast(), instructions.len()) }))
}

/// Rewrites a program so that every jump goes forward.
///
/// `protochain` compiles to a loop over a packet's headers. The kernel refuses loops, and in libpcap a crafted
/// authentication header makes this one endless. So the program is repeated, and a jump back lands in the next copy.
/// A packet that outlasts the copies matches, because a filter in doubt must not hide it from the sensors.
fn unroll(program: &[sock_filter]) -> Vec<sock_filter> {
    let jumps_back = |op: &sock_filter| u32::from(op.code) == libc::BPF_JMP | libc::BPF_JA && (op.k as i32) < 0;
    if !program.iter().any(jumps_back) {
        return program.into();
    }
    let into_next_copy = |op: &sock_filter| sock_filter { k: op.k.wrapping_add(program.len() as u32), ..*op };
    let accept = sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: u32::MAX };
    let mut unrolled = Vec::new();
    for _ in 0..(MAX_UNROLLED / program.len()).clamp(2, MAX_ROUNDS) {
        unrolled.extend(program.iter().map(|op| if jumps_back(op) { into_next_copy(op) } else { *op }));
    }
    unrolled.extend(program.iter().map(|op| if jumps_back(op) { accept } else { *op }));
    unrolled
}

pub(crate) fn refused(expression: &str, error: pcap::Error) -> Error {
    Error::Invalid(format!("bad BPF filter {expression:?}: {}", message(error)))
}

/// libpcap's own words.
pub(crate) fn message(error: pcap::Error) -> String {
    match error {
        pcap::Error::PcapError(message) => message,
        other => other.to_string(),
    }
}

/// The link type for one of libpcap's numbers, which old capture files hold too.
pub(crate) fn link_type(number: u16) -> LinkType {
    if i32::from(number) == DLT_RAW { LinkType::RAW } else { LinkType(number) }
}

#[cfg(test)]
mod tests {
    use weir_packet::Time;
    use weir_packet::build::Path;

    use super::*;

    #[test]
    fn one_expression_serves_every_link_type() {
        let mut dns = Bpf::new("udp port 53").unwrap();
        for (server, expected) in [("198.18.0.1:53", true), ("198.18.0.1:54", false)] {
            let frame = Path::new("10.128.0.1:4000", server).udp(b"query");
            assert_eq!(dns.matches(&Frame::ethernet(&frame, Time::ZERO)), expected);
            assert_eq!(dns.matches(&Frame::new(LinkType::RAW, &frame[14..], Time::ZERO)), expected);
        }
    }

    #[test]
    fn protochain_steps_over_extension_headers_and_always_ends() {
        let path = Path::new("[2001:2::1]:4000", "[2001:2::2]:80");
        let mut tcp = Bpf::new("ip6 protochain 6").unwrap();
        let mut matches = |first, headers: &[u8]| {
            tcp.matches(&Frame::ethernet(&path.ip(first, &[headers, &[0; 20]].concat()), Time::ZERO))
        };
        let options = |next: u8| [next, 0, 1, 4, 0, 0, 0, 0];
        assert!(matches(60, &[options(60), options(6)].concat()));
        assert!(!matches(60, &[options(60), options(17)].concat()));
        // libpcap takes this authentication header's length for the place of the next header, which is its own.
        assert!(matches(51, &[51, 8, 0, 0]));
    }

    #[test]
    fn lengths_are_those_on_the_wire() {
        let cut = Frame { wire_len: 1500, ..Frame::ethernet(&[0; 60], Time::ZERO) };
        assert!(Bpf::new("greater 1000").unwrap().matches(&cut));
    }

    #[test]
    fn nonsense_is_refused_or_matches_nothing() {
        assert!(Bpf::new("tcp prot 80").unwrap_err().to_string().starts_with("bad BPF filter \"tcp prot 80\": "));
        assert!(!Bpf::new("ether broadcast").unwrap().matches(&Frame::new(LinkType::RAW, &[0xff; 40], Time::ZERO)));
    }
}

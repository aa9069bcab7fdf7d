//! tcpdump's filter expressions, compiled and run by libpcap.

use std::collections::BTreeMap;
use std::fmt;

use libc::{c_int, c_uint, sock_filter};
use pcap::{Activated, Capture, Linktype, PacketHeader};
use weir_packet::{Frame, LinkType};

use crate::error::{Error, Result};

/// libpcap's number for raw IP on Linux. Other link types have the same number as in files.
const DLT_RAW: i32 = 12;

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
    Ok(unsafe { std::slice::from_raw_parts(instructions.as_ptr().cast(), instructions.len()) }.to_vec())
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

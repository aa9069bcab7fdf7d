//! Telnet (RFC 854), which has frames and no transactions.

use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[23],
    evidence: Evidence::Port,
    frames: Some(frames),
    ..Protocol::new(Named("telnet"), TCP, recognise, || Box::new(Telnet))
};

const COMMAND: u8 = 255;
const SUBNEGOTIATION: u8 = 250;

fn recognise(probe: &Probe) -> Recognition {
    match probe.data {
        [COMMAND] => Recognition::More,
        data => Recognition::when(matches!(data, [COMMAND, 240..=254, ..]), probe.direction),
    }
}

struct Telnet;

impl Parser for Telnet {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if !out.wants_frames() {
            out.next = Next::Opaque;
        }
        input.some(usize::MAX).map(drop)
    }
}

/// A command, or text up to the end of its line.
fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    let length = match data {
        [COMMAND, SUBNEGOTIATION, ..] => memchr::memmem::find(data, &[COMMAND, 240])? + 2,
        [COMMAND, 251..=254, ..] => 3,
        [COMMAND, ..] => 2,
        _ => memchr::memmem::find(data, b"\r\n")? + 2,
    };
    cut.emit("telnet.pdu", 0..length);
    cut.emit(if data[0] == COMMAND { "telnet.ctl" } else { "telnet.data" }, 0..length);
    Some(length)
}

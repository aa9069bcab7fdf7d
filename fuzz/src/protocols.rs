//! Fuzz input as a flow: a byte for the carrier and the size of pieces, the port, then one record for each event.

use libfuzzer_sys::Corpus;
use weir_protocols::{Carrier, Session};
use weir_rules::{AppProto, Direction};

use crate::flow::{Event, Flow, Outcome};
use crate::samples::{self, secure};
use crate::{record, records};

const UDP: u8 = 0x80;
const MIDSTREAM: u8 = 0x40;
/// In a record's tag, whose lowest bit is the direction.
const GAP: u8 = 2;
/// The record is QUIC frames, to be sealed: no fuzzer would get past the authentication by itself.
const SEALED: u8 = 4;

/// Whether a flow ended in one of these protocols. Those that [`AppProto`] lacks go with IMAP, among the small services.
fn is_of(outcome: &Outcome, family: &[AppProto]) -> bool {
    outcome.name.is_some() && family.contains(&outcome.proto.unwrap_or(AppProto::Imap))
}

/// The sample flows that end in one of these protocols.
pub fn seeds(family: &[AppProto]) -> Vec<Vec<u8>> {
    let encode = |flow: &Flow| {
        let events = flow.events.iter().flat_map(|event| match event {
            Event::Data(direction, data) => record(*direction as u8, data),
            Event::Gap(direction, missing) => record(*direction as u8 | GAP, &vec![0; *missing as usize]),
        });
        let mode = if flow.carrier == Carrier::Udp { UDP } else { 0 };
        [mode].into_iter().chain(flow.port.to_be_bytes()).chain(events).collect()
    };
    let flows = samples::all().into_iter().filter(|flow| is_of(&flow.run(), family));
    let frames = record(SEALED, &secure::crypto_frame(0, &secure::client_hello()));
    flows.map(|flow| encode(&flow)).chain([[&[UDP, 1, 187][..], &frames].concat()]).collect()
}

/// Checks that the flow gives valid JSON, and the same transactions however its segments are cut.
pub fn check(data: &[u8], family: &[AppProto]) -> Corpus {
    let [mode, high, low, rest @ ..] = data else { return Corpus::Reject };
    let carrier = if mode & UDP != 0 { Carrier::Udp } else { Carrier::Tcp };
    let events = records(rest).map(|(tag, data)| match Direction::BOTH[usize::from(tag & 1)] {
        direction if carrier == Carrier::Tcp && tag & GAP != 0 => Event::Gap(direction, data.len() as u64),
        direction if carrier == Carrier::Udp && tag & SEALED != 0 => Event::Data(direction, secure::initial(1, data)),
        direction => Event::Data(direction, data.to_vec()),
    });
    let port = u16::from_be_bytes([*high, *low]);
    let (midstream, reads_proxied_hellos) = (mode & MIDSTREAM != 0, low & 1 != 0);
    let flow = Flow { carrier, port, midstream, reads_proxied_hellos, by_port: low & 2 != 0, events: events.collect() };
    let outcome = flow.assert_same_in(usize::from(mode & 0x3f) + 1);
    assert_eq!(outcome.transactions.len() as u64, outcome.stats.transactions, "every transaction is retired once");
    assert!(outcome.peak_memory < 64 << 20);
    let is_kept = is_of(&outcome, family);
    if let Some(expectation) = outcome.expectation {
        flow.run_in(Session::expected(expectation), 7);
    }
    if is_kept { Corpus::Keep } else { Corpus::Reject }
}

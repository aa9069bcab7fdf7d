//! NFS over ONC RPC (RFC 5531), on TCP and UDP: the version and procedure of each call, which is a transaction.

use serde::Serialize;
use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer};

use crate::formats::reader::Reader;
use crate::log::{Member, Placement, records};
use crate::parser::{Input, Output, Parser, Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::Nfs),
    carriers: &[Carrier::Tcp, Carrier::Udp],
    recognise,
    parser: || Box::<Nfs>::default(),
    log_type: None,
    counters: &[],
};

const PROGRAM: u32 = 100_003;
/// The procedure that only pings the server.
const NULL: u32 = 0;
/// A record mark, and a call's header up to its procedure.
const START: usize = 28;
const LAST_FRAGMENT: u32 = 1 << 31;

fn recognise(probe: &Probe) -> Recognition {
    match (probe.carrier, probe.data) {
        (Carrier::Tcp, [0x80, ..]) if probe.data.len() < START => Recognition::More,
        (Carrier::Udp, data) | (Carrier::Tcp, [0x80, _, _, _, data @ ..]) => {
            Recognition::when(call(data).is_some(), ToServer)
        }
        (Carrier::Tcp, _) => Recognition::No,
    }
}

/// The version and procedure of a call to NFS.
fn call(message: &[u8]) -> Option<(u32, u32)> {
    let mut reader = Reader::at(message, 4)?;
    match [(); 5].map(|()| reader.be32()) {
        [Some(0), Some(2), Some(PROGRAM), Some(version @ 2..=4), Some(procedure)] => Some((version, procedure)),
        _ => None,
    }
}

#[derive(Default)]
struct Nfs {
    lost: bool,
}

impl Parser for Nfs {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if out.direction == ToClient {
            return input.some(usize::MAX).map(drop);
        }
        if self.lost {
            input.seek(START, |start| call(&start[4..]).is_some())?;
            self.lost = false;
        }
        let length = 4 + (u32::from_be_bytes(input.peek()?) & !LAST_FRAGMENT) as usize;
        self.datagram(out, &input.look(length.min(START))?[4..]);
        input.skip(length as u64);
        Some(())
    }

    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        if let Some((version, procedure)) = call(data).filter(|&(_, procedure)| procedure != NULL) {
            out.message(|transaction, direction| {
                transaction.number(Buffer::NfsVersion, direction, version);
                transaction.number(Buffer::NfsProcedure, direction, procedure);
            });
        }
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        self.lost |= out.direction == ToServer;
        true
    }
}

records! {
    struct NfsRecord {
        version: Option<u64>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    Member("nfs", NfsRecord { version: transaction.first_number(Buffer::NfsVersion) })
}

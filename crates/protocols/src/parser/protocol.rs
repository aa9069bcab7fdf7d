//! One row of the table of protocols.

use super::{Parser, Probe, Recognition};
use crate::frames::Cutter;
use crate::log::{Log, Members, View};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Transaction};

pub(crate) struct Protocol {
    pub(crate) id: ProtocolId,
    pub(crate) carriers: &'static [Carrier],
    pub(crate) recognise: fn(&Probe) -> Recognition,
    pub(crate) parser: fn() -> Box<dyn Parser>,
    /// Its usual ports, which `parsers.ports` can replace.
    pub(crate) ports: &'static [u16],
    pub(crate) evidence: Evidence,
    /// With `parsers.by_port`, whether it takes bytes on its ports that no protocol recognises.
    pub(crate) could_be: Option<fn(&Probe) -> bool>,
    /// How its transactions are logged by themselves. Without it, they appear in alerts only.
    pub(crate) log: Option<Log>,
    /// Adds a transaction's top-level members to a record. If it adds none, there is no record.
    pub(crate) describe: fn(&Transaction, &View, &mut Members),
    pub(crate) frames: Option<Cutter>,
    /// The names that its parser passes to [`Output::count`](super::Output::count). Each starts with its own.
    pub(crate) counters: &'static [&'static str],
}

/// How much a protocol's first bytes prove.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// Both sides open with a signature, so that one without it is an oddity.
    BothSides,
    /// One side does.
    Signature,
    /// They have a structure. With `parsers.by_port`, it is sought on the protocol's ports alone.
    Structure,
    /// Too little: it is always sought on its ports alone.
    Port,
}

impl Protocol {
    pub(crate) const fn new(
        id: ProtocolId,
        carriers: &'static [Carrier],
        recognise: fn(&Probe) -> Recognition,
        parser: fn() -> Box<dyn Parser>,
    ) -> Protocol {
        let (evidence, describe) = (Evidence::Signature, |_: &Transaction, _: &View, _: &mut Members| ());
        Protocol {
            id,
            carriers,
            recognise,
            parser,
            ports: &[],
            evidence,
            log: None,
            describe,
            frames: None,
            could_be: None,
            counters: &[],
        }
    }
}

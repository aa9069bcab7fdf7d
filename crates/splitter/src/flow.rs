//! What every packet needs of its flow. With the key it fills one cache line, so each stage keeps the rest of its
//! state beside the table.

use weir_flow::{Key, Tick};
use weir_rules::{FlowNeeds, HeaderRules};

use crate::counters::Filtered;

/// A member's index in its group.
pub(crate) type Slot = u16;
/// The slot of a flow that has no sensor.
pub(crate) const NO_SLOT: Slot = Slot::MAX;
/// The buffer that does not wait.
pub(crate) const UNBUFFERED: u8 = 0;

#[derive(Clone, Copy)]
pub(crate) struct Flow {
    /// On the wire, in both directions, forwarded or not.
    pub(crate) bytes: u64,
    pub(crate) place: Place,
    pub(crate) slot: Slot,
    pub(crate) seen: Second,
    pub(crate) shunt: Shunt,
    pub(crate) shed: Shed,
    /// What the rules need of it, once a stage has asked.
    pub(crate) needs: Option<FlowNeeds>,
}

const _: () = assert!(size_of::<Key>() + size_of::<Option<Flow>>() == 64);

impl Flow {
    pub(crate) fn new(place: Place, slot: Slot, seen: Second) -> Flow {
        Flow { bytes: 0, place, slot, seen, shunt: Shunt::Undecided, shed: Shed::No, needs: None }
    }

    /// What `rules` need of this flow, whose key is `key`.
    #[inline]
    pub(crate) fn needs(&mut self, key: &Key, rules: &HeaderRules) -> FlowNeeds {
        *self.needs.get_or_insert_with(|| rules.for_flow(&(*key).into()))
    }
}

/// Where a flow's packets are collected.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Place {
    /// The serial number of the last burst that the flow was in.
    pub(crate) burst: u32,
    /// The flow's group in that burst.
    pub(crate) group: u16,
    /// The port of the flow's service.
    pub(crate) service: u16,
    pub(crate) buffer: u8,
}

impl Place {
    pub(crate) fn new(service: u16, buffer: u8) -> Place {
        Place { burst: 0, group: 0, service, buffer }
    }
}

/// How far a flow is on its way to being shunted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shunt {
    /// It has carried no payload yet.
    Undecided,
    /// It began like an encrypted protocol.
    Watched,
    /// It is not an encrypted protocol.
    Clear,
    Shunted(Filtered),
    /// It was shunted, so its sequence numbers have to be translated for the rest of its life.
    Resumed,
}

impl Shunt {
    pub(crate) fn reason(self) -> Option<Filtered> {
        match self {
            Shunt::Shunted(reason) => Some(reason),
            _ => None,
        }
    }
}

/// Whether a flow is being shed. It stays so until its sensor recovers: a flow with holes is of no use to a sensor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shed {
    No,
    Tail,
    Whole,
}

/// Seconds, wrapping. Ages are right up to nine hours, and a flow is swept before that.
#[derive(Clone, Copy, Default)]
pub(crate) struct Second(u16);

impl Second {
    #[inline]
    pub(crate) fn at(now: Tick) -> Second {
        Second((now / 1_000_000_000) as u16)
    }

    /// The seconds since `earlier`, or 0 if that has a wild timestamp from the future.
    pub(crate) fn since(self, earlier: Second) -> u16 {
        self.0.wrapping_sub(earlier.0).cast_signed().max(0).cast_unsigned()
    }
}

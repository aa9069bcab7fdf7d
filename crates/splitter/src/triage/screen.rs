//! What triage asks of the sensor that reads every flow, and what that answers.

use std::sync::Arc;

use weir_flow::{FlowId, Table, Vlans};
use weir_packet::{Burst, FlowKey, Side, Time};

/// Why a flow is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Cause {
    /// Its name in summaries and metrics.
    pub reason: &'static str,
    /// The rule that matched, or that could.
    pub sid: Option<u32>,
}

impl Cause {
    /// The flow was drawn for the audit.
    pub(crate) const AUDIT: Cause = Cause::new("audit", None);
    /// The screen had no time for one of its packets.
    pub(crate) const BEHIND: Cause = Cause::new("behind", None);
    /// It has fragments, which sensors join in different ways.
    pub(crate) const FRAGMENT: Cause = Cause::new("fragment", None);
    /// It is an FTP channel, and its control or data channel is released.
    pub(crate) const FTP: Cause = Cause::new("ftp", None);
    /// A retransmission differs from what its history has, or could not be compared with that.
    pub(crate) const OVERLAP: Cause = Cause::new("overlap", None);
    /// An ICMP error quotes it.
    pub(crate) const ICMP_ERROR: Cause = Cause::new("icmp_error", None);
    /// It has outgrown its share of the history.
    pub(crate) const FLOW_LIMIT: Cause = Cause::new("history_flow_limit", None);
    pub(crate) const HISTORY_FULL: Cause = Cause::new("history_full", None);
    /// The splitter forgets it before the screen is done with it.
    pub(crate) const FORGOTTEN: Cause = Cause::new("flow_table", None);
    /// It had closed and its history was dropped, and then it had another packet.
    pub(crate) const AFTER_CLOSE: Cause = Cause::new("after_close", None);
    /// It began before triage did, or was undecided when triage ended.
    pub(crate) const SWITCHED_OFF: Cause = Cause::new("switched_off", None);

    /// A cause with this name.
    pub const fn new(reason: &'static str, sid: Option<u32>) -> Cause {
        Cause { reason, sid }
    }
}

/// What a screen has concluded about a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The fleet needs it.
    Release(Cause),
    /// It has timed out with no match and no doubt. Its last packet had this time.
    Cleared(Time),
}

/// An [`Outcome`], and the flow that it is about.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Judgement {
    key: FlowKey,
    vlans: [u16; 2],
    pub(super) packet: Option<usize>,
    pub(super) outcome: Outcome,
}

impl Judgement {
    /// `vlans` are those of the flow's low side. If the index of a `packet` in the burst is given, that names the flow.
    pub fn new(key: FlowKey, vlans: [u16; 2], packet: Option<usize>, outcome: Outcome) -> Judgement {
        Judgement { key, vlans, packet, outcome }
    }

    pub(super) fn flow_in<V>(&self, flows: &Table<V>) -> Option<FlowId> {
        flows.find_related(&flows.lookup_key(self.key, Side::Low, Vlans::new(&self.vlans)))
    }
}

/// A sensor that tells which flows could raise an alert. It runs on the splitter's thread.
pub trait Screen: Send {
    /// Inspects packets.
    fn handle_burst(&mut self, burst: Arc<Burst>) -> Vec<Judgement>;

    /// Lets time pass without packets.
    fn handle_timeout(&mut self, now: Time) -> Vec<Judgement>;

    /// Ends every flow, inspecting what it still held.
    fn finish(&mut self) -> Vec<Judgement>;

    /// Inspects whole flows from the history again, apart from all other traffic, and logs nothing.
    fn review(&mut self, flows: Burst) -> Vec<Judgement>;
}

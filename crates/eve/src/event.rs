//! What a sensor finds.

use weir_packet::{Packet, Time};
use weir_protocols::{File, Frame, Members, Transaction};
use weir_rules::{Direction, Info};

use crate::flow::{EndReason, Flow};
use crate::tuple::Tuple;

/// One thing to log. It borrows from the sensor, so an event that nobody writes costs next to nothing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A rule matched, and no threshold or suppression kept it quiet.
    Alert(&'a Alert<'a>),
    /// A transaction of a flow was complete at this time.
    Transaction(&'a Flow, &'a Transaction, Time),
    /// A flow ended.
    Flow(&'a Flow, EndReason),
    /// A packet that a rule's `tag` asked for travelled this way in a flow.
    Packet(&'a Flow, &'a Packet<'a>, Direction),
    /// A file ended.
    File(&'a FileInfo<'a>),
    /// Something was odd.
    Anomaly(&'a Anomaly<'a>),
    /// A frame of a flow was complete at this time.
    Frame(&'a Flow, &'a Frame, Time),
    /// A packet carried this ARP message.
    Arp(&'a Packet<'a>, &'a [u8]),
}

/// A rule's match, and what it matched.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Alert<'a> {
    /// The rule.
    pub rule: &'a Info,
    /// The time of the packet that raised it.
    pub time: Time,
    /// Who sent what matched, and to whom.
    pub tuple: Tuple,
    /// The flow, and which way in it the match travelled. A fragment and the outside of a tunnel have none.
    pub flow: Option<(&'a Flow, Direction)>,
    /// The packet, unless the match is of bytes that arrived earlier.
    pub packet: Option<&'a Packet<'a>>,
    /// The transaction that matched, or else the flow's latest.
    pub transaction: Option<&'a Transaction>,
    /// The stream's bytes, if it was not the packet's that matched.
    pub stream: Option<&'a [u8]>,
    /// Whether the transaction is only the flow's latest.
    pub is_transaction_guessed: bool,
    /// Whether Suricata's shape has such a transaction all the same.
    pub shows_guess: bool,
    /// The frame that matched.
    pub frame: Option<&'a Frame>,
    /// What the rule's datasets and captures add.
    pub context: Option<&'a Members>,
    /// The rule as its file has it, if that was kept.
    pub rule_text: Option<&'a [u8]>,
    /// The capture file that has the flow's packets.
    pub capture_file: Option<&'a str>,
    /// Whether that file begins later than the flow did.
    pub capture_lacks_beginning: bool,
}

impl<'a> Alert<'a> {
    /// An alert with no flow, packet, transaction or stream.
    pub fn new(rule: &'a Info, time: Time, tuple: Tuple) -> Alert<'a> {
        Alert {
            rule,
            time,
            tuple,
            flow: None,
            packet: None,
            transaction: None,
            stream: None,
            is_transaction_guessed: false,
            shows_guess: false,
            frame: None,
            context: None,
            rule_text: None,
            capture_file: None,
            capture_lacks_beginning: false,
        }
    }
}

/// A file that has ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FileInfo<'a> {
    /// Its flow.
    pub flow: &'a Flow,
    /// The transaction that carried it.
    pub transaction: &'a Transaction,
    /// The file.
    pub file: &'a File,
    /// When it is reported.
    pub time: Time,
    /// If it is stored, its number and the rules that asked for that.
    pub stored: Option<(u64, &'a [u32])>,
}

impl<'a> FileInfo<'a> {
    /// A file that is not stored.
    pub fn new(flow: &'a Flow, transaction: &'a Transaction, file: &'a File, time: Time) -> FileInfo<'a> {
        FileInfo { flow, transaction, file, time, stored: None }
    }
}

/// An oddity of a packet or of a transaction.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Anomaly<'a> {
    /// Its name in rules.
    pub event: &'a str,
    /// When it is reported.
    pub time: Time,
    /// Who sent it to whom, if that could be decoded.
    pub tuple: Option<Tuple>,
    /// Its flow.
    pub flow: Option<&'a Flow>,
    /// Its transaction.
    pub transaction: Option<&'a Transaction>,
}

impl<'a> Anomaly<'a> {
    /// An oddity with no flow or transaction.
    pub fn new(event: &'a str, time: Time, tuple: Option<Tuple>) -> Anomaly<'a> {
        Anomaly { event, time, tuple, flow: None, transaction: None }
    }
}

//! The records of transactions, of tagged packets and of counters.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use weir_packet::{Packet, Time};
use weir_protocols::{Record, Transaction};

use crate::timestamp::Timestamp;

#[derive(Serialize)]
pub(crate) struct TransactionBody<'a> {
    tx_id: u64,
    #[serde(flatten)]
    record: Record<'a>,
}

impl TransactionBody<'_> {
    pub(crate) fn new(transaction: &Transaction) -> TransactionBody<'_> {
        TransactionBody { tx_id: transaction.id(), record: transaction.record() }
    }
}

#[derive(Serialize)]
pub(crate) struct PacketBody {
    packet: String,
    packet_info: PacketInfo,
}

#[derive(Serialize)]
struct PacketInfo {
    linktype: u64,
}

impl PacketBody {
    pub(crate) fn new(packet: &Packet<'_>) -> PacketBody {
        let packet_info = PacketInfo { linktype: packet.frame.link.0.into() };
        PacketBody { packet: BASE64_STANDARD.encode(packet.frame.data), packet_info }
    }
}

#[derive(Serialize)]
pub(crate) struct StatsRecord<S> {
    timestamp: Timestamp,
    event_type: &'static str,
    stats: S,
}

impl<S> StatsRecord<S> {
    pub(crate) fn new(time: Time, stats: S) -> Self {
        StatsRecord { timestamp: Timestamp(time), event_type: "stats", stats }
    }
}

//! The protocols, one module each.

mod dcerpc;
mod dns;
mod ftp;
mod ftp_data;
mod http;
mod http2;
mod ike;
mod imap;
mod kerberos;
mod mqtt;
mod nfs;
mod pgsql;
mod quic;
mod rdp;
mod sip;
mod smb;
mod smtp;
mod snmp;
mod ssh;
mod tls;

pub(crate) use ftp_data::data_channel;
use serde::{Serialize, Serializer};
use weir_rules::Direction;

use crate::log::{NO_RECORD, Placement};
use crate::parser::{Probe, Protocol, Verdict};
use crate::{Carrier, Transaction};

macro_rules! table {
    ($($module:ident,)*) => {
        static PROTOCOLS: &[&Protocol] = &[$(&$module::PROTOCOL,)*];

        /// Serializes a transaction with its protocol's record type.
        pub(crate) fn serialize_record<S: Serializer>(
            transaction: &Transaction,
            placement: Placement,
            serializer: S,
        ) -> Result<S::Ok, S::Error> {
            $(if transaction.proto() == $module::PROTOCOL.proto {
                return $module::record(transaction, placement).serialize(serializer);
            })*
            NO_RECORD.serialize(serializer)
        }
    };
}

// In the order in which they are tried.
table! {
    http,
    http2,
    tls,
    ssh,
    smtp,
    ftp,
    ftp_data,
    imap,
    smb,
    dcerpc,
    sip,
    quic,
    snmp,
    kerberos,
    mqtt,
    ike,
    nfs,
    rdp,
    pgsql,
    dns,
}

/// The outcome of trying every protocol.
pub(crate) enum Recognition {
    /// With the direction in which such bytes travel.
    Found(&'static Protocol, Direction),
    Unknown,
    NeedMore,
}

/// Finds the first protocol that claims the bytes. Unless they are `final`, one that needs more holds up the rest.
pub(crate) fn recognise(probe: &Probe, is_final: bool) -> Recognition {
    for protocol in PROTOCOLS.iter().filter(|protocol| protocol.carriers.contains(&probe.carrier)) {
        match (protocol.recognise)(probe) {
            Verdict::Yes(direction) => return Recognition::Found(protocol, direction),
            Verdict::More if !is_final && probe.carrier == Carrier::Tcp => return Recognition::NeedMore,
            Verdict::More | Verdict::No => {}
        }
    }
    Recognition::Unknown
}

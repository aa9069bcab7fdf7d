//! The protocols, one module each.

mod dcerpc;
mod dns;
mod ftp;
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

pub(crate) use dns::log::describe_record as describe_dns_record;
pub use ftp::Expectation;
pub(crate) use ftp::data_channel;
use weir_rules::{AppProto, Direction};

use crate::Carrier;
use crate::parser::{Probe, Protocol, Verdict};

/// In the order in which they are tried.
static PROTOCOLS: &[&Protocol] = &[
    &http::PROTOCOL,
    &http2::PROTOCOL,
    &tls::PROTOCOL,
    &ssh::PROTOCOL,
    &smtp::PROTOCOL,
    &ftp::PROTOCOL,
    &ftp::DATA_PROTOCOL,
    &imap::PROTOCOL,
    &smb::PROTOCOL,
    &dcerpc::PROTOCOL,
    &sip::PROTOCOL,
    &quic::PROTOCOL,
    &snmp::PROTOCOL,
    &kerberos::PROTOCOL,
    &mqtt::PROTOCOL,
    &ike::PROTOCOL,
    &nfs::PROTOCOL,
    &rdp::PROTOCOL,
    &pgsql::PROTOCOL,
    &dns::PROTOCOL,
];

pub(crate) fn find(proto: AppProto) -> Option<&'static Protocol> {
    PROTOCOLS.iter().copied().find(|protocol| protocol.proto == proto)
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

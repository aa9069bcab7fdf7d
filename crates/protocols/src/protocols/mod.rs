//! The table of protocols. Each has a file or a folder, with its parser, settings, counters and log record.

mod http_message;
mod starttls;

pub(crate) use ftp_data::data_channel;
use serde::{Deserialize, Serialize, Serializer};
use weir_rules::Direction;

use crate::context::AnySettings;
use crate::log::{NO_RECORD, Placement};
use crate::parser::{Probe, Protocol, Recognition};
use crate::protocol_id::ProtocolId;
use crate::{Carrier, Config, Context, Transaction};

/// Declares each module, which has a `PROTOCOL` and a function `record`. One that has settings names their type.
macro_rules! table {
    ($($module:ident $(($settings:ident))?,)*) => {
        $(mod $module;)*

        static PROTOCOLS: &[&Protocol] = &[$(&$module::PROTOCOL,)*];

        /// The `[parsers]` section: a table for each protocol that has settings of its own.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Settings {
            $($($module: $module::$settings,)?)*
        }

        impl Settings {
            fn each(&self) -> Vec<AnySettings> {
                vec![$($(Box::<$module::$settings>::new(self.$module),)?)*]
            }
        }

        /// Serializes a transaction with its protocol's record type.
        pub(crate) fn serialize_record<S: Serializer>(
            transaction: &Transaction,
            placement: Placement,
            serializer: S,
        ) -> Result<S::Ok, S::Error> {
            $(if transaction.protocol == $module::PROTOCOL.id {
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
    pop3,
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
    ldap,
    proxy(Settings),
    dns,
}

impl Context {
    /// Like [`new`](Self::new), and also recognises the protocols that [`AppProto`](weir_rules::AppProto) lacks, such as
    /// POP3. [`Session::named_protocol`](crate::Session::named_protocol) tells those.
    pub fn with_all_protocols(config: &Config, settings: &Settings) -> Context {
        let mut cx = Context { all_protocols: true, settings: settings.each(), ..Context::new(config) };
        for counter in PROTOCOLS.iter().flat_map(|protocol| protocol.counters) {
            cx.counters.add(counter, 0);
        }
        cx
    }
}

/// The `event_type` of each protocol that has records of its own. Two protocols may share one.
pub fn log_types() -> impl Iterator<Item = &'static str> {
    PROTOCOLS.iter().filter_map(|protocol| protocol.log_type)
}

pub(crate) fn find(id: ProtocolId) -> Option<&'static Protocol> {
    PROTOCOLS.iter().copied().find(|protocol| protocol.id == id)
}

/// A protocol that [`AppProto`](weir_rules::AppProto) lacks. It takes one byte, as every flow has room for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamedProtocol(u8);

impl NamedProtocol {
    pub(crate) fn of(id: ProtocolId) -> Option<NamedProtocol> {
        PROTOCOLS.iter().position(|protocol| protocol.id == id)?.try_into().ok().map(NamedProtocol)
    }

    /// Its name in logs.
    pub fn name(self) -> &'static str {
        PROTOCOLS[usize::from(self.0)].id.name()
    }
}

/// The outcome of trying every protocol.
pub(crate) enum Lookup {
    /// With the direction in which such bytes travel.
    Found(&'static Protocol, Direction),
    Unknown,
    NeedMore,
}

/// Finds the first protocol that claims the bytes. Unless they are `final`, one that needs more holds up the rest.
pub(crate) fn recognise(probe: &Probe, is_final: bool, all_protocols: bool) -> Lookup {
    let is_tried = |protocol: &&&Protocol| {
        protocol.carriers.contains(&probe.carrier) && (all_protocols || protocol.id.app().is_some())
    };
    for protocol in PROTOCOLS.iter().filter(is_tried) {
        match (protocol.recognise)(probe) {
            Recognition::Yes(direction) => return Lookup::Found(protocol, direction),
            Recognition::More if !is_final && probe.carrier == Carrier::Tcp => return Lookup::NeedMore,
            Recognition::More | Recognition::No => {}
        }
    }
    Lookup::Unknown
}

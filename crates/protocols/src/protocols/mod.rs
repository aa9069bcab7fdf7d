//! The table of protocols. Each has a file or a folder, with its parser, settings, counters and log record.

mod http_message;
mod sdp;
mod starttls;

use std::collections::BTreeMap;

pub(crate) use ftp_data::data_channel;
pub(crate) use http2::describe_carrier;
pub(crate) use quic::has_long_header;
use serde::{Deserialize, Serialize};

use crate::context::AnySettings;
use crate::enabled::Mode;
use crate::parser::Protocol;
use crate::protocol_id::ProtocolId;

/// Declares each module, which has a `PROTOCOL`. One that has settings names their type.
macro_rules! table {
    ($($module:ident $(($settings:ident))?,)*) => {
        $(mod $module;)*

        pub(crate) static PROTOCOLS: &[&Protocol] = &[$(&$module::PROTOCOL,)*];

        /// The `[parsers]` section: which protocols are recognised where, and a table for each that has settings.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Settings {
            /// By a protocol's name, or by that name and `/tcp` or `/udp`.
            pub(crate) modes: BTreeMap<String, Mode>,
            /// By the same names, the ports that replace the usual ones.
            pub(crate) ports: BTreeMap<String, Vec<u16>>,
            /// Whether a protocol without a signature is sought on its ports alone, as Suricata does.
            pub(crate) by_port: bool,
            /// Whether it is only the server's port that counts. A flow's first packet then tells who the server is.
            pub(crate) by_server_port: bool,
            $($($module: $module::$settings,)?)*
        }

        impl Settings {
            pub(crate) fn each(&self) -> Vec<AnySettings> {
                vec![$($(Box::<$module::$settings>::new(self.$module.clone()),)?)*]
            }
        }
    };
}

// In the order in which they are tried.
table! {
    http,
    http2,
    tls,
    ssh,
    smtp(Settings),
    ftp(Settings),
    ftp_data,
    imap,
    pop3,
    smb,
    dcerpc,
    sip,
    rfb,
    bittorrent_dht,
    dhcp,
    mdns,
    ntp,
    tftp,
    quic,
    snmp,
    kerberos,
    mqtt(Settings),
    ike,
    nfs,
    rdp,
    pgsql,
    ldap,
    modbus,
    dnp3(Settings),
    enip,
    telnet,
    websocket(Settings),
    doh2,
    proxy(Settings),
    dns,
}

impl Settings {
    /// The first key of `modes` or `ports` that names no protocol.
    pub fn unknown_protocol(&self) -> Option<&str> {
        let is_known = |key: &str| {
            let name = key.strip_suffix("/tcp").or(key.strip_suffix("/udp")).unwrap_or(key);
            protocol_names().any(|known| known == name)
        };
        self.modes.keys().chain(self.ports.keys()).map(String::as_str).find(|key| !is_known(key))
    }
}

pub(crate) fn all() -> impl Iterator<Item = &'static Protocol> + Clone {
    PROTOCOLS.iter().copied()
}

/// The name of each protocol.
pub fn protocol_names() -> impl Iterator<Item = &'static str> {
    all().map(|protocol| protocol.id.name())
}

/// The `event_type` of each protocol that has records of its own. Two protocols may share one.
pub fn log_types() -> impl Iterator<Item = &'static str> {
    all().filter_map(|protocol| Some(protocol.log?.event_type))
}

pub(crate) fn find(id: ProtocolId) -> Option<&'static Protocol> {
    all().find(|protocol| protocol.id == id)
}

/// A protocol in one byte, as every flow has room for one. It may be one that [`AppProto`](weir_rules::AppProto) lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamedProtocol(u8);

impl NamedProtocol {
    pub(crate) fn of(id: ProtocolId) -> Option<NamedProtocol> {
        all().position(|protocol| protocol.id == id)?.try_into().ok().map(NamedProtocol)
    }

    pub(crate) fn row(self) -> &'static Protocol {
        PROTOCOLS[usize::from(self.0)]
    }

    /// Its name in logs.
    pub fn name(self) -> &'static str {
        self.row().id.name()
    }
}

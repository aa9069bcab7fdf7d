//! The names of actions and protocols.

use super::{Fault, shorten};
use crate::AppProto::{self, *};
use crate::{Action, Cause, Scope, Transport};

/// The sensor is passive, so every action that would block a packet alerts.
pub(crate) const ACTIONS: &[(&str, Option<Action>)] = &[
    ("alert", Some(Action::Alert)),
    ("pass", Some(Action::Pass)),
    ("drop", Some(Action::Alert)),
    ("block", Some(Action::Alert)),
    ("reject", Some(Action::Alert)),
    ("rejectsrc", Some(Action::Alert)),
    ("rejectdst", Some(Action::Alert)),
    ("rejectboth", Some(Action::Alert)),
    ("react", Some(Action::Alert)),
    ("sdrop", None),
    ("log", None),
    ("rewrite", None),
    ("activate", None),
    ("dynamic", None),
];

pub(crate) const TRANSPORTS: &[(&str, Transport, Scope)] = &[
    ("tcp", Transport::Tcp, Scope::Auto),
    ("tcp-pkt", Transport::Tcp, Scope::Packet),
    ("tcp-stream", Transport::Tcp, Scope::Stream),
    ("udp", Transport::Udp, Scope::Auto),
    ("icmp", Transport::Icmp, Scope::Auto),
    ("icmpv4", Transport::Other(1), Scope::Auto),
    ("icmpv6", Transport::Other(58), Scope::Auto),
    ("sctp", Transport::Other(132), Scope::Auto),
    ("ip", Transport::Any, Scope::Auto),
    ("pkthdr", Transport::Any, Scope::Auto),
    ("ip4", Transport::Ipv4, Scope::Auto),
    ("ipv4", Transport::Ipv4, Scope::Auto),
    ("ip6", Transport::Ipv6, Scope::Auto),
    ("ipv6", Transport::Ipv6, Scope::Auto),
];

/// The protocols that carry files.
pub(crate) const FILE_CARRIERS: &[AppProto] = &[Http, Http2, Smtp, FtpData, Smb, Nfs];

/// Names that differ from [`AppProto::name`], or that cover more than it does.
const APP_NAMES: &[(&str, &[AppProto])] = &[
    ("http", &[Http, Http2]),
    ("http1", &[Http]),
    ("dcerpc", &[Dcerpc, Smb]),
    ("ssl", &[Tls]),
    ("ikev2", &[Ike]),
    ("kerberos", &[Kerberos]),
    ("netbios-ssn", &[Smb]),
    ("file", FILE_CARRIERS),
];

/// The protocols that the sensor knows, and [`AppProto`] lacks.
pub(crate) const NAMED_APPS: &[&str] = &[
    "bittorrent-dht",
    "dhcp",
    "dnp3",
    "doh2",
    "enip",
    "ldap",
    "mdns",
    "modbus",
    "ntp",
    "pop3",
    "rfb",
    "telnet",
    "tftp",
    "websocket",
];

/// Protocols that Snort knows, and the sensor does not.
const OTHER_APPS: &str = "cip gtp iec104 s7commplus sunrpc";

/// The protocols that a name stands for.
pub(crate) fn apps_named(name: &str) -> Option<&'static [AppProto]> {
    let listed = APP_NAMES.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)).map(|entry| entry.1);
    listed.or_else(|| AppProto::ALL.iter().find(|app| app.name().eq_ignore_ascii_case(name)).map(std::slice::from_ref))
}

/// Whether `name` is an application protocol, here or elsewhere.
pub(crate) fn is_app(name: &str) -> bool {
    apps_named(name).is_some() || NAMED_APPS.contains(&name) || OTHER_APPS.split(' ').any(|other| other == name)
}

pub(crate) fn unknown_protocol(name: &str) -> Box<Fault> {
    if is_app(name) {
        return Fault::new(Cause::Unsupported, name, format!("the protocol `{name}` is not supported"));
    }
    let names = TRANSPORTS
        .iter()
        .map(|entry| entry.0)
        .chain(AppProto::ALL.iter().map(|app| app.name()))
        .chain(NAMED_APPS.iter().copied());
    Fault::new(Cause::Syntax, name, format!("unknown protocol `{}`", shorten(name))).suggest(name, names)
}

pub(crate) fn is_action(word: &str) -> bool {
    ACTIONS.iter().any(|(name, _)| name.eq_ignore_ascii_case(word))
}

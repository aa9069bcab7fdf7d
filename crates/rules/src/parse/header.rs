//! The part of a rule before its options: action, protocol, addresses and ports.

use super::value::{end_of, first_word};
use super::{Fault, Result, shorten};
use crate::AppProto::{self, *};
use crate::load::Variables;
use crate::{Action, Cause, Endpoints, Scope, Transport};

/// The sensor is passive, so every action that would block a packet alerts.
const ACTIONS: &[(&str, Option<Action>)] = &[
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

const TRANSPORTS: &[(&str, Transport, Scope)] = &[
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

/// Names that differ from [`AppProto::name`], or that cover more than it does.
const APP_NAMES: &[(&str, &[AppProto])] = &[
    ("http", &[Http, Http2]),
    ("http1", &[Http]),
    ("dcerpc", &[Dcerpc, Smb]),
    ("ssl", &[Tls]),
    ("ikev2", &[Ike]),
    ("kerberos", &[Kerberos]),
    ("netbios-ssn", &[Smb]),
    ("file", crate::keywords::FILE_CARRIERS),
];

/// Protocols that Suricata or Snort knows, and the sensor does not.
const OTHER_APPS: &str = "bittorrent-dht cip dhcp dnp3 doh2 enip gtp iec104 ldap mdns modbus ntp pop3 rfb \
                          s7commplus sunrpc telnet tftp websocket";

/// The protocols that a name stands for.
pub(crate) fn apps_named(name: &str) -> Option<&'static [AppProto]> {
    let listed = APP_NAMES.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)).map(|entry| entry.1);
    listed.or_else(|| AppProto::ALL.iter().find(|app| app.name().eq_ignore_ascii_case(name)).map(std::slice::from_ref))
}

/// Whether `name` is an application protocol, here or elsewhere.
pub(super) fn is_app(name: &str) -> bool {
    apps_named(name).is_some() || OTHER_APPS.split(' ').any(|other| other == name)
}

pub(crate) fn unknown_protocol(name: &str) -> Box<Fault> {
    if is_app(name) {
        return Fault::new(Cause::Unsupported, name, format!("the protocol `{name}` is not supported"));
    }
    let names = TRANSPORTS.iter().map(|entry| entry.0).chain(AppProto::ALL.iter().map(|app| app.name()));
    Fault::new(Cause::Syntax, name, format!("unknown protocol `{}`", shorten(name))).suggest(name, names)
}

pub(crate) fn is_action(word: &str) -> bool {
    ACTIONS.iter().any(|(name, _)| name.eq_ignore_ascii_case(word))
}

#[derive(Clone, Default)]
pub(crate) struct Header {
    pub(super) action: Action,
    pub(super) transport: Transport,
    pub(super) scope: Scope,
    pub(super) apps: &'static [AppProto],
    pub(super) endpoints: Endpoints,
    /// Snort 3's short form, as in `alert http (...)`.
    pub(super) short: bool,
    /// Snort 3's `alert file`, whose matches are in file data unless the rule says otherwise.
    pub(super) file: bool,
}

impl Header {
    /// Fills in every part that it can, and returns the first fault.
    pub(super) fn parse(&mut self, text: &str, variables: &mut Variables) -> Result {
        let (action, rest) = first_word(text);
        let (protocol, rest) = first_word(rest);
        let results = [self.set_action(action), self.set_protocol(protocol), self.set_endpoints(rest, variables)];
        results.into_iter().collect()
    }

    fn set_action(&mut self, word: &str) -> Result {
        let Some((_, action)) = ACTIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) else {
            let fault = Fault::new(Cause::Syntax, word, format!("unknown action `{}`", shorten(word)));
            return Err(fault.suggest(word, ACTIONS.iter().map(|entry| entry.0)));
        };
        self.action = action
            .ok_or_else(|| Fault::new(Cause::Unsupported, word, format!("the action `{word}` is not supported")))?;
        Ok(())
    }

    fn set_protocol(&mut self, word: &str) -> Result {
        if word.is_empty() {
            let reason = "a rule without a protocol names an event built into Snort, which is not supported";
            return Err(Fault::new(Cause::Unsupported, word, reason));
        }
        match TRANSPORTS.iter().find(|entry| entry.0.eq_ignore_ascii_case(word)) {
            Some(&(_, transport, scope)) => (self.transport, self.scope) = (transport, scope),
            None => self.apps = apps_named(word).ok_or_else(|| unknown_protocol(word))?,
        }
        self.file = word == "file";
        Ok(())
    }

    fn set_endpoints(&mut self, mut text: &str, variables: &mut Variables) -> Result {
        self.short = text.is_empty();
        if self.short {
            return Ok(());
        }
        let mut field = |what| match next_field(&mut text) {
            "" => Err(Fault::new(Cause::Syntax, end_of(text), format!("the header lacks {what}"))),
            field => Ok(field),
        };
        let source = variables.addresses(field("a source address")?)?;
        let source_ports = variables.ports(field("a source port")?)?;
        let either_way = match field("a direction")? {
            "->" => false,
            "<>" => true,
            "=>" => return Err(Fault::new(Cause::Unsupported, text, "transactional rules (`=>`) are not supported")),
            other => return Err(Fault::expected("`->` or `<>`", other)),
        };
        let destination = variables.addresses(field("a destination address")?)?;
        let destination_ports = variables.ports(field("a destination port")?)?;
        if !text.is_empty() {
            return Err(Fault::expected("`(`", text));
        }
        self.endpoints = Endpoints { source, source_ports, destination, destination_ports, either_way };
        Ok(())
    }
}

/// Takes the text up to a space that is outside brackets.
fn next_field<'a>(text: &mut &'a str) -> &'a str {
    let mut depth = 0i32;
    let end = text.bytes().position(|byte| {
        depth += i32::from(byte == b'[') - i32::from(byte == b']');
        depth <= 0 && byte.is_ascii_whitespace()
    });
    let (field, rest) = text.split_at(end.unwrap_or(text.len()));
    *text = rest.trim_ascii_start();
    field
}

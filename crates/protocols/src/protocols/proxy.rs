//! HAProxy's PROXY header, versions 1 and 2, which a load balancer puts before its client's first bytes.

use serde::{Deserialize, Serialize};

use super::tls::{self, Tls};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    counters: &[HEADERS, HELLOS_SKIPPED],
    ..Protocol::new(
        Named("proxy"),
        TCP,
        |probe| probe.starts_with(&[b"PROXY TCP4 ", b"PROXY TCP6 ", b"PROXY UNKNOWN", SIGNATURE], ToServer),
        || Box::<Proxy>::default(),
    )
};

const HEADERS: &str = "proxy_headers";
/// The TLS hellos that were left unread because `client_hello` is off.
const HELLOS_SKIPPED: &str = "proxy_hellos_skipped";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// Whether a TLS client's hello behind the header is read. Without it, the alerts are those that Suricata gives.
    client_hello: bool,
}

/// The start of version 2's header. A command, an address family and a length follow it.
const SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
/// The longest header of version 1.
const MAX_LINE: usize = 107;
/// How much a server may send before the end of the header is no longer awaited.
const MAX_EARLY_DATA: usize = 16 << 10;

#[derive(Default)]
struct Proxy {
    is_past_header: bool,
}

impl Parser for Proxy {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        if out.direction == ToClient {
            // These bytes belong to the protocol behind the header.
            let waiting = input.defer();
            if waiting == 0 || !self.is_past_header && waiting <= MAX_EARLY_DATA {
                return None;
            }
            out.next = Next::Recognise;
        } else if self.is_past_header {
            out.next = match input.peek()? {
                [tls::HANDSHAKE] if !out.settings::<Settings>().client_hello => {
                    out.count(HELLOS_SKIPPED);
                    Next::Switch(tls::PROTOCOL.id, Box::new(Tls::without_client_fields()))
                }
                _ => Next::Recognise,
            };
        } else {
            if input.peek()? == [SIGNATURE[0]] {
                let [.., high, low] = input.peek::<16>()?;
                input.take(16 + usize::from(u16::from_be_bytes([high, low])))?;
            } else {
                input.line(MAX_LINE)?;
            }
            out.count(HEADERS);
            self.is_past_header = true;
        }
        Some(())
    }
}

//! The walk from a frame's first byte to its innermost IP packet.
//!
//! Each step reads one header and names the next [`Layer`]. A tunnel counts only if a valid IP header turns up
//! inside it. Otherwise the result is the packet that carried it, so traffic that merely uses a tunnel's port is
//! still seen for what it is.

mod first;
mod ip;
mod layer;
mod link;
mod plain;
mod tunnel;
mod wifi;

use self::layer::Layer;
pub(crate) use self::link::{IPV4, IPV6};
pub(crate) use self::tunnel::possible as may_be_tunnel;
use crate::headers::{Network, Transport};
use crate::{Fault, Frame, Headers, be16};

/// How many tunnels inside each other are opened. Stops a frame of nothing but IP headers.
pub const MAX_TUNNELS: u8 = 6;

/// How many link headers and tags may precede one IP header. Stops a frame of nothing but tags.
const MAX_TAGS: usize = 24;

impl Headers {
    /// Decodes `frame` down to its innermost IP packet, or to the first fragmented IP header.
    #[inline]
    pub fn decode(frame: &Frame<'_>) -> Headers {
        let mut headers = Headers::default();
        headers.decode_from(frame);
        headers
    }

    #[inline(always)]
    pub(crate) fn decode_from(&mut self, frame: &Frame<'_>) {
        match plain::decode(frame) {
            Some(headers) => *self = headers,
            None => *self = walk(frame, MAX_TUNNELS, false),
        }
    }

    /// Decodes `frame`, opening at most `tunnels` tunnels: 0 gives the outermost IP packet.
    pub fn decode_to_depth(frame: &Frame<'_>, tunnels: u8) -> Headers {
        walk(frame, tunnels.min(MAX_TUNNELS), false)
    }
}

/// With `into_fragments`, a first fragment is read as if it were the whole datagram.
pub(crate) fn walk(frame: &Frame<'_>, tunnels: u8, into_fragments: bool) -> Headers {
    let mut headers = Headers::default();
    let outermost = first::layer(frame.link, frame.data)
        .and_then(|(layer, at)| enter(frame.data, layer, at, frame.wire_len, into_fragments, &mut headers));
    if let Err(fault) = outermost {
        return Headers {
            fault: Some(fault),
            vlans: headers.vlans,
            vlan_count: headers.vlan_count,
            ..Headers::default()
        };
    }
    headers.outer_ip = headers.ip;
    loop {
        let data = &frame.data[..frame.data.len().min(headers.end as usize)];
        let Some((kind, layer, at)) = tunnel::open(data, &headers) else { return headers };
        if headers.depth == tunnels {
            return if tunnels == MAX_TUNNELS { Headers { fault: Some(Fault::TooDeep), ..headers } } else { headers };
        }
        let mut inner = Headers {
            ethernet_end: headers.ethernet_end,
            outer_ip: headers.outer_ip,
            vlans: headers.vlans,
            vlan_count: headers.vlan_count,
            tunnel: headers.tunnel.or(Some(kind)),
            depth: headers.depth + 1,
            ..Headers::default()
        };
        if enter(data, layer, at, headers.end, into_fragments, &mut inner).is_err() {
            return headers;
        }
        // A packet cannot outlast the one that carries it, unless that is a first fragment.
        if inner.end > headers.end && !into_fragments {
            return headers;
        }
        headers = inner;
    }
}

/// Reads from `layer` at `at` through one IP header and its transport header.
fn enter(
    data: &[u8],
    mut layer: Layer,
    mut at: usize,
    wire_end: u32,
    into_fragments: bool,
    headers: &mut Headers,
) -> Result<(), Fault> {
    for _ in 0..MAX_TAGS {
        (layer, at) = match layer {
            Layer::Ethernet => link::ethernet(data, at, headers)?,
            Layer::EtherType(kind) => link::ether_type(data, kind, at, headers)?,
            Layer::Ppp => link::ppp(data, at)?,
            Layer::Ip => {
                match data.get(at).map(|byte| byte >> 4) {
                    Some(6) => ip::v6(data, at, wire_end, into_fragments, headers)?,
                    _ => ip::v4(data, at, wire_end, headers)?,
                }
                let first = headers.network == Network::V4 && be16(data, at + 6).is_some_and(|word| word & 0x1fff == 0);
                if headers.kind != Transport::Fragment || (into_fragments && first) {
                    ip::transport(data, headers);
                }
                return Ok(());
            }
        };
    }
    Err(Fault::TooDeep)
}

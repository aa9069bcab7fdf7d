//! IP and transport headers.

use super::layer::offset;
use crate::headers::{Network, Transport};
use crate::{Fault, Headers, be16, bytes_at, protocol};

/// Stops an IPv6 packet of nothing but extension headers.
const MAX_EXTENSIONS: usize = 64;
const NO_NEXT_HEADER: u8 = 59;

/// Where a packet ends whose length field is 0, as segmentation offload and jumbograms leave it.
fn frame_end(data: &[u8], wire_end: u32) -> usize {
    data.len().max(wire_end as usize)
}

#[inline(always)]
fn finish(data: &[u8], at: usize, transport: usize, end: usize, headers: &mut Headers) -> Result<(), Fault> {
    if transport > end.min(data.len()) {
        return Err(Fault::BadIp);
    }
    // The largest transport header must fit an offset too.
    offset(transport + 60)?;
    headers.ip = at as u16;
    headers.transport = transport as u16;
    headers.payload = transport as u16;
    headers.end = u32::try_from(end).map_err(|_| Fault::BadIp)?;
    headers.fault = (end > data.len()).then_some(Fault::Truncated);
    Ok(())
}

/// RFC 791 §3.1.
#[inline(always)]
pub(super) fn v4(data: &[u8], at: usize, wire_end: u32, headers: &mut Headers) -> Result<(), Fault> {
    let header: &[u8; 20] = bytes_at(data, at).ok_or(Fault::BadIp)?;
    if !(0x45..=0x4f).contains(&header[0]) {
        return Err(Fault::BadIp);
    }
    let end = match u16::from_be_bytes([header[2], header[3]]) {
        0 => frame_end(data, wire_end),
        total => at + usize::from(total),
    };
    headers.network = Network::V4;
    headers.protocol = header[9];
    if u16::from_be_bytes([header[6], header[7]]) & 0x3fff != 0 {
        headers.kind = Transport::Fragment;
    }
    finish(data, at, at + usize::from(header[0] & 0x0f) * 4, end, headers)
}

/// RFC 8200 §3 and §4.
pub(super) fn v6(
    data: &[u8],
    at: usize,
    wire_end: u32,
    into_fragments: bool,
    headers: &mut Headers,
) -> Result<(), Fault> {
    let header: &[u8; 40] = bytes_at(data, at).ok_or(Fault::BadIp)?;
    let end = match u16::from_be_bytes([header[4], header[5]]) {
        0 if matches!(header[6], 0 | protocol::TCP) => frame_end(data, wire_end),
        len => at + 40 + usize::from(len),
    };
    headers.network = Network::V6;
    headers.protocol = header[6];
    let (mut link, mut next) = (at + 6, at + 40);
    for _ in 0..MAX_EXTENSIONS {
        let extension = || bytes_at::<8>(data, next).ok_or(Fault::BadIp);
        let len = match headers.protocol {
            // Hop-by-hop, routing, destination options and shim6.
            0 | 43 | 60 | 140 => (usize::from(extension()?[1]) + 1) * 8,
            // Mobility and HIP, which should have nothing after them (RFC 6275 §6.1.1, RFC 7401 §5.1).
            135 | 139 if data.get(next) != Some(&NO_NEXT_HEADER) => (usize::from(extension()?[1]) + 1) * 8,
            // Authentication (RFC 4302 §2.2).
            51 => (usize::from(extension()?[1]) + 2) * 4,
            44 => {
                let [inside, _, high, low, ..] = *extension()?;
                let field = u16::from_be_bytes([high, low]);
                // A fragment that is both first and last is a whole packet (RFC 6946 §4).
                if field & 0xfff8 != 0 || (field & 1 != 0 && !into_fragments) {
                    headers.kind = Transport::Fragment;
                    headers.protocol = inside;
                    headers.fragment_link = offset(link)?;
                    return finish(data, at, next + 8, end, headers);
                }
                8
            }
            _ => return finish(data, at, next, end, headers),
        };
        headers.protocol = data[next];
        link = next;
        next += len;
    }
    Err(Fault::TooDeep)
}

/// Reads the transport header of the IP packet that `headers` describes.
#[inline(always)]
pub(super) fn transport(data: &[u8], headers: &mut Headers) {
    let segment = &data[usize::from(headers.transport)..data.len().min(headers.end as usize)];
    let (kind, least, len) = match headers.protocol {
        protocol::TCP => (Transport::Tcp, 20, segment.get(12).map_or(0, |byte| usize::from(byte >> 4) * 4)),
        protocol::UDP => (Transport::Udp, 8, 8),
        protocol::SCTP => (Transport::Ports, 12, 12),
        protocol::ICMP | protocol::ICMPV6 => (Transport::Icmp, 8, 8),
        _ => {
            headers.kind = Transport::None;
            return;
        }
    };
    headers.kind = Transport::None;
    if kind != Transport::Icmp
        && let (Some(src), Some(dst)) = (be16(segment, 0), be16(segment, 2))
    {
        headers.ports = [src, dst];
        headers.kind = Transport::Ports;
    }
    if len < least || len > segment.len() {
        headers.fault = Some(Fault::BadTransport);
        return;
    }
    headers.kind = kind;
    headers.payload = headers.transport + len as u16;
}

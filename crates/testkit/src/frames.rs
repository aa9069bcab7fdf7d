//! Single frames and bursts, between addresses in the ranges that test hosts own.

use std::net::{Ipv4Addr, Ipv6Addr};

use weir_packet::build::{Conversation, Path, Segment};
use weir_packet::{Burst, Frame, LinkType, Packet, TcpFlags, Time};

/// The client of a test that needs only one.
pub const CLIENT: &str = "10.128.0.1:40000";
/// Its server, on a port that suggests no protocol.
pub const SERVER: &str = "198.18.0.1:8000";
/// When a virtual clock starts.
pub const START: Time = Time::new(1_750_000_000, 0);

/// From [`CLIENT`] to [`SERVER`].
pub fn to_server() -> Path {
    Path::new(CLIENT, SERVER)
}

/// The `n`th client's path to a server's `port`. Every fourth is IPv6.
pub fn path(n: u32, port: u16) -> Path {
    let client_port = 32_768 + (n.wrapping_mul(7919) % 28_000) as u16;
    if n % 4 == 3 {
        let address = |low: u32| Ipv6Addr::from_bits(0x2001_0002 << 96 | u128::from(low));
        Path::between((address(0x100 + n), client_port).into(), (address(1), port).into())
    } else {
        Path::between((Ipv4Addr::from_bits(0x0a80_0000 + n), client_port).into(), ([198, 18, 0, 1], port).into())
    }
}

/// A connection from [`CLIENT`] to [`SERVER`] that has shaken hands.
pub fn conversation() -> Conversation {
    let mut conversation = Conversation::over(to_server());
    conversation.open();
    conversation
}

/// A UDP datagram from [`CLIENT`] to [`SERVER`].
pub fn datagram(payload: &[u8]) -> Vec<u8> {
    to_server().udp(payload)
}

/// The handshake of a connection from [`CLIENT`] to [`SERVER`] whose sequence numbers both start at 0.
pub fn handshake() -> Vec<Vec<u8>> {
    Conversation::over(to_server()).sequence(0, 0).open().take()
}

/// A segment at `offset` in the client's stream of the connection that [`handshake`] opens.
pub fn segment(offset: usize, payload: &[u8]) -> Vec<u8> {
    to_server().tcp(Segment::new(TcpFlags::ACK, 1 + offset as u32, 1), payload)
}

/// A TLS 1.2 record of the content type `kind`.
pub fn tls_record(kind: u8, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [&[kind, 3, 3][..], &(body.len() as u16).to_be_bytes(), body].concat()
}

/// A burst of Ethernet frames that all have one time.
pub fn burst(frames: impl IntoIterator<Item = impl AsRef<[u8]>>, time: Time) -> Burst {
    burst_of(LinkType::ETHERNET, frames, time)
}

/// A burst of frames of any link type that all have one time.
pub fn burst_of(link: LinkType, frames: impl IntoIterator<Item = impl AsRef<[u8]>>, time: Time) -> Burst {
    let mut burst = Burst::default();
    for data in frames {
        burst.push(&Packet::decode(Frame::new(link, data.as_ref(), time)));
    }
    burst
}

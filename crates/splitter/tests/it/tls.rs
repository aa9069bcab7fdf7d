//! TLS connections to shunt, and what a sensor must make of them.

use weir_packet::TcpFlags;
use weir_packet::build::{Conversation, decode};

pub(crate) fn record(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind, 3, 3][..], &(body.len() as u16).to_be_bytes(), body].concat()
}

fn hello(kind: u8, choices: &[u8], extensions: usize) -> Vec<u8> {
    let body =
        [&[3, 3][..], &[9; 32], &[0], choices, &(extensions as u16).to_be_bytes(), &vec![0; extensions]].concat();
    record(22, &[&[kind, 0][..], &(body.len() as u16).to_be_bytes(), &body].concat())
}

pub(crate) fn client_hello() -> Vec<u8> {
    hello(1, &[0, 2, 0x13, 1, 1, 0], 1700)
}

pub(crate) fn server_hello() -> Vec<u8> {
    hello(2, &[0x13, 1, 0], 40)
}

/// A TLS 1.2 handshake whose certificate is made of the letter C.
pub(crate) fn tls_handshake(talk: &mut Conversation) -> &mut Conversation {
    let finish = [record(20, &[1]), record(22, &[0xee; 40])].concat();
    talk.open().request(&client_hello()).response(&[server_hello(), record(22, &[b'C'; 5000])].concat());
    talk.request(&[record(22, &[1; 70]), finish.clone()].concat()).response(&finish)
}

pub(crate) fn ciphertext() -> Vec<u8> {
    record(23, &[0xee; 10_000]).repeat(20)
}

pub(crate) fn payload(frames: &[Vec<u8>]) -> Vec<u8> {
    frames.iter().flat_map(|frame| decode(frame).payload().to_vec()).collect()
}

pub(crate) fn flags(frame: &[u8]) -> TcpFlags {
    decode(frame).tcp().unwrap().flags()
}

/// Requires a connection without a gap, a repeat, a wrong checksum or an acknowledgment of what was not sent.
pub(crate) fn assert_healthy(frames: &[Vec<u8>]) {
    let mut next: [Option<u32>; 2] = [None; 2];
    for (at, frame) in frames.iter().enumerate() {
        let packet = decode(frame);
        let (tcp, side) = (packet.tcp().unwrap(), packet.flow_key().1);
        assert!(packet.checksums_ok() && next[side.index()].is_none_or(|next| next == tcp.seq()), "frame {at}");
        if let Some(sent) = next[side.other().index()] {
            assert!(sent.wrapping_sub(tcp.ack()) < 1 << 16, "frame {at}");
        }
        let controls = u32::from(tcp.flags().intersects(TcpFlags::SYN | TcpFlags::FIN));
        next[side.index()] = Some(tcp.seq().wrapping_add(packet.payload_len() + controls));
    }
}

//! What QUIC must look like (RFC 8999 §5, RFC 9000 §17).
//!
//! Packets with a long header make up the handshake, and always pass. Those with a short one are ciphertext.

use weir_packet::{Packet, Side};

use super::records::Progress;

const LONG_HEADER: u8 = 0x80;
const FIXED_BIT: u8 = 0x40;
/// RFC 9000 §14.1.
const MIN_INITIAL_DATAGRAM: usize = 1200;
const MAX_ID_LEN: usize = 20;
/// The first byte, and the sample that header protection needs (RFC 9001 §5.4.2).
const MIN_SHORT_PACKET: usize = 21;
/// RFC 9369 §3.1. It numbers the packet types differently.
const VERSION_2: u32 = 0x6b33_43cf;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct ConnectionId {
    len: u8,
    bytes: [u8; MAX_ID_LEN],
}

impl ConnectionId {
    /// Takes one with its length from the front of `data`.
    fn take(data: &mut &[u8]) -> Option<ConnectionId> {
        let mut id = ConnectionId { len: *data.split_off_first()?, ..ConnectionId::default() };
        let len = usize::from(id.len);
        id.bytes.get_mut(..len)?.copy_from_slice(data.split_off(..len)?);
        Some(id)
    }
}

/// RFC 9000 §16.
fn take_length(data: &mut &[u8]) -> Option<usize> {
    let first = *data.split_off_first()?;
    let rest = data.split_off(..(1 << (first >> 6)) - 1)?;
    usize::try_from(rest.iter().fold(u64::from(first & 0x3f), |value, byte| value << 8 | u64::from(*byte))).ok()
}

/// The destination and source ids of a well-formed Initial packet (RFC 9000 §17.2.2).
fn initial(mut data: &[u8]) -> Option<[ConnectionId; 2]> {
    let [first, version @ ..] = *data.split_off(..5)?.first_chunk::<5>()?;
    let kind = match u32::from_be_bytes(version) {
        VERSION_2 => 1,
        // Version 1, its drafts, and the variants of Meta and Google that share its header.
        1 | 0xff00_0016..=0xff00_0022 | 0xface_b000..=0xface_b0ff | 0x5130_3530 | 0x5430_3530 | 0x5430_3531 => 0,
        _ => return None,
    };
    let ids = [ConnectionId::take(&mut data)?, ConnectionId::take(&mut data)?];
    let token_len = take_length(&mut data)?;
    data.split_off(..token_len)?;
    let len = take_length(&mut data)?;
    (first & LONG_HEADER != 0 && first >> 4 & 3 == kind && (MIN_SHORT_PACKET - 1..=data.len()).contains(&len))
        .then_some(ids)
}

pub(super) struct Quic {
    client: Side,
    client_id: ConnectionId,
    /// Whether the server has answered with an Initial packet to that id.
    answered: bool,
}

impl Quic {
    /// Begins to watch, if `payload` is a client's Initial packet.
    pub(super) fn begin(client: Side, payload: &[u8]) -> Option<Quic> {
        let [_, client_id] = initial(payload).filter(|_| payload.len() >= MIN_INITIAL_DATAGRAM)?;
        Some(Quic { client, client_id, answered: false })
    }

    pub(super) fn advance(&mut self, side: Side, packet: &Packet<'_>) -> Progress {
        let payload = packet.payload();
        let first = payload.first().copied().unwrap_or(0);
        if first & LONG_HEADER == 0 {
            // Without the fixed bit it may be STUN or another protocol that shares the ports (RFC 9443).
            let short = first & FIXED_BIT != 0 && payload.len() >= MIN_SHORT_PACKET;
            return if short && self.answered { Progress::Opaque } else { Progress::Handshake };
        }
        if side != self.client {
            self.answered |= initial(payload).is_some_and(|[to, _]| to == self.client_id);
        } else if let Some(again) = Quic::begin(side, payload).filter(|again| again.client_id != self.client_id) {
            *self = again;
            return Progress::Restart;
        }
        Progress::Handshake
    }
}

//! The protection of Initial packets, whose keys anyone can derive (RFC 9001, section 5, and RFC 9369).

use aes_gcm::aes::Aes128;
use aes_gcm::aes::cipher::BlockEncrypt;
use aes_gcm::{AeadInPlace, Aes128Gcm, KeyInit};
use hkdf::Hkdf;
use sha2::Sha256;
use weir_rules::Direction;

pub(super) const VERSION_2: u32 = 0x6b33_43cf;
const TAG: usize = 16;

fn salt(version: u32) -> &'static [u8; 20] {
    match version {
        VERSION_2 => b"\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9",
        // Drafts 29 to 32.
        0xff00_001d..=0xff00_0020 => {
            b"\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99"
        }
        // Drafts 23 to 28, and Meta's version of draft 27.
        0xff00_0017..=0xff00_001c | 0xface_b002 => {
            b"\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02"
        }
        _ => b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a",
    }
}

/// TLS 1.3's HKDF-Expand-Label, without a context.
fn expand<const N: usize>(secret: &Hkdf<Sha256>, prefix: &str, label: &str) -> Option<[u8; N]> {
    let lengths = [0, N as u8, (6 + prefix.len() + label.len()) as u8];
    let mut output = [0; N];
    secret.expand_multi_info(&[&lengths, b"tls13 ", prefix.as_bytes(), label.as_bytes(), &[0]], &mut output).ok()?;
    Some(output)
}

/// The keys of one direction.
pub(super) struct Keys {
    packet: [u8; 16],
    iv: [u8; 12],
    header: [u8; 16],
}

impl Keys {
    /// From the destination connection id that the client chose.
    pub(super) fn derive(version: u32, connection_id: &[u8], direction: Direction) -> Option<Keys> {
        let initial = Hkdf::new(Some(salt(version)), connection_id);
        let secret: [u8; 32] = expand(&initial, ["client", "server"][direction as usize], " in")?;
        let secret = Hkdf::from_prk(&secret).ok()?;
        let prefix = if version == VERSION_2 { "quicv2 " } else { "quic " };
        Some(Keys {
            packet: expand(&secret, prefix, "key")?,
            iv: expand(&secret, prefix, "iv")?,
            header: expand(&secret, prefix, "hp")?,
        })
    }

    /// Decrypts and authenticates a packet in place, given where its number starts, and returns its frames.
    pub(super) fn open<'a>(&self, packet: &'a mut [u8], number_at: usize) -> Option<&'a [u8]> {
        let mut mask = (*packet.get(number_at + 4..)?.first_chunk::<16>()?).into();
        Aes128::new(&self.header.into()).encrypt_block(&mut mask);
        packet[0] ^= mask[0] & 15;
        let number_length = usize::from(packet[0] & 3) + 1;
        let (header, rest) = packet.split_at_mut(number_at + number_length);
        let mut nonce = self.iv;
        for (index, byte) in header[number_at..].iter_mut().enumerate() {
            *byte ^= mask[1 + index];
            nonce[12 - number_length + index] ^= *byte;
        }
        let (frames, tag) = rest.split_last_chunk_mut::<TAG>()?;
        let cipher = Aes128Gcm::new(&self.packet.into());
        cipher.decrypt_in_place_detached(&nonce.into(), header, frames, &(*tag).into()).ok()?;
        Some(frames)
    }
}

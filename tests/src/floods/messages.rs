//! The protocol messages that floods are made of.

use std::io::Read;

/// Joins anything that is bytes.
macro_rules! join {
    ($($part:expr),* $(,)?) => { [$(AsRef::<[u8]>::as_ref(&$part)),*].concat() };
}
pub(super) use join;

pub(super) const HTTP2_PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// An Initial packet, under the connection id of RFC 9001's example, whose one CRYPTO byte lies at offset 16,000.
pub(super) const QUIC_INITIAL: &[u8] =
    b"\xc9\0\0\0\x01\x08\x83\x94\xc8\xf0\x3e\x51\x57\x08\0\0\x16\x55\x46\xca\x91\xdb\
    \xe2\x3e\x06\xae\x8f\xd6\xba\x7d\x2a\x66\x93\x10\xab\xfb\x96\x90\x87";
/// The same with offset 6,000.
pub(super) const QUIC_INITIAL_SMALL: &[u8] =
    b"\xc8\x00\x00\x00\x01\x08\x83\x94\xc8\xf0\x3e\x51\x57\x08\x00\x00\x16\xfb\
    \x46\xe3\x61\xdb\xe2\x20\x88\x14\x42\x36\xfb\x41\x2c\x79\x19\x17\x61\x4e\x62\x73\x18";
pub(super) const DNS_QUERY: &[u8] = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x04weir\x04test\0\0\x01\0\x01";

pub(super) fn filler(length: usize) -> Vec<u8> {
    vec![b'a'; length]
}

/// Bytes after their big-endian length.
pub(super) fn prefixed(width: usize, data: impl AsRef<[u8]>) -> Vec<u8> {
    join!(&(data.as_ref().len() as u64).to_be_bytes()[8 - width..], data)
}

/// An ASN.1 value of under 128 bytes.
pub(super) fn der(tag: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    join!([tag], prefixed(1, content))
}

pub(super) fn gzip(data: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(data, flate2::Compression::default()).read_to_end(&mut packed).unwrap();
    packed
}

/// The start of a gzip stream that has given nearly all of `data`.
pub(super) fn open_gzip(data: &[u8]) -> Vec<u8> {
    let packed = gzip(data);
    packed[..packed.len() - 10].to_vec()
}

/// The start of a Brotli stream with a window of 16 MiB, and of a stored block of 60,000 bytes.
pub(super) fn open_brotli() -> Vec<u8> {
    join!(&(0x0f | 59_999u32 << 7 | 1 << 23).to_le_bytes()[..3], filler(100))
}

/// The start of a Zstandard frame with a window of 128 MiB, with two stored blocks and most of a third.
pub(super) fn open_zstd() -> Vec<u8> {
    let block = join!(&(30_000u32 << 3).to_le_bytes()[..3], filler(30_000));
    join!(b"\x28\xb5\x2f\xfd\0\x88", &block.repeat(3)[..80_000])
}

pub(super) fn http2_frame(kind: u8, flags: u8, stream: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    join!(&prefixed(3, &payload)[..3], [kind, flags], stream.to_be_bytes(), payload)
}

pub(super) fn tls_handshake(data: impl AsRef<[u8]>) -> Vec<u8> {
    join!([22, 3, 3], prefixed(2, data))
}

/// A fragment from the middle of a DCE/RPC request.
pub(super) fn dcerpc_fragment(stub: &[u8]) -> Vec<u8> {
    join!([5, 0, 0, 0, 0x10, 0, 0, 0], (24 + stub.len() as u16).to_le_bytes(), [0, 0, 9, 0, 0, 0], [0; 8], stub)
}

/// An SMB 2 request that writes to a file.
pub(super) fn smb2_write(file: u32, data: &[u8]) -> Vec<u8> {
    let header = join!(b"\xfeSMB", [0; 8], [9, 0], [0; 50]);
    let body = join!([0, 0, 112, 0], (data.len() as u32).to_le_bytes(), [0; 8], file.to_le_bytes(), [0; 28]);
    prefixed(4, join!(header, body, data))
}

/// The start of a Kerberos request over TCP, which announces 100,000 bytes.
pub(super) fn kerberos_start() -> Vec<u8> {
    let number = |field: u8, value: u8| der(0xa0 + field, der(2, [value]));
    join!(prefixed(4, der(0x6a, der(0x30, join!(number(1, 5), number(2, 10))))), 100_000u32.to_be_bytes())
}

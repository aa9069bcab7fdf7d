//! TLS, QUIC and SSH.

use aes_gcm::aes::Aes128;
use aes_gcm::aes::cipher::BlockEncrypt;
use aes_gcm::{AeadInPlace, Aes128Gcm, KeyInit};

use super::{der, join, prefixed};
use crate::flow::Flow;

pub(crate) const QUIC_2: u32 = 0x6b33_43cf;

pub(crate) fn record(kind: u8, data: impl AsRef<[u8]>) -> Vec<u8> {
    join!([kind, 3, 3], prefixed(2, data))
}

fn extension(kind: u16, data: impl AsRef<[u8]>) -> Vec<u8> {
    join!(kind.to_be_bytes(), prefixed(2, data))
}

pub(crate) fn client_hello() -> Vec<u8> {
    let extensions = join!(
        extension(0x1a1a, ""),
        extension(0, prefixed(2, join!([0], prefixed(2, "example.com")))),
        extension(10, prefixed(2, b"\x2a\x2a\0\x1d\0\x17")),
        extension(11, prefixed(1, [0])),
        extension(13, prefixed(2, [8, 4, 4, 3])),
        extension(16, prefixed(2, prefixed(1, "h2"))),
        extension(43, prefixed(1, [3, 4, 3, 3])),
    );
    let ciphers = prefixed(2, b"\x0a\x0a\xc0\x2f\x13\x01");
    join!([1], prefixed(3, join!([3, 3], [7; 32], [0], ciphers, [1, 0], prefixed(2, extensions))))
}

pub(crate) fn server_hello() -> Vec<u8> {
    join!([2], prefixed(3, join!([3, 3], [9; 32], [0, 0xc0, 0x2f, 0], prefixed(2, extension(23, "")))))
}

fn certificate() -> Vec<u8> {
    let attribute = |kind: u8, value: &str| der(0x31, der(0x30, join!(der(6, [0x55, 4, kind]), der(0x0c, value))));
    let fields = join!(
        der(0xa0, der(2, [2])),
        der(2, [0, 0xab]),
        der(0x30, ""),
        der(0x30, join!(attribute(6, "US"), attribute(97, "x"))),
        der(0x30, join!(der(0x17, "240229120000Z"), der(0x18, "20500101000000Z"))),
        der(0x30, attribute(3, "example.com")),
    );
    der(0x30, der(0x30, fields))
}

pub(crate) fn tls() -> Flow {
    let hello = client_hello();
    let chain = join!([11], prefixed(3, prefixed(3, join!(prefixed(3, certificate()), prefixed(3, "issuer")))));
    Flow::tcp(8443)
        .client(join!(record(22, &hello[..2]), record(22, &hello[2..])))
        .server(join!(record(22, join!(server_hello(), &chain[..30])), record(22, &chain[30..])))
        .client(join!(record(22, [16, 0, 0, 1, 0]), record(20, [1]), record(22, [1, 0, 0, 4, 1, 2, 3, 4])))
        .server(join!(record(20, [1]), record(22, [1, 0, 0, 4, 1, 2, 3, 4])))
        .client(record(23, "secret"))
}

/// A client's Initial packet, under the connection id and keys of the examples in RFC 9001 and RFC 9369.
pub(crate) fn initial(version: u32, frames: &[u8]) -> Vec<u8> {
    let (first, key, iv, header_key): (u8, u128, u128, u128) = match version {
        QUIC_2 => {
            (0xd0, 0x8b1a0bc121284290a29e0971b5cd045d, 0x91f73e2351d8fa91660e909f, 0x45b95e15235d6f45a6b19cbcb0294ba9)
        }
        _ => (0xc0, 0x1f369613dd76d5467730efcbe3b1a22d, 0xfa044b2f42a3fd3b46fb255c, 0x9f50449e04a0e810283a1e9933adedd2),
    };
    let mut payload = join!(frames, [0; 4]);
    let length = 0x8000_0000 | (1 + payload.len() as u32 + 16);
    let connection_id = prefixed(1, 0x8394c8f03e515708u64.to_be_bytes());
    let mut header = join!([first], version.to_be_bytes(), connection_id, [0, 0], length.to_be_bytes(), [0]);
    let cipher = Aes128Gcm::new(&key.to_be_bytes().into());
    let tag = cipher.encrypt_in_place_detached(iv.to_be_bytes()[4..].into(), &header, &mut payload).unwrap();
    payload.extend(tag);
    let mut mask = <[u8; 16]>::try_from(&payload[3..19]).unwrap().into();
    Aes128::new(&header_key.to_be_bytes().into()).encrypt_block(&mut mask);
    header[0] ^= mask[0] & 15;
    *header.last_mut().unwrap() ^= mask[1];
    join!(header, payload)
}

pub(crate) fn crypto_frame(offset: u16, data: &[u8]) -> Vec<u8> {
    join!([6], (0x4000 | offset).to_be_bytes(), (0x4000 | data.len() as u16).to_be_bytes(), data)
}

/// The hello comes in three pieces, out of order, in two packets.
pub(crate) fn quic(version: u32) -> Flow {
    let hello = client_hello();
    Flow::udp(4433)
        .client(initial(version, &join!(crypto_frame(70, &hello[70..]), [0, 1, 0], crypto_frame(0, &hello[..10]))))
        .client(initial(version, &join!([2, 0, 0, 0, 0], crypto_frame(10, &hello[10..70]))))
}

pub(crate) fn google_quic() -> Flow {
    Flow::udp(443).client(join!(
        [9],
        [7; 8],
        "Q043",
        [1; 15],
        "CHLO\x03\0\0\0PAD\0\x02\0\0\0SNI\0\x0d\0\0\0UAID\x12\0\0\0--example.comagent"
    ))
}

pub(crate) fn ssh() -> Flow {
    let packet = |payload: &[u8]| prefixed(4, join!([4], payload, [0; 4]));
    let lists = ["kex", "host", "enc-c", "enc-s", "mac-c", "mac-s", "zip-c", "zip-s", "", ""].map(|it| prefixed(4, it));
    let exchange = join!(packet(&join!([20], [0; 16], lists.concat(), [0; 5])), packet(&[30, 1, 2]), packet(&[21]));
    Flow::tcp(2222)
        .server("Welcome\r\nSSH-1.99-Server_1\r\n")
        .client("SSH-2.0-Client_2 a comment\r\n")
        .client(join!(exchange, [0xff; 40]))
        .server(exchange)
}

pub(crate) fn pgsql() -> Flow {
    Flow::tcp(5432).client([0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f]).server("S").client(record(22, client_hello()))
}

/// Both hellos, and then ciphertext.
pub(crate) fn then_tls(flow: Flow) -> Flow {
    flow.client(record(22, client_hello())).server(join!(record(22, server_hello()), record(20, [1]), record(23, "x")))
}

pub(crate) const PROXY_1: &[u8] = b"PROXY TCP4 10.128.9.9 198.18.0.9 50000 443\r\n";
pub(crate) const PROXY_2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x11addressports\x04\0\x02\n\x16";

pub(crate) fn ldap_request(tag: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    der(0x30, join!(der(2, [1]), der(tag, content)))
}

/// A flow of each protocol that can ask for TLS, up to where TLS starts.
pub(crate) fn asking_for_tls() -> Vec<Flow> {
    let start_tls = ldap_request(0x77, der(0x80, "1.3.6.1.4.1.1466.20037"));
    let search = ldap_request(0x63, join!(der(4, ""), [0; 300]));
    let (gss, ssl) = ([0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x30], [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f]);
    vec![
        Flow::tcp(110).server("+OK ready\r\n").client("CAPA\r\nstls\r\n").server("+OK\r\nSTLS\r\n.\r\n+OK go\r\n"),
        Flow::tcp(143).server("* OK ready\r\n").client("a1 CAPABILITY\r\na2 StartTLS\r\n").server("a1 OK\r\na2 OK\r\n"),
        Flow::tcp(389).client(&start_tls).server(ldap_request(0x78, "\x0a\x01\0\x04\0\x04\0")),
        Flow::tcp(3268).client(search).server(ldap_request(0x65, "done")).client(&start_tls),
        Flow::tcp(5432).client(gss).server("N").client(ssl).server("S"),
        Flow::tcp(21).server("220 ready\r\n").client("AUTH SSL\r\n").server("334 go\r\n"),
        Flow::tcp(631)
            .client("OPTIONS * HTTP/1.1\r\nUpgrade: TLS/1.2\r\n\r\n")
            .server("HTTP/1.1 101 Switching\r\nUpgrade: TLS/1.2, HTTP/1.1\r\n\r\n"),
    ]
}

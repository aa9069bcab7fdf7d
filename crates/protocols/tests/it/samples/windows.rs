//! SMB, DCE/RPC, Kerberos and RDP.

use super::{der, join, prefixed};
use crate::flow::Flow;

/// 04030201-0605-0807-090a-0b0c0d0e0f10, little-endian.
const UUID: [u8; 16] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];

fn pdu(kind: u8, flags: u8, body: Vec<u8>) -> Vec<u8> {
    join!([5, 0, kind, flags, 0x10, 0, 0, 0], (16 + body.len() as u16).to_le_bytes(), [0, 0, 9, 0, 0, 0], body)
}

/// Proposes context 0, and context 1 for `UUID` version 3.
fn bind() -> Vec<u8> {
    let context = |id: u8, uuid: [u8; 16]| join!([id, 0, 1, 0], uuid, [3, 0, 0, 0], [0; 20]);
    pdu(11, 3, join!([0; 8], [2, 0, 0, 0], context(0, [0xee; 16]), context(1, UUID)))
}

/// A fragment of a call to operation 12 in a context.
pub(crate) fn call(kind: u8, flags: u8, context: u8, stub: impl AsRef<[u8]>) -> Vec<u8> {
    pdu(kind, flags, join!([0; 4], [context, 0, 12, 0], stub))
}

/// The server refuses context 0, which the client then tries anyway.
pub(crate) fn dcerpc() -> Flow {
    Flow::tcp(49_152)
        .client(bind())
        .server(pdu(12, 3, join!([0; 8], b"\x04\x00135\0\0\0", [2, 0, 0, 0], [2], [0; 47])))
        .client(join!(call(0, 1, 1, "in "), call(0, 2, 1, "two")))
        .server(call(2, 3, 1, "reply"))
        .client(call(0, 3, 0, "refused"))
}

pub(crate) fn dcerpc_udp() -> Flow {
    let numbers = join!([0; 4], [3, 0, 0, 0], [0; 4], [12, 0], [0; 4], [4, 0], [0; 4]);
    Flow::udp(135).client(join!([4, 0, 0, 0, 0x10, 0, 0, 0], [0; 16], UUID, [7; 16], numbers, "stub"))
}

fn wide(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// A block of zeros with some little-endian 16-bit fields set.
fn block(length: usize, fields: &[(usize, usize)]) -> Vec<u8> {
    let mut block = vec![0; length];
    for &(at, value) in fields {
        block[at..at + 2].copy_from_slice(&(value as u16).to_le_bytes());
    }
    block
}

/// NTLM's last message, behind some of SPNEGO's wrapping.
fn logon() -> Vec<u8> {
    let fields = block(44, &[(8, 3), (28, 6), (32, 44), (36, 10), (40, 50)]);
    join!([0xa1, 0x50, 0x30], b"NTLMSSP\0", &fields[8..], wide("LABalice"))
}

/// An SMB 2 request that writes to a file.
pub(crate) fn smb2_write(file: usize, offset: usize, data: &[u8]) -> Vec<u8> {
    let body = block(48, &[(2, 112), (4, data.len()), (8, offset), (10, offset >> 16), (16, file)]);
    prefixed(4, join!(b"\xfeSMB", &block(64, &[(12, 9)])[4..], body, data))
}

/// An SMB 2 client connects to a share that the server says is of a type: 1 for a disk, 2 for pipes.
pub(crate) fn smb2_share(share_type: usize) -> Flow {
    let message = |flags, body| prefixed(4, join!(b"\xfeSMB", &block(64, &[(12, 3), (16, flags)])[4..], body));
    Flow::tcp(445)
        .client(message(0, join!(block(8, &[(4, 72), (6, 2)]), wide("s"))))
        .server(message(1, block(16, &[(2, share_type)])))
}

/// An SMB 1 request that writes to a file and closes it.
pub(crate) fn smb1_write_and_close(data: &[u8]) -> Vec<u8> {
    let words = block(12, &[(0, 7), (2, data.len())]);
    prefixed(4, join!(b"\xffSMB\x2c", [0; 27], [6], words, block(3, &[(0, 1 + data.len())]), data))
}

pub(crate) fn smb2() -> Flow {
    let message = |command, flags, id, next, body: Vec<u8>| {
        join!(b"\xfeSMB", &block(64, &[(12, command), (16, flags), (20, next), (24, id)])[4..], body)
    };
    let request = |command, id, body| prefixed(4, message(command, 0, id, 0, body));
    let response = |command, id, body| prefixed(4, message(command, 1, id, 0, body));
    let connect = |path: &str| join!(block(8, &[(4, 72), (6, 2 * path.len())]), wide(path));
    let write = |file, data: &[u8]| join!(block(48, &[(2, 112), (4, data.len()), (16, file)]), data);
    let rpc = call(0, 3, 1, "over a pipe");
    Flow::tcp(445)
        .client(request(1, 0, join!([0; 24], logon())))
        .client(join!(request(3, 1, connect(r"\\host\C$")), request(3, 2, connect(r"\\host\IPC$"))))
        .client(request(5, 3, join!(block(56, &[(44, 120), (46, 10)]), wide("a.exe"))))
        .server(response(5, 3, block(88, &[(64, 7)])))
        .client(prefixed(
            4,
            join!(message(9, 0, 4, 120, write(7, b"MZ first")), message(9, 0, 5, 0, write(7, b" second"))),
        ))
        .client(request(8, 6, block(48, &[(16, 7)])))
        .server(response(8, 6, join!(block(16, &[(2, 80), (4, 4)]), "back")))
        .client(join!(request(6, 7, block(24, &[(8, 7)])), request(9, 8, write(8, &bind()))))
        .client(request(11, 9, join!(block(56, &[(4, 0xc017), (6, 0x11), (8, 8), (24, 120), (28, rpc.len())]), rpc)))
}

pub(crate) fn smb1() -> Flow {
    let message = |command: u8, flags: u8, mut words: Vec<u8>, bytes: &[u8]| {
        if command != 0x25 {
            words[0] = 0xff;
        }
        let header = join!(b"\xffSMB", [command], [0; 4], [flags], [0; 22]);
        prefixed(4, join!(header, [words.len() as u8 / 2], words, (bytes.len() as u16).to_le_bytes(), bytes))
    };
    let transact =
        |data: Vec<u8>| message(0x25, 0, block(32, &[(22, data.len()), (24, 67), (28, 0x26), (30, 8)]), &data);
    Flow::tcp(139)
        .client(join!([0x81, 0, 0, 68, 0x20], [b'A'; 67]))
        .client(message(0x73, 0, block(24, &[]), &logon()))
        .client(message(0x75, 0, block(8, &[(6, 1)]), b"\0\\\\host\\C$\0?????\0"))
        .client(message(0xa2, 0, block(48, &[]), b"a.exe\0"))
        .server(message(0xa2, 0x80, block(68, &[(5, 7)]), b""))
        .client(message(0x2f, 0, block(24, &[(4, 7), (20, 2), (22, 59)]), b"MZ"))
        .client(join!(transact(bind()), transact(call(0, 3, 1, "over a pipe"))))
}

pub(crate) fn kerberos() -> Flow {
    let number = |field: u8, value: u8| der(0xa0 + field, der(2, [value]));
    let name = |field: u8, parts: &[&str]| {
        let parts: Vec<u8> = parts.iter().flat_map(|part| der(0x1b, part)).collect();
        der(0xa0 + field, der(0x30, join!(number(0, 1), der(0xa1, der(0x30, parts)))))
    };
    let body = der(0xa4, der(0x30, join!(name(1, &["alice"]), name(3, &["krbtgt", "EXAMPLE"]))));
    let ticket = der(0xa5, der(0x61, der(0x30, der(0xa3, der(0x30, number(0, 23))))));
    Flow::tcp(8888)
        .client(prefixed(4, der(0x6a, der(0x30, join!(number(1, 5), number(2, 10), body)))))
        .server(prefixed(4, der(0x7e, der(0x30, join!(number(0, 5), number(1, 30), number(6, 25))))))
        .server(prefixed(4, der(0x6b, der(0x30, join!(number(0, 5), number(1, 11), ticket)))))
}

pub(crate) fn rdp() -> Flow {
    Flow::tcp(3390).client(join!([3, 0, 0, 31, 26, 0xe0], [0; 5], "Cookie: mstshash=a\r\n"))
}

//! The protocols that have one file each, and the industrial ones.

use super::{join, prefixed};
use crate::flow::Flow;

pub(crate) fn websocket(frames: impl AsRef<[u8]>) -> Flow {
    let upgrade = "Upgrade: websocket\r\n\r\n";
    Flow::tcp(80)
        .client(join!("GET / HTTP/1.1\r\n", upgrade))
        .server(join!("HTTP/1.1 101 Switching Protocols\r\n", upgrade))
        .client(frames)
}

pub(crate) fn pgsql_query(text: &str) -> Vec<u8> {
    join!("Q", (text.len() as u32 + 5).to_be_bytes(), text, [0])
}

pub(crate) fn pgsql() -> Flow {
    let ready = b"Z\0\0\0\x05I";
    Flow::tcp(5432).client(b"\0\0\0\x12\0\x03\0\0user\0ann\0\0").server(join!(b"R\0\0\0\x08\0\0\0\0", ready))
}

pub(crate) fn modbus_read(id: u16) -> Vec<u8> {
    join!(id.to_be_bytes(), [0, 0, 0, 6, 1, 3, 0, 9, 0, 1])
}

/// A link frame around one transport segment of at most 16 bytes.
pub(crate) fn dnp3_frame(segment: &[u8]) -> Vec<u8> {
    let checked = |data: &[u8]| {
        let crc = data
            .iter()
            .fold(0u16, |crc, &byte| (0..8).fold(crc ^ u16::from(byte), |crc, _| (crc >> 1) ^ ((crc & 1) * 0xa6bc)));
        join!(data, (!crc).to_le_bytes())
    };
    join!(checked(&[5, 0x64, 5 + segment.len() as u8, 0xc4, 2, 0, 3, 0]), checked(segment))
}

pub(crate) fn enip_request() -> Vec<u8> {
    let items = join!([0; 6], [2, 0, 0, 0, 0, 0, 0xb2, 0, 8, 0], [0x0e, 3, 0x20, 1, 0x24, 1, 0x30, 7]);
    join!([0x6f, 0, items.len() as u8, 0], [0; 20], items)
}

/// Each flow, with its protocol and one member that its records must have.
pub(crate) fn all() -> Vec<(Flow, &'static str, &'static str, serde_json::Value)> {
    let version = "RFB 003.008\n";
    let screen = join!([0, 80, 0, 60], [0; 16], prefixed(4, "desk"));
    let dhcp = join!([2, 1, 6, 0], [0; 12], [10, 0, 0, 7], [0; 216], [99, 130, 83, 99, 53, 1, 5, 12, 2], "pc", [255]);
    vec![
        (websocket(b"\x81\x82\x01\x02\x03\x04\x69\x6b"), "websocket", "/websocket/mask", 0x0102_0304.into()),
        (
            pgsql().client(pgsql_query("SELECT 1")).server(b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I"),
            "pgsql",
            "/pgsql/request/simple_query",
            "SELECT 1".into(),
        ),
        (
            Flow::tcp(5900)
                .server(version)
                .client(version)
                .server([1, 1])
                .client([1])
                .server([0; 4])
                .client([1])
                .server(screen),
            "rfb",
            "/rfb/framebuffer/name",
            "desk".into(),
        ),
        (
            Flow::udp(6881).client("d1:ad2:id2:abe1:q4:ping1:t2:aa1:y1:qe"),
            "bittorrent-dht",
            "/bittorrent_dht/request/id",
            "6162".into(),
        ),
        (Flow::udp(67).server(dhcp), "dhcp", "/dhcp/hostname", "pc".into()),
        (Flow::udp(123).client(join!([0x23, 2], [0; 46])), "ntp", "/ntp/stratum", 2.into()),
        (Flow::udp(69).client("\0\x01boot.img\0OCTET\0"), "tftp", "/tftp/file", "boot.img".into()),
        (
            Flow::udp(5353).client(b"\0\0\0\0\0\x01\0\0\0\0\0\0\x01a\x05local\0\0\x01\0\x01"),
            "mdns",
            "/mdns/queries/0/rrname",
            "a.local".into(),
        ),
        (
            Flow::tcp(502).client(modbus_read(1)).server([0, 1, 0, 0, 0, 5, 1, 3, 2, 0, 7]),
            "modbus",
            "/modbus/request/read/address",
            9.into(),
        ),
        (
            Flow::tcp(20000).client(dnp3_frame(&[0xc0, 0xc1, 1, 60, 2, 6])),
            "dnp3",
            "/dnp3/request/application/objects/0/group",
            60.into(),
        ),
        (Flow::tcp(44818).client(enip_request()), "enip", "/enip/request/cip/class_name", "Identity".into()),
    ]
}

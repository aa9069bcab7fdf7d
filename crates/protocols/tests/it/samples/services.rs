//! DNS, mail, FTP and the smaller protocols.

use weir_rules::Direction::ToServer;

use super::{der, join, prefixed};
use crate::flow::{Event, Flow};

pub(crate) const QUERY: &[u8] = b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x03www\x07Example\x03com\0\0\x01\0\x01";

pub(crate) fn answer() -> Vec<u8> {
    let alias = b"\xc0\x0c\0\x05\0\x01\0\0\0\x3c\0\x04\x01a\xc0\x10";
    join!(
        b"\x12\x34\x81\x80\0\x01\0\x02\0\0\0\0",
        &QUERY[12..],
        alias,
        b"\xc0\x2d\0\x01\0\x01\0\0\0\x3c\0\x04\x0a\0\0\x01"
    )
}

pub(crate) fn dns_udp(port: u16) -> Flow {
    Flow::udp(port).client(QUERY).server(answer())
}

pub(crate) fn dns_tcp() -> Flow {
    let query = prefixed(2, QUERY);
    Flow::tcp(53).client(join!(query, &query[..9])).then(Event::Gap(ToServer, 9)).client(join!(&query[18..], query))
}

pub(crate) fn smtp() -> Flow {
    let mail = "From: a@example.com\r\nTo: b@example.com, c@example.com\r\n\
        Content-Type: multipart/mixed;\r\n boundary=\"outer\"\r\n\r\n\
        --outer\r\n\r\nno file\r\n\
        --outer\r\nContent-Type: application/x; name=a.exe\r\nContent-Transfer-Encoding: BASE64\r\n\r\nTVogc\r\nHJvZw==\r\n\
        --outer\r\nContent-Type: message/rfc822\r\n\r\nContent-Type: multipart/mixed; boundary=inner\r\n\r\n\
        --inner\r\nContent-Disposition: attachment; filename=b.txt\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n\
        a=3Db=\r\nc\r\n..dot\r\n--outer--\r\n.\r\n";
    let chunked = "Content-Disposition: attachment; filename=c.txt\r\n\r\nin chunks";
    Flow::tcp(2525)
        .server("220 mail\r\n")
        .client("EHLO client\r\nMAIL FROM:<a@example.com> SIZE=1\r\nRCPT TO:<b@example.com>\r\nDATA\r\n")
        .server("250-mail\r\n250 CHUNKING\r\n250 ok\r\n250 ok\r\n354 go\r\n")
        .client(mail)
        .client(format!(
            "MAIL FROM:<>\r\nBDAT 9\r\n{}BDAT {} LAST\r\n{}",
            &chunked[..9],
            chunked.len() - 9,
            &chunked[9..]
        ))
}

pub(crate) fn ftp() -> Flow {
    Flow::tcp(2121)
        .server("220 ready\r\n")
        .client("USER a\r\nEPRT |2|::1|1025|\r\nPORT 10,0,0,1,4,2\r\nPASV\r\n")
        .server("227 Entering Passive Mode (10,0,0,2,19,137).\r\n")
        .client("RETR a.txt\r\n")
}

pub(crate) fn imap() -> Flow {
    Flow::tcp(143).server("* OK ready\r\n")
}

pub(crate) fn sip(flow: Flow) -> Flow {
    flow.client("INVITE sip:b@example.com SIP/2.0\r\nTo: b\r\nContent-Length: 5\r\n\r\nv=0\r\n")
        .server("SIP/2.0 486 Busy Here\r\nl: 0\r\n\r\n")
}

pub(crate) fn snmp() -> Flow {
    let security = der(4, der(0x30, join!(der(4, "engine"), der(2, [1]), der(2, [1]), der(4, "admin"))));
    Flow::udp(1161)
        .client(der(0x30, join!(der(2, [1]), der(4, "public"), der(0xa5, der(2, [7])))))
        .client(der(0x30, join!(der(2, [3]), der(0x30, ""), security, der(4, "ciphertext"))))
}

pub(crate) fn mqtt() -> Flow {
    let packet = |first: u8, body: Vec<u8>| join!([first], prefixed(1, body));
    let strings = ["id", "user", "secret"].map(|it| prefixed(2, it)).concat();
    Flow::tcp(1883)
        .client(packet(0x10, join!(prefixed(2, "MQTT"), [5, 0xc2, 0, 60, 0], strings)))
        .server(packet(0x20, vec![1, 0, 0]))
        .client(packet(0x82, join!([0, 1, 0], prefixed(2, "a/#"), [0])))
        .server(packet(0x90, vec![0, 1, 0, 0x87]))
        .client(join!([0x30, 0x86, 1], prefixed(2, "a/b"), [0], [b'm'; 128]))
}

pub(crate) fn ike() -> Flow {
    let payload = |next: u8, content: &[u8]| join!([next, 0], (4 + content.len() as u16).to_be_bytes(), content);
    let message = |responder: u8, first: u8, payloads: Vec<u8>| {
        join!(
            [0xab; 8],
            [responder; 8],
            [first, 0x10, 2, 0],
            [0; 4],
            (28 + payloads.len() as u32).to_be_bytes(),
            payloads
        )
    };
    let proposal = payload(0, &join!([1, 1, 0, 1], payload(0, &[1, 1, 0, 0, 0x80, 1, 0, 7])));
    Flow::udp(500).client(message(0, 10, join!(payload(13, b"nonce"), payload(0, &[0x4a, 0x13])))).server(message(
        1,
        1,
        payload(0, &join!([0; 8], proposal)),
    ))
}

pub(crate) fn nfs() -> Flow {
    let call = |procedure| [0x8000_0028, 7, 0, 2, 100_003, 3, procedure, 0, 0, 0, 0].map(u32::to_be_bytes).concat();
    Flow::tcp(2049).client(call(1)).client(call(6))
}

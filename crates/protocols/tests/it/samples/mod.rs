//! One flow or more of each protocol, written for the tests. They also seed the fuzzers.

pub(crate) mod secure;
pub(crate) mod services;
pub(crate) mod small;
pub(crate) mod web;
pub(crate) mod windows;

use crate::flow::Flow;

pub(crate) fn all() -> Vec<Flow> {
    let mut flows = vec![
        web::pipeline(),
        web::encodings(),
        web::newer_encodings(),
        web::refused_expectation(),
        web::form(),
        web::tunnel(),
        web::gaps(),
        web::http2(),
        web::upgrade(),
        secure::tls(),
        secure::quic(1),
        secure::quic(secure::QUIC_2),
        secure::google_quic(),
        secure::ssh(),
        secure::pgsql(),
        services::dns_udp(53),
        services::dns_tcp(),
        services::smtp(),
        services::ftp(),
        services::imap(),
        Flow::tcp(110).server("+OK ready\r\n").client("USER a\r\n"),
        Flow::tcp(389).client(der(0x30, join!(der(2, [1]), der(0x60, join!(der(2, [3]), der(4, "cn=a")))))),
        services::sip(Flow::udp(5060)),
        services::sip(Flow::tcp(5060)),
        services::snmp(),
        services::mqtt(),
        services::ike(),
        services::nfs(),
        windows::smb1(),
        windows::smb2(),
        windows::dcerpc(),
        windows::dcerpc_udp(),
        windows::kerberos(),
        windows::rdp(),
        secure::then_tls(Flow::tcp(443).client(secure::PROXY_1)),
        Flow::tcp(80).client(secure::PROXY_2).client("GET / HTTP/1.1\r\n\r\n"),
    ];
    flows.extend(small::all().into_iter().map(|sample| sample.0));
    flows.extend(secure::asking_for_tls().into_iter().map(secure::then_tls));
    flows
}

/// Joins anything that is bytes.
macro_rules! join {
    ($($part:expr),* $(,)?) => { [$(AsRef::<[u8]>::as_ref(&$part)),*].concat() };
}
pub(crate) use join;

/// Bytes after their big-endian length.
pub(crate) fn prefixed(width: usize, data: impl AsRef<[u8]>) -> Vec<u8> {
    join!(&(data.as_ref().len() as u64).to_be_bytes()[8 - width..], data)
}

/// An ASN.1 value.
pub(crate) fn der(tag: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    if content.as_ref().len() < 128 {
        join!([tag], prefixed(1, content))
    } else {
        join!([tag, 0x82], prefixed(2, content))
    }
}

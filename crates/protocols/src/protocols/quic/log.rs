//! The record of one side's first QUIC packets.

use crate::parser::prelude::*;
use crate::protocols::tls::fingerprint;
use crate::protocols::tls::hello::{ALPN, Hello, SERVER_NAME, SIGNATURE_ALGORITHMS, SUPPORTED_VERSIONS};

/// IANA's TLS extension types.
#[rustfmt::skip]
const EXTENSIONS: Names = &[
    ("server_name", 0), ("max_fragment_length", 1), ("status_request", 5), ("supported_groups", 10),
    ("ec_point_formats", 11), ("signature_algorithms", 13), ("use_srtp", 14), ("heartbeat", 15), ("alpn", 16),
    ("status_request_v2", 17), ("signed_certificate_timestamp", 18), ("padding", 21), ("encrypt_then_mac", 22),
    ("extended_master_secret", 23), ("token_binding", 24), ("compress_certificate", 27), ("record_size_limit", 28),
    ("delegated_credentials", 34),
    ("session_ticket", 35), ("pre_shared_key", 41), ("early_data", 42), ("supported_versions", 43), ("cookie", 44),
    ("psk_key_exchange_modes", 45), ("certificate_authorities", 47), ("oid_filters", 48), ("post_handshake_auth", 49),
    ("signature_algorithms_cert", 50), ("key_share", 51), ("quic_transport_parameters", 57), ("renegotiation_info", 0xff01),
];

const VERSIONS: Names = &[("Ssl30", 0x300), ("Tls10", 0x301), ("Tls11", 0x302), ("Tls12", 0x303), ("Tls13", 0x304)];

pub(super) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    members.section("quic", |m| {
        m.maybe("version", transaction.first(Buffer::QuicVersion).map(|version| format!("{:x}", big_endian(version))));
        m.maybe("sni", transaction.first(Buffer::QuicSni));
        m.maybe("ua", transaction.first(Buffer::QuicUserAgent));
        m.objects("cyu", transaction.first(Buffer::QuicCyuHash), |m, hash| {
            m.text("hash", hash);
            m.maybe("string", transaction.first(Buffer::QuicCyuString));
        });
        let has_ja4 = view
            .options
            .ja4
            .filter(|_| !view.is_embedded)
            .unwrap_or(view.is_suricata || transaction.wants(Buffer::Ja4Hash));
        fingerprint::describe(m, transaction, b'q', [true, true, has_ja4]);
        for hello in fingerprint::hellos(transaction).iter().flatten() {
            m.objects("extensions", hello.extensions(), |m, (kind, data)| extension(m, hello, kind, data));
        }
    });
}

fn extension(m: &mut Members, hello: &Hello, kind: u16, data: &[u8]) {
    m.maybe("name", name_of(EXTENSIONS, kind));
    m.number("type", kind);
    let pairs =
        |from: usize| data.get(from..).unwrap_or_default().as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair));
    match kind {
        SERVER_NAME => m.texts("values", hello.server_name()),
        ALPN => m.texts("values", hello.protocols()),
        SIGNATURE_ALGORITHMS => m.texts("values", pairs(2).map(|code| code.to_string())),
        SUPPORTED_VERSIONS => {
            let name =
                |code| name_of(VERSIONS, code).map_or_else(|| format!("TlsVersion({code} / {code:#x})"), String::from);
            m.texts("values", pairs(hello.is_client.into()).map(name));
        }
        _ => {}
    }
}

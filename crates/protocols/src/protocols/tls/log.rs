//! The record of a TLS handshake.

use super::hello::SSL2;
use super::hello::{Hello, SESSION_TICKET, SIGNATURE_ALGORITHMS, codes};
use super::{certificate, fingerprint};
use crate::parser::prelude::*;

const BASIC: [&str; 4] = ["subject", "issuer", "session_resumed", "subjectaltname"];
#[rustfmt::skip]
const EXTENDED: [&str; 12] = [
    "serial", "fingerprint", "sni", "version", "not_before", "not_after", "ja3", "ja3s", "ja4", "client", "client_alpns",
    "server_alpns",
];

fn version_name(version: u16) -> String {
    match version {
        SSL2 => "SSLv2".into(),
        0x0300 => "SSLv3".into(),
        0x0301 => "TLSv1".into(),
        0x0302..=0x0304 => format!("TLS 1.{}", version - 0x0301),
        0x7f00..=0x7f0f => "TLS 1.3 draft-<16".into(),
        0x7f10..=0x7fff => format!("TLS 1.3 draft-{}", version & 0xff),
        0xfb14..=0xfb1a => format!("TLS 1.3 draft-{}-fb", version & 0xff),
        _ => format!("0x{version:04x}"),
    }
}

pub(super) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let options = view.options;
    let wants = |name: &str| match options.custom.is_empty() || view.is_embedded {
        true => BASIC.contains(&name) || (view.is_extended() || view.is_embedded) && EXTENDED.contains(&name),
        false => RecordOptions::lists(&options.custom, name),
    };
    let [client, server] = fingerprint::hellos(transaction);
    let version = transaction.values(Buffer::TlsVersion, ToClient).next().map(|it| big_endian(it) as u16);
    let has_certificate = certificate::is_present(transaction);
    // From TLS 1.3 on, the certificate is encrypted.
    let hides_certificate = version.is_some_and(|version| version >= 0x0304);
    let asks_to_resume = |(client, server): (&Hello, &Hello)| {
        !client.session.is_empty() && client.session == server.session
            || client.extension(SESSION_TICKET).is_some_and(|ticket| !ticket.0.is_empty())
    };
    let is_resumed =
        !has_certificate && !hides_certificate && client.as_ref().zip(server.as_ref()).is_some_and(asks_to_resume);
    let is_telling = has_certificate
        || hides_certificate
        || is_resumed && wants("session_resumed") && options.session_resumption != Some(false);
    if view.is_suricata && !view.is_embedded && !is_telling {
        return;
    }
    members.object("tls", |m| {
        certificate::describe(m, transaction, ToClient, &wants);
        m.flag("session_resumed", is_resumed && wants("session_resumed"));
        m.maybe("sni", transaction.first(Buffer::TlsSni).filter(|_| wants("sni")));
        m.maybe("version", wants("version").then(|| version.map_or("UNDETERMINED".into(), version_name)));
        let has_ja3 = !view.is_suricata || options.ja3 || fingerprint::is_ja3_wanted(transaction);
        let has_ja4 =
            options.ja4.filter(|_| !view.is_embedded).unwrap_or(view.is_suricata || transaction.wants(Buffer::Ja4Hash));
        fingerprint::describe(
            m,
            transaction,
            b't',
            [has_ja3 && wants("ja3"), has_ja3 && wants("ja3s"), has_ja4 && wants("ja4")],
        );
        for (hello, alpns, handshake) in
            [(&client, "client_alpns", "client_handshake"), (&server, "server_alpns", "server_handshake")]
        {
            let Some(hello) = hello else { continue };
            m.texts(alpns, hello.protocols().filter(|_| wants(alpns)));
            if wants(handshake) {
                m.object(handshake, |m| describe_hello(m, hello));
            }
        }
        if wants("client") || wants("client_certificate") || wants("client_chain") {
            let wants = |name: &str| match name {
                "certificate" => wants("client_certificate"),
                "chain" => wants("client_chain"),
                _ => true,
            };
            m.section("client", |m| certificate::describe(m, transaction, ToServer, &wants));
        }
        m.maybe("from_proto", view.from_protocol);
    });
}

fn describe_hello(m: &mut Members, hello: &Hello) {
    m.text("version", version_name(hello.preferred_version()));
    let numbers =
        |m: &mut Members, name, codes: &mut dyn Iterator<Item = u16>| m.list(name, codes, |m, code| m.number("", code));
    if hello.is_client {
        numbers(m, "ciphers", &mut codes(hello.ciphers));
    } else {
        m.maybe_number("cipher", codes(hello.ciphers).next());
    }
    numbers(m, "exts", &mut fingerprint::extension_codes(hello));
    numbers(m, "sig_algs", &mut codes(hello.list(SIGNATURE_ALGORITHMS, 2)));
}

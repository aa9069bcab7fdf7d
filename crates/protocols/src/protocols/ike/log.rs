//! The record of an IKE message.

use ipsec_parser::{
    IkePayloadType, IkeTransformAuthType, IkeTransformDHType, IkeTransformESNType, IkeTransformEncType,
    IkeTransformPRFType, NotifyType,
};

use super::message::{Message, V1, algorithm, attributes};
use crate::parser::prelude::*;

pub(super) const MESSAGE: &str = "message";
pub(super) const EARLIER: [&str; 3] = ["choice", "client keys", "server keys"];

#[rustfmt::skip]
const PAYLOADS: Names = &[
    ("SecurityAssociation", 1), ("Proposal", 2), ("Transform", 3), ("KeyExchange", 4), ("Identification", 5),
    ("Certificate", 6), ("CertificateRequest", 7), ("Hash", 8), ("Signature", 9), ("Nonce", 10), ("Notification", 11),
    ("Delete", 12), ("VendorID", 13), ("NatDiscovery", 20), ("NatOriginalAddress", 21),
];

/// The attributes of version 1 (RFC 2409, appendix A), with the names of their values.
#[rustfmt::skip]
const ATTRIBUTES: [(u16, &str, Names); 10] = [
    (1, "alg_enc", &[("EncDesCbc", 1), ("EncIdeaCbc", 2), ("EncBlowfishCbc", 3), ("EncRc5R16B64Cbc", 4), ("EncTripleDesCbc", 5),
        ("EncCastCbc", 6), ("EncAesCbc", 7), ("EncCamelliaCbc", 8)]),
    (2, "alg_hash", &[("HashMd5", 1), ("HashSha", 2), ("HashTiger", 3), ("HashSha2_256", 4), ("HashSha2_384", 5), ("HashSha2_512", 6)]),
    (3, "alg_auth", &[("AuthPreSharedKey", 1), ("AuthDssSignatures", 2), ("AuthRsaSignatures", 3)]),
    (4, "alg_dh", &[("GroupDefault768BitModp", 1), ("GroupAlternate1024BitModpGroup", 2), ("GroupModp1536Bit", 5),
        ("GroupModp2048Bit", 14), ("GroupModp3072Bit", 15), ("GroupModp4096Bit", 16), ("GroupRandomEcp256", 19), ("GroupRandomEcp384", 20)]),
    (5, "sa_group_type", &[]), (11, "sa_life_type", &[("LifeTypeSeconds", 1), ("LifeTypeKilobytes", 2)]),
    (12, "sa_life_duration", &[]), (13, "alg_prf", &[]), (14, "sa_key_length", &[]), (15, "sa_field_size", &[]),
];

pub(super) fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    let Some(message) = transaction.noted(MESSAGE).and_then(Message::new) else { return };
    let earlier = EARLIER.map(|name| transaction.noted(name).and_then(Message::new));
    members.object("ike", |m| {
        m.number("version_major", message.version() >> 4);
        m.number("version_minor", message.version() & 15);
        m.hex("init_spi", &message.0[..8], "");
        m.hex("resp_spi", &message.0[8..16], "");
        m.number("message_id", big_endian(&message.0[20..24]));
        m.number("exchange_type", message.0[18]);
        if message.version() == V1 {
            first_version(m, message, transaction.sender, earlier)
        } else {
            second_version(m, message, earlier[0])
        }
    });
}

fn transform(m: &mut Members, transform: &[u8]) {
    for (kind, name, values) in ATTRIBUTES {
        if let Some((_, value)) = attributes(transform).find(|attribute| attribute.0 == kind) {
            m.text(name, name_of(values, value).unwrap_or("Unknown"));
            m.named(format!("{name}_raw")).number("", value);
        }
    }
}

fn first_version(m: &mut Members, message: Message, direction: Direction, [choice, keys @ ..]: [Option<Message>; 3]) {
    if let Some(chosen) = choice.and_then(|choice| choice.proposals().flat_map(|proposal| proposal.1).next()) {
        transform(m, chosen);
    }
    let has = |kind| message.payloads().any(|payload| payload.0 == if matches!(kind, 2 | 3) { 1 } else { kind as u8 });
    m.texts("payload", PAYLOADS.iter().filter(|payload| has(payload.1)).map(|payload| payload.0));
    m.object("ikev1", |m| {
        let association =
            [Some(message), choice].into_iter().flatten().flat_map(Message::payloads).find(|payload| payload.0 == 1);
        m.maybe_number("doi", association.and_then(|payload| Reader(payload.1).be32()));
        m.boolean("encrypted_payloads", message.is_encrypted());
        for ((name, side), keys) in [("client", ToServer), ("server", ToClient)].into_iter().zip(keys) {
            m.object(name, |m| {
                for (kind, name, length) in [
                    (4, "key_exchange_payload", "key_exchange_payload_length"),
                    (10, "nonce_payload", "nonce_payload_length"),
                ] {
                    if let Some((_, value)) = keys.and_then(|keys| keys.payloads().find(|payload| payload.0 == kind)) {
                        m.hex(name, value, "");
                        m.number(length, value.len() as u64);
                    }
                }
                if side == ToServer && direction == ToServer {
                    m.objects("proposals", message.proposals().flat_map(|proposal| proposal.1), transform);
                }
            });
        }
        m.list("vendor_ids", message.payloads().filter(|payload| payload.0 == 13), |m, (_, id)| m.hex("", id, ""));
    });
}

fn second_version(m: &mut Members, message: Message, choice: Option<Message>) {
    m.text("role", if message.is_initiators() { "initiator" } else { "responder" });
    if !message.is_initiators() {
        let chosen = |kind| {
            choice
                .and_then(|it| {
                    it.proposals().flat_map(|it| it.1).filter_map(algorithm).filter(|it| it.0 == kind).last()
                })
                .map(|it| it.1)
        };
        m.display("alg_enc", format_args!("{:?}", IkeTransformEncType(chosen(1).unwrap_or(11))));
        m.display("alg_auth", format_args!("{:?}", IkeTransformAuthType(chosen(3).unwrap_or(0))));
        m.display("alg_prf", format_args!("{:?}", IkeTransformPRFType(chosen(2).unwrap_or(0))));
        m.display("alg_dh", format_args!("{:?}", IkeTransformDHType(chosen(4).unwrap_or(0))));
        m.display("alg_esn", format_args!("{:?}", IkeTransformESNType(chosen(5).unwrap_or(0))));
    }
    // What follows an encrypted payload is inside it.
    let last = message
        .payloads()
        .last()
        .filter(|payload| matches!(payload.0, 46 | 53))
        .map_or(0, |payload| message.0[message.0.len() - payload.1.len() - 4]);
    m.texts(
        "payload",
        message.payloads().map(|payload| payload.0).chain([last]).map(|kind| format!("{:?}", IkePayloadType(kind))),
    );
    let notices =
        || message.payloads().filter(|payload| payload.0 == 41).filter_map(|payload| Reader::at(payload.1, 2)?.be16());
    m.object("ikev2", |m| {
        m.number("errors", notices().filter(|&kind| kind < 0x4000).count() as u64);
        m.texts("notify", notices().map(|kind| format!("{:?}", NotifyType(kind))));
    });
}

//! The keywords of IKE.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Ike;
use crate::Buffer::*;
use crate::Step;
use crate::draft::Draft;
use crate::syntax::value::{choice, compare, number, unquoted};
use crate::syntax::{Fault, Result};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "IKE", apps: &[Ike], keywords: &[
    keyword(&["ike.init_spi"], Sticky(IkeInitiatorSpi), "The initiator's SPI, in hex."),
    keyword(&["ike.resp_spi"], Sticky(IkeResponderSpi), "The responder's."),
    keyword(&["ike.exchtype"], Number(IkeExchangeType), "The exchange type."),
    keyword(&["ike.vendor"], Sticky(IkeVendor), "Each vendor id, in hex."),
    keyword(&["ike.key_exchange_payload"], Sticky(IkeKeyExchange), "The public key."),
    keyword(&["ike.key_exchange_payload_length"], Number(IkeKeyExchangeLength), "Its length."),
    keyword(&["ike.nonce_payload"], Sticky(IkeNonce), "The nonce."),
    keyword(&["ike.nonce_payload_length"], Number(IkeNonceLength), "Its length."),
    keyword(&["ike.chosen_sa_attribute"], Value(ike_attribute), "What the responder chose, as in `alg_enc=7`."),
]};

fn ike_attribute(draft: &mut Draft, text: &str) -> Result {
    #[rustfmt::skip]
    const TYPES: &[(&str, u64)] = &[
        ("alg_enc", 1), ("alg_hash", 2), ("alg_auth", 3), ("alg_dh", 4), ("sa_group_type", 5), ("sa_life_type", 11),
        ("sa_life_duration", 12), ("alg_prf", 13), ("sa_key_length", 14), ("sa_field_size", 15),
    ];
    let (kind, value) = unquoted(text).split_once('=').ok_or_else(|| Fault::expected("`NAME=NUMBER`", text))?;
    let attribute = choice(kind.trim(), TYPES)? << 32 | u64::from(number::<u32>(value.trim())?);
    draft.require_apps(FAMILY.apps)?;
    draft.test(IkeChosenAttribute, Step::Number(vec![compare("=", attribute)?]))
}

//! The record of the packets of one MQTT exchange.

use super::packet::*;
use crate::parser::prelude::*;

#[rustfmt::skip]
const KINDS: [&str; 16] = [
    "", "connect", "connack", "publish", "puback", "pubrec", "pubrel", "pubcomp", "subscribe", "suback", "unsubscribe",
    "unsuback", "pingreq", "pingresp", "disconnect", "auth",
];

/// The forms of a property's value that are no number of so many bytes.
const TEXT: usize = 5;
const VARIABLE: usize = 6;
const USER_PROPERTY: u8 = 38;

/// Each property's identifier, name and form (MQTT 5, section 2.2.2.2).
#[rustfmt::skip]
const PROPERTIES: [(u8, &str, usize); 26] = [
    (1, "payload_format_indicator", 1), (2, "message_expiry_interval", 4), (3, "content_type", TEXT),
    (8, "response_topic", TEXT), (9, "correlation_data", TEXT), (11, "subscription_identifier", VARIABLE),
    (17, "session_expiry_interval", 4), (18, "assigned_client_identifier", TEXT), (19, "server_keep_alive", 2),
    (21, "authentication_method", TEXT), (22, "authentication_data", TEXT), (23, "request_problem_information", 1),
    (24, "will_delay_interval", 4), (25, "request_response_information", 1), (26, "response_information", TEXT),
    (28, "server_reference", TEXT), (31, "reason_string", TEXT), (33, "receive_maximum", 2), (34, "topic_alias_maximum", 2),
    (35, "topic_alias", 2), (36, "maximum_qos", 1), (37, "retain_available", 1), (39, "maximum_packet_size", 4),
    (40, "wildcard_subscription_available", 1), (41, "subscription_identifier_available", 1),
    (42, "shared_subscription_available", 1),
];

/// A note is a packet's first byte, the version, the length that was skipped in four bytes, and the rest.
pub(super) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    members.object("mqtt", |m| {
        for note in transaction.all_noted("packet") {
            let Some((&[first, version, ref skipped @ ..], body)) = note.split_first_chunk::<6>() else { continue };
            let (packet, _) = Packet::parse(first, version, body);
            if packet.kind == 0 {
                continue;
            }
            m.object(KINDS[usize::from(packet.kind)], |m| {
                m.number("qos", packet.qos());
                m.boolean("retain", packet.flags & 1 != 0);
                m.boolean("dup", packet.flags & 8 != 0);
                m.flag("truncated", big_endian(skipped) > 0);
                m.maybe_number("skipped_length", Some(big_endian(skipped)).filter(|&length| length > 0));
                if big_endian(skipped) == 0 || !view.is_suricata {
                    fields(m, &packet, view);
                }
            });
        }
    });
}

fn fields(m: &mut Members, packet: &Packet, view: &View) {
    let limit = view.options.string_log_limit.map_or(usize::MAX, |limit| limit.as_u64() as usize);
    let within = |m: &mut Members, name, value: Option<&[u8]>, limit: usize| match value {
        Some(value) if value.len() > limit => {
            let left = value.len() - limit;
            m.text(
                name,
                [
                    &value[..limit],
                    format!("[truncated {left} additional byte{}]", if left == 1 { "" } else { "s" }).as_bytes(),
                ]
                .concat(),
            );
        }
        _ => m.maybe(name, value),
    };
    let text = |m: &mut Members, name, value: Option<&[u8]>| within(m, name, value, limit);
    // The topics of a packet share the limit.
    let mut room = limit;
    let mut topic = |m: &mut Members, name, value: &[u8]| {
        within(m, name, Some(value), room);
        room = room.saturating_sub(value.len());
    };
    m.maybe_number("message_id", packet.id);
    let codes = |m: &mut Members, name| m.list(name, packet.codes, |m, &code| m.number("", code));
    match packet.kind {
        CONNECT => {
            let [protocol, client, topic, message, user, password] = packet.connect;
            m.maybe("protocol_string", protocol);
            m.number("protocol_version", packet.version);
            text(m, "client_id", client);
            m.object("flags", |m| {
                for (name, bit) in
                    [("username", 7), ("password", 6), ("will_retain", 5), ("will", 2), ("clean_session", 1)]
                {
                    m.boolean(name, packet.options >> bit & 1 != 0);
                }
            });
            text(m, "username", user);
            text(m, "password", password.filter(|_| view.options.passwords.unwrap_or(view.is_suricata)));
            m.section("will", |m| {
                text(m, "topic", topic);
                text(m, "message", message);
                m.section("properties", |m| properties(m, packet.will_properties));
            });
        }
        CONNACK => {
            m.boolean("session_present", packet.options & 1 != 0);
            m.maybe_number("return_code", packet.codes.first().copied());
        }
        PUBLISH => {
            text(m, "topic", packet.topic);
            text(m, "message", Some(packet.rest));
        }
        SUBSCRIBE => m.objects("topics", packet.topics(), |m, (name, options)| {
            topic(m, "topic", name);
            m.number("qos", options);
        }),
        UNSUBSCRIBE => m.list("topics", packet.topics(), |m, (name, _)| topic(m, "", name)),
        SUBACK => codes(m, "qos_granted"),
        UNSUBACK => codes(m, "reason_codes"),
        _ => m.maybe_number(
            "reason_code",
            packet.codes.first().copied().or((packet.kind == 14 && packet.version == 5).then_some(0)),
        ),
    }
    m.section("properties", |m| properties(m, packet.properties));
}

fn properties(m: &mut Members, encoded: &[u8]) {
    let (mut reader, mut pairs, mut seen) = (Reader(encoded), Vec::new(), 0u64);
    let mut read_one = |m: &mut Members| {
        let id = reader.u8()?;
        if id == USER_PROPERTY {
            pairs.push((reader.prefixed(2)?, reader.prefixed(2)?));
            return Some(());
        }
        let &(_, name, form) = PROPERTIES.iter().find(|property| property.0 == id)?;
        let before = m.size();
        match form {
            TEXT => m.text(name, reader.prefixed(2)?),
            VARIABLE => m.number(name, length(&mut reader)? as u64),
            width => m.number(name, big_endian(reader.take(width)?)),
        }
        // An object has each name once.
        if seen >> id & 1 != 0 {
            m.truncate(before);
        }
        seen |= 1 << id;
        Some(())
    };
    while read_one(m).is_some() {}
    m.objects("user_properties", pairs, |m, (key, value)| {
        m.text("key", key);
        m.text("value", value);
    });
}

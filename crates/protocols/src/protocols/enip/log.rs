//! The `enip` record.

use weir_rules::vocabulary::{ENIP_COMMANDS, ENIP_STATUSES};

use super::cip::Cip;
use super::encapsulation::{
    HEADER, IDENTITY, IDENTITY_FIELDS, REGISTER_SESSION, SERVICE, cip_in, items, little_endian,
};
use crate::parser::prelude::*;

#[rustfmt::skip]
const SERVICES: Names = &[
    ("Get Attributes All", 1), ("Set Attributes All", 2), ("Get Attribute List", 3), ("Set Attribute List", 4),
    ("Reset", 5), ("Start", 6), ("Stop", 7), ("Create", 8), ("Delete", 9), ("Multiple Service Packet", 10),
    ("Apply Attributes", 13), ("Get Attribute Single", 14), ("Set Attribute Single", 16),
];
#[rustfmt::skip]
const CLASSES: Names = &[
    ("Identity", 1), ("Message Router", 2), ("DeviceNet", 3), ("Assembly", 4), ("Connection", 5),
    ("Connection Manager", 6), ("Port", 0xf4), ("TCP/IP Interface", 0xf5), ("Ethernet Link", 0xf6),
];
#[rustfmt::skip]
const STATUSES: Names = &[
    ("Success", 0), ("Connection failure", 1), ("Resource unavailable", 2), ("Invalid parameter value", 3),
    ("Path segment error", 4), ("Path destination unknown", 5), ("Partial transfer", 6), ("Service not supported", 8),
];
const VENDORS: Names = &[("Rockwell Automation/Allen-Bradley", 1)];
const DEVICES: Names = &[
    ("AC Drive", 2),
    ("Communications Adapter", 12),
    ("Programmable Logic Controller", 14),
    ("Human-Machine Interface", 24),
];

fn named(m: &mut Members, name: &'static str, names: Names, number: u64) {
    match name_of(names, number) {
        Some(text) => m.text(name, text),
        None => m.display(name, format_args!("unknown-{number}")),
    }
}

pub(super) fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    members.section("enip", |m| {
        for side in ["request", "response"] {
            let Some(message) = transaction.noted(side).filter(|message| message.len() >= HEADER) else { continue };
            m.object(side, |m| {
                let command = little_endian(&message[..2]);
                named(m, "command", ENIP_COMMANDS, command);
                named(m, "status", ENIP_STATUSES, little_endian(&message[8..12]));
                let pair = |m: &mut Members, second, mut data: Reader| {
                    m.maybe_number("protocol_version", data.le16());
                    m.maybe_number(second, data.le16());
                };
                if command == u64::from(REGISTER_SESSION) {
                    m.section("register_session", |m| pair(m, "options", Reader(&message[HEADER..])));
                }
                match items(message).next().map(|item| (item.0, &message[item.1])) {
                    Some((IDENTITY, data)) => _ = m.section("identity", |m| identity(m, data)),
                    Some((SERVICE, data)) => m.object("list_services", |m| {
                        pair(m, "capabilities", Reader(data));
                        m.maybe("service_name", data.get(4..).and_then(|name| name.split(|&byte| byte == 0).next()));
                    }),
                    _ => {}
                }
                if let Some(cip) = items(message).find_map(cip_in).and_then(|range| Cip::parse(&message[range])) {
                    m.object("cip", |m| {
                        service(m, cip);
                        m.objects("multiple", cip.packed(), service);
                    });
                }
            });
        }
    });
}

fn identity(m: &mut Members, data: &[u8]) -> Option<()> {
    for (_, name, range) in IDENTITY_FIELDS {
        let number = little_endian(data.get(range)?);
        match name {
            "vendor_id" => named(m, name, VENDORS, number),
            "device_type" => named(m, name, DEVICES, number),
            _ => m.number(name, number),
        }
    }
    m.display("revision", format_args!("{}.{}", data[24], data[25]));
    let mut rest = Reader::at(data, 32)?;
    m.maybe("product_name", rest.prefixed(1));
    m.maybe_number("state", rest.u8());
    Some(())
}

fn service(m: &mut Members, cip: Cip) {
    named(m, "service", SERVICES, cip.service.into());
    if let Some((status, more)) = cip.status {
        named(m, "status", STATUSES, status.into());
        if !more.is_empty() {
            m.hex("status_extended", more, "");
        }
    }
    m.objects("path", cip.path(), |m, (kind, value)| {
        m.text("segment_type", kind);
        m.number("value", value);
    });
    if let Some(class) = cip.segment("class") {
        named(m, "class_name", CLASSES, class);
    }
}

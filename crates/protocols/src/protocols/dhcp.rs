//! DHCP (RFC 2131 and RFC 2132). Each message is a transaction.

use std::net::Ipv4Addr;

use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[67, 68],
    evidence: Evidence::Port,
    log: Log::from(Source::Packet, "dhcp"),
    describe,
    ..Protocol::new(
        Named("dhcp"),
        UDP,
        |probe| Recognition::when(probe.data.len() >= OPTIONS, probe.direction),
        || Box::new(Dhcp),
    )
};

const OPTIONS: usize = 240;
const OVERLOAD: u8 = 52;
const TYPE: u8 = 53;
const ACK: u8 = 5;
#[rustfmt::skip]
const TYPES: Names = &[
    ("discover", 1), ("offer", 2), ("request", 3), ("decline", 4), ("ack", 5), ("nak", 6), ("release", 7), ("inform", 8),
];
#[rustfmt::skip]
const PARAMETERS: Names = &[
    ("subnet_mask", 1), ("router", 3), ("dns_server", 6), ("domain", 15), ("arp_timeout", 35), ("ntp_server", 42),
    ("tftp_server_name", 66), ("tftp_server_ip", 150),
];

/// Gives each option of one area to `take`, or names the oddity that ends them.
fn area<'a>(data: &'a [u8], take: &mut impl FnMut(u8, &'a [u8])) -> Result<(), &'static str> {
    let mut reader = Reader(data);
    loop {
        match reader.u8().ok_or("dhcp.truncated_options")? {
            0 => {}
            255 => return Ok(()),
            code => take(code, reader.prefixed(1).ok_or("dhcp.malformed_options")?),
        }
    }
}

/// The same for a whole message, in which options may also fill the fields `file` and `sname`.
fn options<'a>(message: &'a [u8], mut take: impl FnMut(u8, &'a [u8])) -> Result<(), &'static str> {
    let mut overload = 0;
    area(message.get(OPTIONS..).unwrap_or_default(), &mut |code, value| {
        if code == OVERLOAD { overload = big_endian(value) } else { take(code, value) }
    })?;
    [(1, 108..236), (2, 44..108)]
        .into_iter()
        .filter(|field| overload & field.0 != 0)
        .try_for_each(|field| area(&message[field.1], &mut take).or(Ok(())))
}

struct Dhcp;

impl Parser for Dhcp {
    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        if data.len() < OPTIONS {
            return out.cx.stats.malformed += 1;
        }
        out.message(|transaction, direction| {
            transaction.note("message", data);
            let outcome = options(data, |code, value| {
                let name =
                    name_of(&[("dhcp.leasetime", 51), ("dhcp.renewal_time", 58), ("dhcp.rebinding_time", 59)], code);
                if let Some(name) = name {
                    transaction.named_number(name, direction, big_endian(value));
                }
            });
            if let Err(event) = outcome {
                transaction.event(direction, event);
            }
        });
    }
}

fn address(m: &mut Members, name: &'static str, bytes: &[u8]) {
    if let Some(&octets) = bytes.first_chunk::<4>() {
        m.display(name, Ipv4Addr::from(octets));
    }
}

fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let Some(message) = transaction.noted("message").filter(|it| it.len() >= OPTIONS) else { return };
    let (is_extended, is_reply, mut is_ack) = (view.options.extended, message[0] == 2, false);
    _ = options(message, |code, value| is_ack |= code == TYPE && value == [ACK]);
    if !is_extended && !is_ack && !view.is_embedded {
        return;
    }
    members.object("dhcp", |m| {
        m.text("type", name_of(&[("request", 1), ("reply", 2)], message[0]).unwrap_or("<unknown>"));
        m.number("id", big_endian(&message[4..8]));
        m.hex("client_mac", &message[28..28 + usize::from(message[2]).min(16)], ":");
        address(m, "assigned_ip", &message[16..]);
        if is_extended {
            address(m, "client_ip", &message[12..]);
        }
        if is_extended && is_reply {
            address(m, "relay_ip", &message[24..]);
            address(m, "next_server_ip", &message[20..]);
        }
        let mut seen = [false; 256];
        _ = options(message, |code, value| match code {
            _ if std::mem::replace(&mut seen[usize::from(code)], true) => {}
            TYPE => m.text("dhcp_type", name_of(TYPES, big_endian(value)).unwrap_or("unknown")),
            12 if !value.is_empty() => m.text("hostname", value),
            61 if value.len() > 1 => m.hex("client_id", &value[1..], ":"),
            58 => m.number("renewal_time", big_endian(value)),
            _ if !is_extended => {}
            1 => address(m, "subnet_mask", value),
            3 => m.list("routers", value.chunks(4), |m, it| address(m, "", it)),
            6 => m.list("dns_servers", value.chunks(4), |m, it| address(m, "", it)),
            50 => address(m, "requested_ip", value),
            51 => m.number("lease_time", big_endian(value)),
            55 => m.texts("params", value.iter().filter_map(|&code| name_of(PARAMETERS, code))),
            59 => m.number("rebinding_time", big_endian(value)),
            60 if !value.is_empty() => m.text("vendor_class_identifier", value),
            _ => {}
        });
    });
}

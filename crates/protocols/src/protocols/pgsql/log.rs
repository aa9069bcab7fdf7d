//! The `pgsql` record.

use super::codes::{CANCEL_REQUEST, GSS_REQUEST, SSL_REQUEST};
use crate::parser::prelude::*;

#[rustfmt::skip]
const ERROR_FIELDS: [(u8, &str); 18] = [
    (b'S', "severity_localizable"), (b'V', "severity_non_localizable"), (b'C', "code"), (b'M', "message"),
    (b'D', "detail"), (b'H', "hint"), (b'P', "position"), (b'p', "internal_position"), (b'q', "internal_query"),
    (b'W', "where"), (b's', "schema_name"), (b't', "table_name"), (b'c', "column_name"), (b'd', "data_type"),
    (b'n', "constraint_name"), (b'F', "file"), (b'L', "line"), (b'R', "routine"),
];
const AUTHENTICATIONS: Names = &[
    ("authentication_ok", 0),
    ("authentication_cleartext_password", 3),
    ("authentication_sasl", 10),
    ("authentication_sasl_continue", 11),
];

pub(super) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    members.object("pgsql", |m| {
        m.number("tx_id", transaction.id() + 1);
        if let Some([kind, challenge, body @ ..]) = transaction.noted("request") {
            m.object("request", |m| request(m, view, *kind, *challenge, Reader(body)));
        }
        m.section("response", |m| {
            if let Some(answer) = transaction.noted("accepted") {
                m.boolean("ssl_accepted", answer == b"S");
            }
            let messages = transaction.all_noted("response").filter_map(<[u8]>::split_first);
            m.objects("parameter_status", messages.clone().filter(|message| *message.0 == b'S'), |m, message| {
                parameter(m, &mut Reader(message.1))
            });
            m.noted_numbers(transaction, &["data_rows", "data_size"]);
            m.section("copy_data_out", |m| {
                m.noted_numbers(transaction, &["row_count"]);
                m.maybe_number("data_size", transaction.noted_number("copied"));
            });
            // A member stands once, so the last message of each kind counts. Three kinds have a `message`.
            let mut seen = Vec::new();
            for (&kind, body) in messages.rev() {
                let class =
                    if matches!(kind, b'N' | b'c') || kind == b'R' && body.get(3) != Some(&12) { b'E' } else { kind };
                if !seen.contains(&class) {
                    seen.push(class);
                    response(m, kind, Reader(body));
                }
            }
        });
    });
}

fn parameter(m: &mut Members, reader: &mut Reader) -> Option<()> {
    let name: &[u8] = match reader.terminated()? {
        b"DateStyle" => b"date_style",
        b"IntervalStyle" => b"interval_style",
        b"TimeZone" => b"time_zone",
        name => name,
    };
    let value = reader.terminated()?;
    m.named(name).text("", value);
    Some(())
}

fn key(m: &mut Members, mut body: Reader) {
    m.maybe_number("process_id", body.be32());
    m.maybe_number("secret_key", body.be32());
}

fn request(m: &mut Members, view: &View, kind: u8, challenge: u8, mut body: Reader) -> Option<()> {
    match (kind, challenge) {
        (0, _) => match body.array()? {
            SSL_REQUEST => m.text("message", "SSL Request"),
            GSS_REQUEST => m.text("message", "GSSENC Request"),
            CANCEL_REQUEST => {
                m.text("message", "cancel_request");
                key(m, body);
            }
            [_, major, _, minor] => {
                m.display("protocol_version", format_args!("{major}.{minor}"));
                let pairs = || {
                    let mut body = body;
                    std::iter::from_fn(move || Some((body.terminated()?, body.terminated()?)))
                };
                m.object("startup_parameters", |m| {
                    m.maybe("user", pairs().find(|pair| pair.0 == b"user").map(|pair| pair.1));
                    m.objects("optional_parameters", pairs().filter(|pair| pair.0 != b"user"), |m, (name, value)| {
                        m.named(name.to_ascii_lowercase()).text("", value)
                    });
                });
            }
        },
        (b'p', 10) => {
            m.text(
                "sasl_authentication_mechanism",
                match body.terminated()? {
                    b"SCRAM-SHA-256" => b"scram_SHA256",
                    other => other,
                },
            );
            m.maybe("sasl_param", body.0.get(4..));
        }
        (b'p', 11) => m.text("sasl_response", body.0),
        (b'p', _) if view.options.passwords == Some(true) => m.maybe("password", body.terminated()),
        (b'p', _) => m.flag("password_redacted", true),
        (b'Q', _) => m.text("simple_query", body.terminated().unwrap_or(body.0)),
        (b'X', _) => m.text("message", "termination_message"),
        _ => {}
    }
    Some(())
}

fn response(m: &mut Members, kind: u8, mut body: Reader) -> Option<()> {
    match kind {
        b'R' => match body.be32()? {
            5 => m.text("authentication_md5_password", body.0),
            12 => m.text("authentication_sasl_final", body.0),
            code => m.maybe("message", name_of(AUTHENTICATIONS, code)),
        },
        b'E' | b'N' => {
            for (code, name) in ERROR_FIELDS {
                m.maybe(name, body.0.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[code])));
            }
        }
        b'K' => key(m, body),
        b'C' => m.maybe("command_completed", body.terminated()),
        b'T' => {
            m.number("field_count", body.be16()?);
            m.boolean("row_description_malformed", false);
        }
        b'G' | b'H' => m.object(if kind == b'G' { "copy_in_response" } else { "copy_out_response" }, |m| {
            m.boolean("malformed", body.0.len() < 3);
            m.maybe_number("columns", body.0.get(1..3).map(big_endian));
        }),
        b'c' => m.text("message", "copy_done"),
        b'A' => {
            m.number("pid", body.be32()?);
            m.maybe("channel_name", body.terminated());
            m.maybe("payload", body.terminated());
        }
        _ => {}
    }
    Some(())
}

//! The record of an LDAP request and its responses.

use weir_rules::vocabulary::{LDAP_OPERATIONS, LDAP_RESULTS};

use super::message::*;
use crate::formats::der::{self, Der};
use crate::parser::prelude::*;

pub(super) fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    let request = transaction.noted("request").and_then(Message::parse);
    members.section("ldap", |m| {
        if let Some(request) = &request {
            m.object("request", |m| message(m, request, true));
        }
        m.objects("responses", transaction.all_noted("response").filter_map(Message::parse), |m, response| {
            message(m, &response, request.is_none())
        });
    });
}

fn message(m: &mut Members, message: &Message, has_id: bool) {
    m.maybe_number("message_id", has_id.then_some(message.id));
    m.label("operation", LDAP_OPERATIONS, message.operation);
    let name = name_of(LDAP_OPERATIONS, message.operation).unwrap_or("unknown");
    m.section(name, |m| if is_request(message.operation) { request(m, message) } else { response(m, message) });
    m.objects("controls", message.controls.into_iter().flatten(), |m, (_, mut control)| {
        m.maybe("control_type", control.expect(der::OCTET_STRING).map(|kind| kind.0));
        m.boolean("criticality", control.expect(1).is_some_and(is_true));
        if let Some(value) = control.expect(der::OCTET_STRING) {
            m.hex("control_value", value.0, "");
        }
    });
}

fn is_true(value: Der) -> bool {
    big_endian(value.0) != 0
}

fn attributes(m: &mut Members, message: &Message, name: &'static str) {
    m.objects("attributes", message.attributes(), |m, (_, kind, values)| {
        m.text(name, kind);
        m.texts("values", values.map(|value| value.1.0));
    });
}

fn request(m: &mut Members, message: &Message) -> Option<()> {
    let mut fields = message.fields;
    let mut next = || fields.next().map(|field| field.1);
    match message.operation {
        BIND => {
            m.number("version", big_endian(next()?.0));
            m.text("name", next()?.0);
            let mut sasl = fields.expect(0xa3)?;
            m.object("sasl", |m| {
                m.text("mechanism", sasl.next()?.1.0);
                m.hex("credentials", sasl.next()?.1.0, "");
                Some(())
            });
        }
        SEARCH => {
            m.text("base_object", next()?.0);
            for name in ["scope", "deref_alias", "size_limit", "time_limit"] {
                m.number(name, big_endian(next()?.0));
            }
            m.boolean("types_only", is_true(next()?));
            if let Some(present) = fields.expect(0x87) {
                m.object("filter", |m| {
                    m.text("type", "present");
                    m.text("value", present.0);
                });
            }
            m.texts("attributes", message.attributes().map(|attribute| attribute.1));
        }
        MODIFY => {
            m.text("object", next()?.0);
            m.objects("changes", message.attributes(), |m, (change, kind, values)| {
                m.label("operation", &[("add", 0), ("delete", 1), ("replace", 2)], change.unwrap_or_default());
                m.object("modification", |m| {
                    m.text("attribute_type", kind);
                    m.texts("attribute_values", values.map(|value| value.1.0));
                });
            });
        }
        ADD => {
            m.text("entry", next()?.0);
            attributes(m, message, "name");
        }
        DELETE => m.text("dn", message.fields.0),
        RENAME => {
            m.text("entry", next()?.0);
            m.text("new_rdn", next()?.0);
            m.boolean("delete_old_rdn", is_true(next()?));
            m.text("new_superior", next()?.0);
        }
        COMPARE => {
            m.text("entry", next()?.0);
            let mut assertion = next()?;
            m.object("attribute_value_assertion", |m| {
                m.text("description", assertion.next()?.1.0);
                m.text("value", assertion.next()?.1.0);
                Some(())
            });
        }
        ABANDON => m.number("message_id", big_endian(message.fields.0)),
        EXTENDED => {
            m.text("name", next()?.0);
            m.text("value", next()?.0);
        }
        _ => {}
    }
    Some(())
}

fn response(m: &mut Members, message: &Message) -> Option<()> {
    if message.operation == ENTRY {
        m.text("base_object", message.name()?);
        attributes(m, message, "type");
    }
    let (code, matched, text, rest) = message.result()?;
    m.label("result_code", LDAP_RESULTS, code);
    m.text("matched_dn", matched);
    m.text("message", text);
    for (tag, value) in rest {
        match tag {
            0x87 => m.hex("server_sasl_creds", value.0, ""),
            0x8a => m.text("name", value.0),
            0x8b => m.text("value", value.0),
            _ => {}
        }
    }
    Some(())
}

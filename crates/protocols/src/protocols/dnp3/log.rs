//! The `dnp3` record.

use weir_rules::vocabulary::DNP3_INDICATIONS;

use super::objects::Object;
use crate::parser::prelude::*;

/// A record gives this many objects, and this many points of each.
const MAX_LOGGED: usize = 2048;

pub(super) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let Some(&[_, _, _, link, to_low, to_high, from_low, from_high, ..]) = transaction.noted("link") else { return };
    let Some((control, function, indications, objects)) = transaction.noted("fragment").and_then(super::objects::split)
    else {
        return;
    };
    // Suricata has no record of a confirmation.
    if function == 0 && view.is_suricata && !view.is_embedded {
        return;
    }
    let flags = |m: &mut Members, byte: u8, names: [&'static str; 4]| {
        for (index, name) in names.into_iter().enumerate() {
            m.boolean(name, byte << index & 0x80 != 0);
        }
    };
    let fill = |m: &mut Members| {
        m.text(
            "type",
            match function {
                129 | 131 => "response",
                130 => "unsolicited_response",
                _ => "request",
            },
        );
        m.object("control", |m| {
            flags(m, link, ["dir", "pri", "fcb", "fcv"]);
            m.number("function_code", link & 0xf);
        });
        m.number("src", u16::from_le_bytes([from_low, from_high]));
        m.number("dst", u16::from_le_bytes([to_low, to_high]));
        m.object("application", |m| {
            m.object("control", |m| {
                flags(m, control, ["fir", "fin", "con", "uns"]);
                m.number("sequence", control & 0xf);
            });
            m.number("function_code", function);
            let mut is_complete = true;
            m.objects("objects", objects.take(MAX_LOGGED), |m, it| {
                is_complete &= it.layout.is_some() && it.points.len() as u64 * 8 >= it.bits[1] * it.count;
                object(m, &it)
            });
            m.boolean("complete", is_complete);
        });
        if let Some(indications) = indications {
            m.object("iin", |m| m.bits("indicators", DNP3_INDICATIONS, indications));
        }
    };
    members.object("dnp3", |m| {
        if view.is_embedded {
            m.object(if indications.is_some() { "response" } else { "request" }, fill)
        } else {
            fill(m)
        }
    });
}

fn object(m: &mut Members, object: &Object) {
    for (name, value) in [
        ("group", object.group),
        ("variation", object.variation),
        ("qualifier", object.qualifier),
        ("prefix_code", object.qualifier >> 4 & 7),
        ("range_code", object.qualifier & 0xf),
    ] {
        m.number(name, value);
    }
    for (name, value) in [("start", object.range[0]), ("stop", object.range[1]), ("count", object.count)] {
        m.number(name, value);
    }
    let mut at = 0;
    let mut bits = |width: u64| {
        at += width as usize;
        (at - width as usize..at)
            .rfold(0, |number, bit| number << 1 | u64::from(object.points[bit / 8] >> (bit % 8) & 1))
    };
    m.objects("points", (0..object.count).take(if object.points.is_empty() { 0 } else { MAX_LOGGED }), |m, index| {
        let prefix = bits(object.bits[0]);
        m.number("prefix", prefix);
        m.number("index", if object.bits[0] > 0 { prefix } else { object.range[0] + index });
        for &(name, width) in object.layout.into_iter().flatten().flatten() {
            match (name, width, bits(width.into())) {
                ("real", 32, value) => m.float("value", f32::from_bits(value as u32).into()),
                ("real", _, value) => m.float("value", f64::from_bits(value)),
                ("value", _, value) => m.signed(name, (value as i64) << (64 - width) >> (64 - width)),
                (_, _, value) => m.number(name, value),
            }
        }
    });
}

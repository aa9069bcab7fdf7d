//! The `dcerpc` record, and the same inside an `smb` record.

use super::association::{BIND, REQUEST, RESPONSE, SIZES};
use crate::formats::text::push_hex;
use crate::parser::prelude::*;

#[rustfmt::skip]
const TYPES: Names = &[
    ("REQUEST", 0), ("PING", 1), ("RESPONSE", 2), ("FAULT", 3), ("WORKING", 4), ("NOCALL", 5), ("REJECT", 6), ("ACK", 7),
    ("CL_CANCEL", 8), ("FACK", 9), ("CANCEL_ACK", 10), ("BIND", 11), ("BINDACK", 12), ("BINDNAK", 13),
    ("ALTER_CONTEXT", 14), ("ALTER_CONTEXT_RESP", 15), ("AUTH3", 16), ("SHUTDOWN", 17), ("CO_CANCEL", 18),
    ("ORPHANED", 19), ("RTS", 20),
];

pub(in crate::protocols) fn uuid(m: &mut Members, name: &'static str, bytes: &[u8]) {
    m.written(name, |out| {
        for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
            out.extend((group.start > 0).then_some(b'-'));
            push_hex(out, &bytes[group], b"");
        }
    });
}

pub(super) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    members.object("dcerpc", |m| {
        describe_call(transaction, view, false, m);
        if let Some(activity) = transaction.noted("activity").filter(|it| it.len() >= 16) {
            uuid(m, "activityuuid", activity);
        }
        m.noted_numbers(transaction, &["seqnum"]);
        m.text("rpc_version", if transaction.noted("activity").is_some() { "4.0" } else { "5.0" });
    });
}

pub(in crate::protocols) fn describe_call(transaction: &Transaction, view: &View, is_in_smb: bool, m: &mut Members) {
    let [request, response] = ["request", "response"].map(|name| transaction.noted_number(name));
    for (name, kind, lacking) in [("request", request, "REQUEST_LOST"), ("response", response, "UNREPLIED")] {
        match kind {
            Some(kind) => m.label(name, TYPES, kind),
            None if view.is_suricata => m.text(name, lacking),
            None => {}
        }
    }
    let opnum = transaction.first_number(Buffer::DceOpnum);
    let sizes = |m: &mut Members, [fragments, size, headers]: [&'static str; 3]| {
        m.maybe_number("frag_cnt", transaction.noted_number(fragments));
        m.maybe_number(
            "stub_data_size",
            transaction
                .noted_number(size)
                .map(|size| size + transaction.noted_number(headers).filter(|_| !is_in_smb).unwrap_or(0)),
        );
    };
    if is_in_smb {
        m.maybe_number("opnum", opnum);
    }
    if request == Some(REQUEST.into()) || !view.is_suricata {
        m.object("req", |m| {
            m.maybe_number("opnum", opnum.filter(|_| !is_in_smb || !view.is_suricata));
            sizes(m, SIZES[0]);
        });
    }
    if response == Some(RESPONSE.into()) {
        m.object("res", |m| sizes(m, SIZES[1]));
    }
    let is_bind = request == Some(BIND.into());
    let mut results = transaction.all_noted("result");
    let interfaces =
        transaction.all_noted("proposal").filter(|_| is_bind).chain(transaction.first(Buffer::DceInterface));
    m.objects("interfaces", interfaces.filter(|it| it.len() >= 18), |m, interface| {
        uuid(m, "uuid", interface);
        let minor = if is_bind { interface.get(19..) } else { transaction.noted("minor") };
        m.display(
            "version",
            format_args!("{}.{}", big_endian(&interface[16..18]), big_endian(minor.unwrap_or_default())),
        );
        if is_bind {
            let result = results.next().map(big_endian);
            m.maybe_number("ack_result", result);
            m.maybe_number("ack_reason", result.filter(|_| is_in_smb).map(|_| 0u8));
        } else if !is_in_smb && transaction.noted("activity").is_none() {
            m.number("ack_result", 0u8);
        }
    });
    if transaction.noted("activity").is_none() || !view.is_suricata {
        m.noted_numbers(transaction, &["call_id"]);
    }
}

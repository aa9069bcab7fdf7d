//! The `smb` record.

use super::names::*;
use crate::parser::prelude::*;
use crate::protocols::dcerpc::log as dcerpc;

pub(super) fn describe(transaction: &Transaction, view: &View, members: &mut Members) {
    let (Some(version), Some(code)) = (transaction.noted_number("version"), transaction.noted_number("code")) else {
        return;
    };
    let is_call = transaction.noted("call_id").is_some();
    let listed = TYPES.iter().find(|kind| kind.1[usize::from(version == 2)].contains(&code));
    let kind = if is_call { "dcerpc" } else { listed.map_or("generic", |kind| kind.0) };
    if !view.is_embedded && !view.options.types.is_empty() && !RecordOptions::lists(&view.options.types, kind) {
        return;
    }
    let all = |m: &mut Members, title, name| m.texts(title, transaction.all_noted(name));
    let renamed = |m: &mut Members, pairs: [(&'static str, &'static str); 2]| {
        for (title, name) in pairs {
            m.maybe(title, transaction.noted(name));
        }
    };
    members.object("smb", |m| {
        m.number("id", transaction.id() + 1);
        m.text(
            "dialect",
            transaction.all_noted("dialect").next_back().filter(|it| !it.is_empty()).unwrap_or(b"unknown"),
        );
        match name_of(if version == 1 { COMMANDS_1 } else { COMMANDS_2 }, code) {
            Some(name) => m.display("command", format_args!("SMB{version}_COMMAND_{name}")),
            None => m.display("command", code),
        }
        if let Some(status) = transaction.noted_number("status") {
            describe_status(m, status);
        }
        m.noted_numbers(transaction, &["session_id", "tree_id"]);
        all(m, "client_dialects", "offer");
        for name in ["client_guid", "server_guid"] {
            if let Some(value) = transaction.noted(name) {
                guid(m, name, value);
            }
        }
        m.noted_numbers(transaction, &["max_read_size", "max_write_size"]);
        if let Some(user) = transaction.first(Buffer::SmbUser) {
            m.object("ntlmssp", |m| {
                m.maybe("domain", transaction.first(Buffer::SmbDomain));
                m.text("user", user);
                renamed(m, [("host", "host"), ("version", "ntlm")]);
            });
        }
        m.section("kerberos", |m| {
            m.noted_texts(transaction, &["realm"]);
            all(m, "snames", "sname");
        });
        m.section("request", |m| renamed(m, [("native_os", "client_os"), ("native_lm", "client_lm")]));
        m.section("response", |m| renamed(m, [("native_os", "server_os"), ("native_lm", "server_lm")]));
        m.maybe("share", super::exchange::share(transaction).or(transaction.noted("share")));
        m.maybe("named_pipe", transaction.first(Buffer::SmbNamedPipe));
        if let Some(kind) = transaction.noted_number("share_type") {
            m.text("share_type", name_of(&[("FILE", 1), ("PIPE", 2), ("PRINT", 3)], kind).unwrap_or("UNKNOWN"));
        }
        m.section("service", |m| renamed(m, [("request", "asked"), ("response", "offered")]));
        m.section("rename", |m| m.noted_texts(transaction, &["from", "to"]));
        m.noted_texts(transaction, &["filename", "directory", "disposition", "access"]);
        let is_open = transaction.noted("disposition").is_some();
        for name in ["created", "accessed", "modified", "changed", "size"].into_iter().filter(|_| is_open) {
            m.number(name, transaction.noted_number(name).unwrap_or(0));
        }
        match transaction.noted("fuid") {
            Some(&[low, high, ..]) if version == 1 => m.hex("fuid", &[high, low], ""),
            id if is_open || id.is_some() => guid(m, "fuid", id.unwrap_or_default()),
            _ => {}
        }
        if let Some(function) = transaction.noted_number("function") {
            m.label("function", FUNCTIONS, function);
        }
        if is_call {
            m.object("dcerpc", |m| dcerpc::describe_call(transaction, view, true, m));
        }
    });
}

fn describe_status(m: &mut Members, status: u64) {
    let (class, code) = (status >> 32 & 0xff, status & 0xffff_ffff);
    if status >> 40 == 0 {
        match name_of(STATUSES, code) {
            Some(name) => m.display("status", format_args!("STATUS_{name}")),
            None => m.display("status", code),
        }
        return m.display("status_code", format_args!("{code:#x}"));
    }
    match name_of(DOS_ERRORS, class << 32 | code) {
        Some(name) => m.text("status", name),
        None if matches!(class, 1 | 2) => m.display("status", code),
        None => m.display("status", format_args!("UNKNOWN_{class:02x}_{code:04x}")),
    }
    m.display("status_code", format_args!("{code:#06x}"));
}

/// Sixteen bytes in the order in which Suricata writes them, or else an empty text.
fn guid(m: &mut Members, name: &'static str, value: &[u8]) {
    match value.len() {
        16 => dcerpc::uuid(m, name, &[3, 2, 1, 0, 5, 4, 7, 6, 9, 8, 11, 10, 15, 14, 13, 12].map(|index| value[index])),
        _ => m.text(name, ""),
    }
}

//! The `rdp` record.

use memchr::memmem;

use crate::parser::prelude::*;

const PROTOCOLS: Names = &[("hybrid_ex", 8), ("rdstls", 4), ("hybrid", 2), ("ssl", 1)];
const REQUEST_FLAGS: Names = &[
    ("restricted_admin_mode_required", 1),
    ("redirected_authentication_mode_required", 2),
    ("correlation_info_present", 8),
];
const SERVER_FLAGS: Names =
    &[("extended_client_data", 1), ("dynvc_gfx", 2), ("restricted_admin", 8), ("redirected_authentication", 16)];
#[rustfmt::skip]
const FAILURES: Names = &[
    ("ssl required by server", 1), ("ssl not allowed by server", 2), ("ssl cert not on server", 3),
    ("inconsistent flags", 4), ("hybrid required by server", 5), ("ssl with user auth required by server", 6),
];
#[rustfmt::skip]
const CAPABILITIES: Names = &[
    ("support_errinfo_pdf", 1), ("want_32bpp_session", 2), ("support_statusinfo_pdu", 4), ("strong_asymmetric_keys", 8),
    ("valid_connection_type", 0x20), ("support_monitor_layout_pdu", 0x40), ("support_netchar_autodetect", 0x80),
    ("support_dynvc_gfx_protocol", 0x100), ("support_dynamic_time_zone", 0x200), ("support_heartbeat_pdu", 0x400),
];
#[rustfmt::skip]
const BUILDS: Names = &[
    ("Windows 2000", 2195), ("Windows XP", 2600), ("Windows Vista RTM", 6000), ("Windows Vista SP1", 6001),
    ("Windows Vista SP2", 6002), ("Windows 7 RTM", 7600), ("Windows 7 SP1", 7601), ("Windows 8", 9200),
    ("Windows 8.1", 9600),
];
#[rustfmt::skip]
const LAYOUTS: Names = &[
    ("de-DE", 0x407), ("en-US", 0x409), ("es-ES", 0x40a), ("fr-FR", 0x40c), ("it-IT", 0x410), ("ja-JP", 0x411),
    ("ko-KR", 0x412), ("pt-BR", 0x416), ("ru-RU", 0x419), ("zh-CN", 0x804), ("en-GB", 0x809),
];
const KEYBOARDS: Names = &[("xt", 1), ("ico", 2), ("at", 3), ("enhanced", 4), ("1050", 5), ("9140", 6), ("jp", 7)];
const CONNECTIONS: Names = &[
    ("modem", 1),
    ("low_broadband", 2),
    ("satellite", 3),
    ("high_broadband", 4),
    ("wan", 5),
    ("lan", 6),
    ("autodetect", 7),
];

pub(super) fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    let (Some(kind), body) = (transaction.noted("event_type"), transaction.noted("body").unwrap_or_default()) else {
        return;
    };
    members.object("rdp", |m| {
        m.number("tx_id", transaction.id() + 1);
        m.text("event_type", kind);
        m.list("x509_serials", transaction.all_noted("serial"), |m, serial| m.hex("", serial, ""));
        match (kind, body) {
            (b"initial_request", _) => {
                let end = memmem::find(body, b"\r\n");
                m.maybe("cookie", end.and_then(|end| body[..end].strip_prefix(b"Cookie: mstshash=")));
                if let [1, flags, ..] = body[end.map_or(0, |end| end + 2)..] {
                    m.bits("flags", REQUEST_FLAGS, flags);
                }
            }
            (b"initial_response", &[2, flags, _, _, protocol, ..]) => {
                m.bits("server_supports", SERVER_FLAGS, flags);
                m.text(
                    "protocol",
                    PROTOCOLS.iter().find(|it| it.1 & u64::from(protocol) != 0).map_or("rdp", |it| it.0),
                );
            }
            (b"initial_response", &[3, _, _, _, code, ..]) => {
                m.number("error_code", code);
                m.label("reason", FAILURES, code);
            }
            (b"connect_request", _) => _ = client_data(m, body),
            _ => {}
        }
    });
}

/// The blocks that follow the key of the client's data in a conference request (T.124).
fn client_data(m: &mut Members, body: &[u8]) -> Option<()> {
    let mut blocks = Reader::at(body, memmem::find(body, b"Duca")? + 4)?;
    if blocks.u8()? & 0x80 != 0 {
        blocks.u8()?;
    }
    let (mut core, mut channels) = (None, None);
    while let (Some(kind), Some(block)) =
        (blocks.le16(), blocks.le16().and_then(|length| blocks.take(usize::from(length).checked_sub(4)?)))
    {
        match kind {
            0xc001 => core = Some(block),
            0xc003 => channels = block.get(4..),
            _ => {}
        }
    }
    m.section("client", |m| client(m, Reader(core?)));
    m.texts("channels", channels?.chunks_exact(12).filter_map(|channel| channel[..8].split(|&byte| byte == 0).next()));
    Some(())
}

fn client(m: &mut Members, mut core: Reader) -> Option<()> {
    let text = |m: &mut Members, name, bytes: &[u8]| {
        let units: Vec<u16> =
            bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).take_while(|&unit| unit != 0).collect();
        m.maybe(name, (!units.is_empty()).then(|| String::from_utf16_lossy(&units)));
    };
    match core.le32()? & 0xffff {
        1 => m.text("version", "v4"),
        4 => m.text("version", "v5"),
        minor @ 5.. => m.display("version", format_args!("v10.{}", minor - 5)),
        _ => {}
    }
    m.number("desktop_width", core.le16()?);
    m.number("desktop_height", core.le16()?);
    core.take(4)?;
    m.text("keyboard_layout", name_of(LAYOUTS, core.le32()?).unwrap_or("unknown"));
    m.label("build", BUILDS, core.le32()?);
    text(m, "client_name", core.take(32)?);
    m.maybe("keyboard_type", name_of(KEYBOARDS, core.le32()?));
    m.maybe_number("keyboard_subtype", Some(core.le32()?).filter(|&it| it != 0));
    m.maybe_number("function_keys", Some(core.le32()?).filter(|&it| it != 0));
    text(m, "ime", core.take(64)?);
    core.take(2)?;
    m.number("product_id", core.le16()?);
    m.maybe_number("serial_number", Some(core.le32()?).filter(|&it| it != 0));
    m.number("color_depth", core.le16()?);
    core.take(2)?;
    m.bits("capabilities", CAPABILITIES, core.le16()?);
    text(m, "id", core.take(64)?);
    m.maybe("connection_hint", name_of(CONNECTIONS, core.u8()?));
    Some(())
}

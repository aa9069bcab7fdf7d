//! The table `app-layer`.

use anyhow::Result;
use toml::{Table, Value};

use super::Draft;
use crate::tree::{Key, Tree, truth};

/// Suricata parses these only if it is told to.
const OFF_UNLESS_SAID: [&str; 3] = ["modbus", "dnp3", "enip"];

fn mode(key: Key<'_>) -> Result<Option<&'static str>> {
    key.at("enabled").parse("yes, no or detection-only", |text| {
        if text == "detection-only" {
            Some("recognise")
        } else {
            truth(text).map(|is_on| if is_on { "parse" } else { "off" })
        }
    })
}

/// `53`, `139, 445` or `[8000:8010]`. The client's ports and the server's count alike.
fn ports(key: Key<'_>) -> Result<Vec<i64>> {
    let range = |text: &str| {
        let (first, last) = text.split_once(':').unwrap_or((text, text));
        Some(first.trim().parse::<u16>().ok()?..=last.trim().parse().ok()?)
    };
    let lists = ["dp", "sp", "toserver", "toclient"].map(|side| key.at("detection-ports").at(side));
    let mut ports = Vec::new();
    for list in lists.into_iter().flat_map(|list| std::iter::once(list).chain(list.children().map(|entry| entry.1))) {
        let ranges = list.parse("ports, such as `80, 8000:8010`", |text| {
            text.trim_matches(['[', ']']).split(',').map(range).collect::<Option<Vec<_>>>()
        })?;
        ports.extend(ranges.into_iter().flatten().flatten().map(i64::from));
    }
    Ok(ports)
}

pub(super) fn translate(tree: &Tree, draft: &mut Draft) -> Result<()> {
    let (all, mut modes, mut lists) = (tree.at("app-layer.protocols"), Table::new(), Table::new());
    for name in weir_sensor::protocol_names() {
        let protocol = all.at(if name == "ftp-data" { "ftp" } else { name });
        for (key, table) in [
            (name.to_owned(), protocol),
            (format!("{name}/tcp"), protocol.at("tcp")),
            (format!("{name}/udp"), protocol.at("udp")),
        ] {
            let mode =
                mode(table)?.or((key == name && (OFF_UNLESS_SAID.contains(&name) || name == "proxy")).then_some("off"));
            if mode == Some("off") {
                table.set_idle();
            }
            modes.extend(mode.map(|mode| (key.clone(), Value::from(mode))));
            lists.extend(
                Some([ports(table)?, if key == name { Vec::new() } else { ports(protocol)? }].concat())
                    .filter(|ports| !ports.is_empty())
                    .map(|ports| (key, ports.into())),
            );
        }
        // These streams are reassembled to their end.
        if name == "smb" {
            protocol.at("stream-depth").accept(&["0"]);
        } else if protocol.at("stream-depth").peek() == Some("0") {
            protocol.at("stream-depth").set_idle();
        }
    }
    draft.set("parsers.modes", modes);
    draft.set("parsers.ports", lists);
    draft.set("parsers.by_port", true);
    draft.set("parsers.by_server_port", !tree.at("stream.midstream").is_on()?);
    let http = all.at("http.libhtp.default-config");
    for (ours, theirs) in [
        ("protocols.request_body_limit", "request-body-limit"),
        ("protocols.response_body_limit", "response-body-limit"),
    ] {
        draft.put(ours, http.at(theirs).size()?.map(|size| if size == 0 { i64::MAX } else { size }), http.at(theirs));
    }
    draft.number("protocols.decompression_layers", http.at("response-body-decompress-layer-limit"))?;
    http.at("personality").accept(&["IDS"]);
    if !http.at("swf-decompression.enabled").peek().and_then(truth).unwrap_or(false) {
        http.at("swf-decompression").set_idle();
    }
    for key in ["double-decode-path", "double-decode-query"] {
        http.at(key).accept(&["no"]);
    }
    let smtp = all.at("smtp");
    smtp.at("raw-extraction").accept(&["no"]);
    for key in ["decode-mime", "decode-base64", "decode-quoted-printable", "extract-urls"] {
        smtp.at("mime").at(key).accept(&["yes"]);
    }
    smtp.at("mime.body-md5").text();
    smtp.at("inspected-tracker.content-limit").set_idle();
    draft.put(
        "parsers.smtp.url_schemes",
        Some(smtp.at("mime.extract-urls-schemes").list()).filter(|list| !list.is_empty()),
        smtp,
    );
    draft.flag("parsers.smtp.url_with_scheme", smtp.at("mime.log-url-scheme"))?;
    draft.size("parsers.ftp.max_line", all.at("ftp.max-line-length"))?;
    draft.number("parsers.ftp.max_commands", all.at("ftp.max-tx"))?;
    draft.set("parsers.mqtt.max_packet", all.at("mqtt.max-msg-length").size()?.unwrap_or(1 << 20));
    draft.size("parsers.websocket.max_payload", all.at("websocket.max-payload-size"))?;
    draft.number("parsers.dnp3.max_objects", all.at("dnp3.max-objects"))?;
    draft.number("parsers.dnp3.max_points", all.at("dnp3.max-points"))?;
    for key in ["tls.ja3-fingerprints", "tls.ja4-fingerprints", "ssh.hassh", "http2.http1-rules"] {
        all.at(key).accept(&["yes", "auto"]);
    }
    let handling = ["tls.encryption-handling", "ssh.encryption-handling"].map(|key| all.at(key).text());
    draft.set("stream.inspect_encrypted", handling.contains(&Some("full")));
    Ok(())
}

//! What is in an `eve-log`.

use anyhow::Result;
use toml::{Table, Value};
use weir_eve::RecordOptions;

use super::{Input, Setup, text_of};
use crate::tree::{Key, truth};

pub(super) fn put(table: &mut Table, key: &str, value: Option<impl Into<Value>>) {
    table.extend(value.map(|value| (key.to_owned(), value.into())));
}

/// Copies switches whose names differ only in their dashes.
fn flags(table: &mut Table, from: Key<'_>, keys: &[&str]) -> Result<()> {
    keys.iter().try_for_each(|key| from.at(&key.replace('_', "-")).flag().map(|value| put(table, key, value)))
}

/// The `records` table of one log.
pub(super) fn records(setup: &Setup, input: &Input, log: Key<'_>, has_stats: bool) -> Result<Table> {
    let (mut records, mut options, mut types, mut listed) = (Table::new(), Table::new(), Vec::new(), Vec::new());
    put(&mut records, "shape", Some("suricata"));
    put(&mut records, "community_id", Some(log.at("community-id").is_on()?));
    put(&mut records, "community_id_seed", log.at("community-id-seed").number()?);
    put(&mut records, "host", log.at("sensor-name").or(setup.tree.at("sensor-name")).text());
    flags(&mut records, log, &["metadata", "ethernet"])?;
    let names_capture = log.at("pcap-file").is_on()?;
    match (input, &setup.live) {
        (Input::Live, Some(live)) => put(&mut records, "interface", Some(live.interfaces.join(","))),
        (Input::Files(files), _) if names_capture => put(
            &mut records,
            "capture",
            if let [one] = &files[..] { Some(one) } else { setup.args.read.as_ref() }.map(|path| text_of(path)),
        ),
        _ => {}
    }
    forwarded_for(&mut records, log.at("xff"))?;
    for (_, entry) in log.at("types").children() {
        let (name, table) = (entry.peek().unwrap_or_default(), entry.at(entry.peek().unwrap_or_default()));
        let event_type = match name {
            "files" => "fileinfo",
            "http2" => "http",
            "doh2" => "dns",
            "bittorrent-dht" => "bittorrent_dht",
            "ikev2" => "ike",
            other => other,
        };
        // Nothing is dropped, so that log would be empty.
        if name == "drop" {
            entry.set_idle();
        }
        if !weir_eve::event_types().any(|known| known == event_type) {
            continue;
        }
        entry.text();
        if table.text().and_then(truth) == Some(false) || !table.is_enabled(true)? || name == "stats" && !has_stats {
            continue;
        }
        listed.push(name);
        types.push(event_type);
        forwarded_for(&mut records, table.at("xff"))?;
        match name {
            "alert" => {
                types.extend(table.at("tagged-packets").is_on()?.then_some("packet"));
                put(&mut records, "alert", Some(alert(table)?));
            }
            "anomaly" => {
                let mut anomaly = Table::new();
                flags(&mut anomaly, table.at("types"), &["decode", "stream", "applayer"])?;
                put(&mut anomaly, "packet_header", table.at("packethdr").flag()?);
                put(&mut records, "anomaly", Some(anomaly));
            }
            "files" => {
                put(&mut records, "file_magic", table.at("force-magic").flag()?);
                let mut digests = table.at("force-hash").list();
                digests.extend(table.at("force-md5").is_on()?.then_some("md5"));
                put(&mut records, "file_digests", Some(digests));
            }
            "stats" => {
                for (key, value) in [("totals", "yes"), ("threads", "no"), ("deltas", "no")] {
                    table.at(key).accept(&[value]);
                }
            }
            "ftp" => types.push("ftp_data"),
            "http2" | "doh2" => {}
            _ => put(
                &mut options,
                event_type,
                Some(protocol_options(event_type, table, setup.tree.at("app-layer.protocols"))?),
            ),
        }
    }
    // These share a type of record, and each has a switch of its own.
    put(
        &mut records,
        "without_protocols",
        Some(Vec::from_iter(["http", "http2", "dns", "doh2"].into_iter().filter(|name| !listed.contains(name)))),
    );
    put(&mut records, "types", Some(types));
    put(&mut records, "options", Some(options));
    Ok(records)
}

fn forwarded_for(records: &mut Table, xff: Key<'_>) -> Result<()> {
    if xff.is_enabled(false)? {
        let mut table = Table::new();
        put(&mut table, "header", xff.at("header").text());
        put(&mut table, "overwrite", xff.at("mode").text().map(|mode| mode == "overwrite"));
        put(&mut table, "reverse", xff.at("deployment").text().map(|deployment| deployment != "forward"));
        put(records, "forwarded_for", Some(table));
    }
    Ok(())
}

fn alert(from: Key<'_>) -> Result<Table> {
    let (mut alert, metadata) = (Table::new(), from.at("metadata"));
    flags(
        &mut alert,
        from,
        &["payload", "payload_printable", "payload_length", "packet", "http_body", "http_body_printable", "verdict"],
    )?;
    put(&mut alert, "payload_limit", from.at("payload-buffer-size").size()?.or(Some(4096)));
    for (ours, theirs) in [("app_layer", "app-layer"), ("flow", "flow"), ("rule_metadata", "rule.metadata")] {
        put(&mut alert, ours, metadata.at(theirs).flag()?.or(metadata.flag()?));
    }
    put(&mut alert, "rule_text", metadata.at("rule.raw").flag()?);
    // Suricata has ignored these since its version 5.
    for key in ["http", "tls", "ssh", "smtp", "dnp3"] {
        from.at(key).set_idle();
    }
    Ok(alert)
}

fn protocol_options(event_type: &str, from: Key<'_>, protocols: Key<'_>) -> Result<Table> {
    let mut table = Table::new();
    for &key in RecordOptions::keys_of(event_type) {
        let option = from.at(&key.replace('_', "-"));
        match key {
            "ja3" => put(&mut table, key, protocols.at("tls.ja3-fingerprints").peek().and_then(truth)),
            "header_limit" => {
                put(&mut table, key, protocols.at("smtp.mime.header-value-depth").number()?.or(Some(2000)))
            }
            "md5" => {
                let has_body = protocols.at("smtp.mime.body-md5").peek().and_then(truth) == Some(true);
                put(
                    &mut table,
                    key,
                    Some(Vec::from_iter(option.list().into_iter().filter(|&part| has_body || part != "body"))),
                );
            }
            "custom" | "formats" | "types" => put(&mut table, key, Some(option.list())),
            "version" => put(&mut table, key, option.number()?),
            "string_log_limit" => put(&mut table, key, option.size()?),
            "dump_all_headers" => put(&mut table, key, option.text()),
            _ => put(&mut table, key, option.flag()?),
        }
    }
    Ok(table)
}

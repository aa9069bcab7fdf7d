//! The list `outputs`, and where each of them goes.

use std::path::Path;

use anyhow::{Result, bail};
use toml::Table;

use super::{Draft, Input, Setup, eve, text_of};
use crate::tree::Key;

pub(super) fn translate(setup: &Setup, input: &Input, log_dir: &Path, draft: &mut Draft) -> Result<()> {
    let (tree, mut logs) = (&setup.tree, Vec::new());
    let has_stats = tree.at("stats").is_enabled(true)?;
    draft.seconds("eve.stats_interval", tree.at("stats.interval"), 8)?;
    draft.set("eve.types", Vec::<String>::new());
    for (_, entry) in tree.at("outputs").children() {
        let name = entry.peek().unwrap_or_default();
        let output = entry.at(name);
        let path = |key, usual| text_of(&log_dir.join(output.at(key).text().unwrap_or(usual)));
        if !matches!(name, "fast" | "stats" | "eve-log" | "file-store" | "tls-store" | "pcap-log" | "lua")
            && output.at("enabled").peek().and_then(crate::tree::truth) == Some(true)
        {
            continue;
        }
        if !output.is_enabled(false)? {
            continue;
        }
        match name {
            "fast" | "stats" => {
                if name == "fast" || has_stats {
                    draft.set(&format!("log.{name}"), path("filename", &format!("{name}.log")));
                }
                for (key, value) in [("append", "yes"), ("filetype", "regular"), ("totals", "yes"), ("threads", "no")] {
                    output.at(key).accept(&[value]);
                }
            }
            "eve-log" => {
                let (target, delivery) = destination(output, path("filename", "eve.json"))?;
                let records = eve::records(setup, input, output, has_stats)?;
                logs.push(Table::from_iter([
                    ("target".into(), target.into()),
                    ("delivery".into(), delivery.into()),
                    ("records".into(), records.into()),
                ]));
            }
            "file-store" => {
                output.at("version").accept(&["2"]);
                output.at("xff").is_enabled(false)?;
                draft.set("store.files", path("dir", "filestore"));
                draft.flag("store.all_files", output.at("force-filestore"))?;
                draft.flag("store.with_record", output.at("write-fileinfo"))?;
                draft.size("store.max", output.at("max-disk-use"))?;
                // A stored file is followed past the depth of other streams.
                let (own, usual) =
                    (output.at("stream-depth").size()?, tree.at("stream.reassembly.depth").size()?.unwrap_or(0));
                draft.put(
                    "stream.depth",
                    own.filter(|&own| usual != 0 && (own == 0 || own > usual)),
                    output.at("stream-depth"),
                );
                draft.put("store.file_limit", own.filter(|&own| own > 0), output.at("stream-depth"));
            }
            "pcap-log" => pcap_log(output, log_dir, draft)?,
            "tls-store" => draft.set("store.certificates", path("certs-log-dir", "certs")),
            _ => bail!("{}: Lua is refused: Weir runs no scripts", output.at("enabled").place()),
        }
    }
    draft.put("eve.output", Some(logs), tree.at("outputs"));
    Ok(())
}

/// `pcap-log`, which is evidence in files that flows share.
fn pcap_log(output: Key<'_>, log_dir: &Path, draft: &mut Draft) -> Result<()> {
    for (key, value) in [
        ("mode", "normal"),
        ("compression", "none"),
        ("ts-format", "sec"),
        ("use-stream-depth", "no"),
        ("honor-pass-rules", "no"),
    ] {
        output.at(key).accept(&[value]);
    }
    draft.set("evidence.dir", text_of(&log_dir.join(output.at("dir").text().unwrap_or_default())));
    draft.put("evidence.log", output.at("filename").text().or(Some("log.pcap")), output.at("filename"));
    draft.size("evidence.log_size", output.at("limit"))?;
    draft.number("evidence.max_files", output.at("max-files"))?;
    // Its limits are on the size and the number of files, and it logs a flow to its end.
    draft.set("evidence.max", i64::MAX);
    draft.set("evidence.after", i64::MAX);
    let scope = output.at("conditional").parse("all, alerts or tag", |word| match word {
        "all" => Some("all"),
        "alerts" => Some("alerts"),
        "tag" => Some("tagged"),
        _ => None,
    })?;
    draft.set("evidence.scope", scope.unwrap_or("all"));
    Ok(())
}

/// The target of an `eve-log`, and its `delivery` table.
fn destination(output: Key<'_>, path: String) -> Result<(String, Table)> {
    let mut delivery = Table::new();
    let target = match output.at("filetype").text().unwrap_or("regular") {
        "regular" | "file" => {
            let interval =
                output.at("rotate-interval").parse("minute, hour, day or a time such as `30m`", |text| match text {
                    "minute" | "hour" | "day" => Some(format!("1{text}")),
                    _ => text.strip_suffix(['s', 'm', 'h', 'd', 'w'])?.parse::<u32>().ok().map(|_| text.to_owned()),
                })?;
            eve::put(&mut delivery, "rotate", interval);
            eve::put(&mut delivery, "dated", Some(output.at("filename").peek().is_some_and(|name| name.contains('%'))));
            eve::put(&mut delivery, "append", output.at("append").flag()?);
            eve::put(
                &mut delivery,
                "file_mode",
                output.at("filemode").parse("a mode such as 644", |text| i64::from_str_radix(text, 8).ok())?,
            );
            output.at("threaded").accept(&["no"]);
            path
        }
        "unix_dgram" | "unix_stream" => format!("unix:{path}"),
        "syslog" => {
            const FACILITIES: [&str; 24] = [
                "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp",
                "", "", "", "", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
            ];
            const LEVELS: [&str; 8] = ["emergency", "alert", "critical", "error", "warning", "notice", "info", "debug"];
            let number = |key, names: &[&str]| {
                output.at(key).parse(&format!("a {key} of syslog"), |text| {
                    names.iter().position(|name| name.eq_ignore_ascii_case(text))
                })
            };
            let priority = number("facility", &FACILITIES)?.unwrap_or(16) * 8 + number("level", &LEVELS)?.unwrap_or(6);
            eve::put(&mut delivery, "syslog_priority", Some(priority as i64));
            eve::put(&mut delivery, "syslog_identity", output.at("identity").text().or(Some("suricata")));
            output.at("filename").set_idle();
            "syslog".into()
        }
        "redis" => {
            let (options, mut redis) = (output.at("redis"), Table::new());
            let command =
                options.at("mode").parse(
                    "list, lpush, rpush, channel, publish, stream or xadd",
                    |mode| match mode {
                        "list" | "lpush" => Some("lpush"),
                        "rpush" => Some("rpush"),
                        "channel" | "publish" => Some("publish"),
                        "stream" | "xadd" => Some("xadd"),
                        _ => None,
                    },
                )?;
            eve::put(&mut redis, "command", command);
            eve::put(&mut redis, "stream_length", options.at("stream-maxlen").number()?);
            for key in ["key", "username", "password"] {
                eve::put(&mut redis, key, options.at(key).text());
            }
            options.at("pipelining").set_idle();
            delivery.insert("redis".into(), redis.into());
            let server = options.at("server").text().unwrap_or("127.0.0.1");
            let server = if server.contains(':') { format!("[{server}]") } else { server.into() };
            format!("redis://{server}:{}", options.at("port").number()?.unwrap_or(6379))
        }
        other => bail!(
            "{}: `{other}` is none of regular, syslog, unix_dgram, unix_stream and redis",
            output.at("filetype").place()
        ),
    };
    if !target.starts_with("redis:") {
        output.at("redis").set_idle();
    }
    Ok((target, delivery))
}

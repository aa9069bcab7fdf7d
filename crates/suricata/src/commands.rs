//! The commands of `suricatasc`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use weir_engine::Summary;

use crate::event::Reply;
use crate::service::{Capture, Service};

#[rustfmt::skip]
const COMMANDS: [&str; 29] = [
    "shutdown", "command-list", "help", "version", "uptime", "running-mode", "capture-mode", "conf-get", "dump-counters",
    "reload-rules", "ruleset-reload-rules", "ruleset-reload-nonblocking", "ruleset-reload-time", "ruleset-stats",
    "ruleset-failed-rules", "reopen-log-files", "iface-list", "iface-stat", "dataset-add", "dataset-remove",
    "dataset-lookup", "dataset-clear", "dataset-dump", "pcap-file", "pcap-file-continuous", "pcap-file-number",
    "pcap-file-list", "pcap-current", "pcap-interrupt",
];

impl Service {
    pub(crate) fn handle_command(&mut self, request: &Value, reply: Reply) {
        match request["command"].as_str().unwrap_or_default() {
            "reload-rules" | "ruleset-reload-rules" => self.reload(Some(reply)),
            command => reply.send(self.answer(command, &request["arguments"])),
        }
    }

    fn answer(&mut self, command: &str, arguments: &Value) -> Result<Value> {
        let text = |name: &str| arguments[name].as_str().with_context(|| format!("{name} is not a string"));
        let (live, summary) =
            (self.setup.live.clone(), || self.engine.as_ref().map_or_else(Summary::default, |engine| engine.summary()));
        let (counts, last_reload) = (self.rules.counts(), weir_eve::Timestamp(self.loaded_at).to_string());
        Ok(match command {
            "command-list" | "help" => {
                json!({ "commands": Vec::from_iter(COMMANDS.into_iter().chain(["pcap-last-processed"])), "count": COMMANDS.len() + 1 })
            }
            "version" => crate::about::VERSION.into(),
            "uptime" => self.started.elapsed().as_secs().into(),
            "running-mode" => if self.engine.as_ref().is_some_and(|engine| engine.config().sensor.workers > 1) {
                "workers"
            } else {
                "single"
            }
            .into(),
            "capture-mode" => match live.map(|live| live.method) {
                Some("af-packet") => "AF_PACKET_DEV",
                Some("af-xdp") => "AF_XDP_DEV",
                Some(_) => "PCAP_DEV",
                None if self.args.read.is_some() => "PCAP_FILE",
                None => "UNIX_SOCKET",
            }
            .into(),
            "conf-get" => self.setup.tree.at(text("variable")?).peek().context("Unable to get value")?.into(),
            "dump-counters" => summary().stats(),
            "iface-list" => {
                let names = live.map(|live| live.interfaces).unwrap_or_default();
                json!({ "count": names.len(), "ifaces": names })
            }
            "iface-stat" => {
                let (name, summary) = (text("iface")?, summary());
                ensure!(
                    live.is_some_and(|live| live.interfaces.iter().any(|known| known == name)),
                    "Iface does not exist"
                );
                let invalid = summary.bundled.as_ref().and_then(|bundled| bundled.counters.get("bad_checksums"));
                json!({ "pkts": summary.capture.packets + summary.capture.dropped, "drop": summary.capture.dropped, "invalid-checksums": invalid })
            }
            "ruleset-reload-nonblocking" => {
                self.reload(None);
                "done".into()
            }
            "ruleset-reload-time" => json!([{ "id": 0, "last_reload": last_reload }]),
            "ruleset-stats" => {
                json!([{ "id": 0, "rules_loaded": counts.loaded, "rules_failed": counts.failed, "rules_skipped": self.rules.set().refusals().iter().filter(|it| it.is_skipped()).count() }])
            }
            "ruleset-failed-rules" => {
                let failed = self.rules.set().refusals().iter().filter(|it| !it.is_skipped());
                failed.map(|it| json!({ "tenant_id": 0, "filename": it.location.file.to_string_lossy(), "line": it.location.line, "error": it.to_string() })).collect()
            }
            "reopen-log-files" => {
                self.reopen_logs();
                "done".into()
            }
            "shutdown" => {
                self.stop();
                "Closing Weir".into()
            }
            "dataset-dump" => {
                self.rules.save_datasets()?;
                "datasets dump done".into()
            }
            "dataset-add" | "dataset-remove" | "dataset-lookup" | "dataset-clear" => {
                self.edit_dataset(command, arguments)?.into()
            }
            _ if command.starts_with("pcap-") => self.answer_about_captures(command, arguments)?,
            _ => bail!("Unknown command"),
        })
    }

    fn edit_dataset(&self, command: &str, arguments: &Value) -> Result<&'static str> {
        let (name, kind) = (arguments["setname"].as_str(), serde_json::from_value(arguments["settype"].clone()).ok());
        let set = self
            .rules
            .set()
            .datasets()
            .iter()
            .find(|set| Some(set.name()) == name && Some(set.kind()) == kind)
            .context("set not found or wrong type")?;
        if command == "dataset-clear" {
            set.clear();
            return Ok("dataset cleared");
        }
        let value = arguments["datavalue"]
            .as_str()
            .and_then(|text| set.kind().decode(text))
            .with_context(|| format!("datavalue must be {}", set.kind().spelling()))?;
        Ok(match command {
            "dataset-add" if set.contains(&value) => "data already in set",
            "dataset-add" => {
                ensure!(set.insert(&value), "the set is full");
                "data added"
            }
            "dataset-remove" => {
                ensure!(set.remove(&value), "data not found in set");
                "data removed"
            }
            _ => {
                ensure!(set.contains(&value), "item not found in set");
                "item found in set"
            }
        })
    }

    fn answer_about_captures(&mut self, command: &str, arguments: &Value) -> Result<Value> {
        ensure!(self.args.unix_socket.is_some(), "{command} needs --unix-socket");
        let path =
            |name: &str| arguments[name].as_str().map(PathBuf::from).with_context(|| format!("{name} is not a string"));
        Ok(match command {
            "pcap-file" | "pcap-file-continuous" => {
                let (path, log_dir) = (path("filename")?, path("output-dir")?);
                ensure!(path.exists(), "filename does not exist");
                ensure!(log_dir.is_dir(), "output-dir does not exist");
                let (is_watched, is_deleted) =
                    (command != "pcap-file" || arguments["continuous"] == true, arguments["delete-when-done"] == true);
                self.captures.add(Capture::new(path, log_dir, is_watched, is_deleted))?;
                "Successfully added file to list".into()
            }
            "pcap-file-number" => self.captures.waiting().count().into(),
            "pcap-file-list" => {
                let files: Vec<_> = self.captures.waiting().map(|path| path.to_string_lossy()).collect();
                json!({ "count": files.len(), "files": files })
            }
            "pcap-current" => self.captures.current().map_or("None".into(), |path| path.to_string_lossy().into()),
            "pcap-last-processed" => self.captures.last_processed_millis().into(),
            "pcap-interrupt" => {
                self.interrupt();
                "Interrupted".into()
            }
            _ => bail!("Unknown command"),
        })
    }
}

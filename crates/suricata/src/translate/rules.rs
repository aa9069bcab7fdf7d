//! Rules, their variables, and the lists that they refer to.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Draft, text_of};
use crate::args::Args;
use crate::tree::Tree;

fn rule_folder(tree: &Tree) -> &Path {
    Path::new(tree.at("default-rule-path").text().unwrap_or(""))
}

/// The rule files, and the patterns that match none.
pub(super) fn files(tree: &Tree, args: &Args) -> (Vec<PathBuf>, Vec<String>) {
    let listed = tree.at("rule-files").list().into_iter().map(|name| text_of(&rule_folder(tree).join(name)));
    let listed = listed.filter(|_| args.only_rules.is_none() && !args.disable_detection);
    let (mut files, mut missing) = (Vec::new(), Vec::new());
    for pattern in listed.chain(args.only_rules.clone()).chain(args.more_rules.clone()) {
        let found: Vec<PathBuf> = if Path::new(&pattern).exists() {
            vec![(&pattern).into()]
        } else {
            glob::glob(&pattern).into_iter().flatten().flatten().collect()
        };
        missing.extend(found.is_empty().then_some(pattern));
        files.extend(found);
    }
    (files, missing)
}

pub(super) fn translate(tree: &Tree, args: &Args, has_socket: bool, draft: &mut Draft) -> Result<()> {
    draft.set("rules.files", files(tree, args).0.iter().map(|path| text_of(path)).collect::<Vec<_>>());
    draft.set("rules.strict", args.init_errors_fatal || tree.at("engine.init-failure-fatal").is_on()?);
    for (name, value) in
        ["vars.address-groups", "vars.port-groups"].into_iter().flat_map(|table| tree.at(table).children())
    {
        let text = match value.list()[..] {
            [one] => one.to_owned(),
            ref several => format!("[{}]", several.join(",")),
        };
        draft.put(&format!("rules.variables.{name}"), Some(text), value);
    }
    for (ours, theirs, usual) in [
        ("rules.classification", "classification-file", "/etc/suricata/classification.config"),
        ("rules.threshold", "threshold-file", "/etc/suricata/threshold.config"),
    ] {
        let named = tree.at(theirs).text();
        // Suricata goes on without these files, and never looks for them beside the rules.
        let path = Some(named.unwrap_or(usual)).filter(|path| Path::new(path).exists());
        if let (Some(named), None, true) = (named, path, draft.is_first) {
            tracing::warn!("{}: {named} does not exist", tree.at(theirs).place());
        }
        draft.put(ours, path.or(Some("/dev/null")), tree.at(theirs));
    }
    draft.set("detect.packet_alerts", 15);
    draft.set("detect.as_suricata", true);
    draft.number("detect.packet_alerts", tree.at("packet-alert-max"))?;
    draft.flag("detect.guess_transaction", tree.at("detect.guess-applayer-tx"))?;
    if tree.at("action-order.0").peek() == Some("pass") {
        tree.at("action-order").list();
    }
    lookups(tree, args, has_socket, draft)
}

fn lookups(tree: &Tree, args: &Args, has_socket: bool, draft: &mut Draft) -> Result<()> {
    let data = args
        .data_dir
        .clone()
        .or(tree.at("default-data-dir").text().map(PathBuf::from))
        .unwrap_or("/var/lib/suricata/data".into());
    draft.set("lookups.dataset_dir", text_of(&data));
    draft.set("lookups.editable_datasets", has_socket);
    draft.size("lookups.dataset_memory", tree.at("datasets.defaults.memcap"))?;
    draft.flag("lookups.rules_may_save", tree.at("datasets.rules.allow-write"))?;
    draft.flag("lookups.rules_may_save_anywhere", tree.at("datasets.rules.allow-absolute-filenames"))?;
    for (name, set) in tree.at("datasets").children().filter(|set| set.1.at("type").exists()) {
        draft.put(&format!("lookups.datasets.{name}.type"), set.at("type").text(), set.at("type"));
        for key in ["load", "save", "state"] {
            draft.put(
                &format!("lookups.datasets.{name}.{key}"),
                set.at(key).text().map(|file| text_of(&data.join(file))),
                set.at(key),
            );
        }
        draft.size(&format!("lookups.datasets.{name}.memcap"), set.at("memcap"))?;
    }
    for (ours, theirs) in
        [("lookups.reputation_categories", "reputation-categories-file"), ("lookups.geoip_database", "geoip-database")]
    {
        draft.put(ours, tree.at(theirs).text(), tree.at(theirs));
    }
    let folder = Path::new(tree.at("default-reputation-path").text().unwrap_or(""));
    draft.set(
        "lookups.reputation_files",
        tree.at("reputation-files").list().into_iter().map(|name| text_of(&folder.join(name))).collect::<Vec<_>>(),
    );
    draft.put("lookups.hash_list_dir", tree.at("default-rule-path").text(), tree.at("default-rule-path"));
    Ok(())
}

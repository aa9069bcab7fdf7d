//! Tells a reload that brings new rules from one that caught the rule files empty or half written.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use weir_rules::RuleSet;

/// Losing this many rules is ordinary editing, however few there were.
const FEW_RULES: usize = 4;

/// The files of a rule set, as they were when it was loaded.
#[derive(Clone, Default)]
pub(crate) struct RuleFiles(BTreeMap<PathBuf, RuleFile>);

#[derive(Clone, Default)]
struct RuleFile {
    rules: usize,
    refusals: usize,
    bytes: u64,
    /// It ends neither with a line break nor with the end of a rule.
    ends_in_mid_line: bool,
    changed_while_read: bool,
}

impl RuleFiles {
    /// `began` is when the loading of `set` began, if it has only just ended.
    pub(crate) fn of(set: &RuleSet, began: Option<SystemTime>) -> Self {
        let mut files: HashMap<&Path, _> = set
            .files()
            .iter()
            .map(|path| (path.as_path(), RuleFile::examine(path, began).unwrap_or_default()))
            .collect();
        for rules in set.rules().chunk_by(|a, b| std::sync::Arc::ptr_eq(&a.origin.file, &b.origin.file)) {
            files.entry(&rules[0].origin.file).or_default().rules += rules.len();
        }
        for refusal in set.refusals() {
            files.entry(&refusal.location.file).or_default().refusals += 1;
        }
        Self(files.into_iter().map(|(path, file)| (path.to_owned(), file)).collect())
    }

    /// Why these should not replace `old` unless the operator insists.
    pub(crate) fn objection(&self, old: &Self) -> Option<String> {
        let in_one_file = self.0.iter().find_map(|(path, file)| {
            let objection = file.objection(old.0.get(path))?;
            Some(format!("{} {objection}", path.display()))
        });
        let [before, now] = [old, self].map(|files| files.0.values().map(|file| file.rules).sum());
        in_one_file.or_else(|| is_much_smaller(now, before).then(|| format!("{before} rules would become {now}")))
    }
}

impl RuleFile {
    fn examine(path: &Path, began: Option<SystemTime>) -> Option<Self> {
        // Opening a pipe a second time would block.
        let metadata = path.metadata().ok().filter(|file| file.is_file())?;
        let mut tail = vec![0; metadata.len().min(16) as usize];
        let offset = metadata.len() - tail.len() as u64;
        File::open(path).ok()?.read_exact_at(&mut tail, offset).ok()?;
        // UTF-16 pads each character with a zero.
        tail.retain(|byte| !b"\0 \t".contains(byte));
        let is_whole = tail.is_empty() || [&b"\n"[..], b"\r", b";)"].iter().any(|end| tail.ends_with(end));
        let modified = metadata.modified().ok()?;
        Some(Self {
            bytes: metadata.len(),
            ends_in_mid_line: !is_whole,
            changed_while_read: began.is_some_and(|began| (began..=SystemTime::now()).contains(&modified)),
            ..Self::default()
        })
    }

    fn objection(&self, old: Option<&Self>) -> Option<String> {
        let absent = Self::default();
        let old = old.unwrap_or(&absent);
        let has_shrunk = self.bytes < old.bytes;
        if self.changed_while_read {
            Some("was written to while it was read".into())
        } else if self.ends_in_mid_line && (self.refusals > old.refusals || (has_shrunk && !old.ends_in_mid_line)) {
            Some("ends in the middle of a line, as if half written".into())
        } else if has_shrunk && is_much_smaller(self.rules, old.rules) {
            // A file whose rules were commented out has not shrunk, and that was done on purpose.
            Some(format!("had {} rules and now has {}", old.rules, self.rules))
        } else {
            None
        }
    }
}

/// Whether every rule is gone, or more than a third of them.
fn is_much_smaller(now: usize, before: usize) -> bool {
    let lost = before.saturating_sub(now);
    (now == 0 && before > 0) || (lost > FEW_RULES && lost > before / 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(sids: std::ops::Range<u32>) -> String {
        sids.map(|sid| format!("alert tcp any any -> any any (content:\"x\"; sid:{sid};)\n")).collect()
    }

    /// The objection to changing `local.rules` from 30 rules to `text`, beside a file of 200 that stays.
    fn objection(text: &str) -> Option<String> {
        let folder = weir_testkit::scratch();
        std::fs::write(folder.path().join("vendor.rules"), rules(1000..1200)).unwrap();
        let load = |text: &str| {
            std::fs::write(folder.path().join("local.rules"), text).unwrap();
            let config = weir_rules::Config { files: vec![folder.path().into()], ..Default::default() };
            RuleFiles::of(&RuleSet::load(&config).unwrap(), None)
        };
        let old = load(&rules(1..31));
        load(text).objection(&old)
    }

    #[test]
    fn an_empty_short_or_cut_file_is_named() {
        let longer = rules(1..60);
        for (text, expected) in [
            ("", "local.rules had 30 rules and now has 0"),
            (&rules(1..16), "local.rules had 30 rules and now has 15"),
            (&longer[..longer.len() - 9], "local.rules ends in the middle of a line"),
            (&(rules(1..28) + "# alert tcp a"), "local.rules ends in the middle of a line"),
        ] {
            let objection = objection(text).unwrap_or_default();
            assert!(objection.contains(expected), "{expected}: {objection}");
        }
    }

    #[test]
    fn ordinary_edits_pass() {
        let with_typo = rules(1..31).replacen("content", "contnet", 1);
        let commented_out = rules(1..31).replace("alert", "#alert");
        for text in [&rules(1..25), &rules(50..90), rules(1..29).trim_end(), with_typo.trim_end(), &commented_out] {
            assert_eq!(objection(text), None, "{text}");
        }
    }
}
